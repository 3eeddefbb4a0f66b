"""Addresses as a CatalogSource gives them: host:port."""

from __future__ import annotations

import re

from ..engine.names import quoted
from ..kube.errors import Failure
from ..kube.resources import Ref
from .model import REGISTRY_SERVER_ERROR, SERVICE

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9][-A-Za-z0-9_.]{0,253}):([0-9]{1,5})")
_SERVICE_HOST = re.compile(r"([a-z0-9-]+)\.([a-z0-9-]+)\.svc(?:\.cluster\.local\.?)?")


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[2]) < 65536:
        cause = "is not host:port" if ":" in address else "is missing a port"
        raise Failure(REGISTRY_SERVER_ERROR, f"spec.address: {quoted(address)} {cause}; write it like registry.olm.svc:50051.")
    return match[1].strip("[]"), int(match[2])


def service_at(address: str) -> Ref | None:
    match = _SERVICE_HOST.fullmatch(split_address(address)[0])
    return Ref(SERVICE, match[2], match[1]) if match else None
