"""Addresses as a CatalogSource gives them: host:port."""

from __future__ import annotations

import re

from ..kube.resources import Ref
from .manifests import split_address
from .model import SERVICE

_SERVICE_HOST = re.compile(r"([a-z0-9-]+)\.([a-z0-9-]+)\.svc(?:\.cluster\.local\.?)?")


def service_at(address: str) -> Ref | None:
    match = _SERVICE_HOST.fullmatch(split_address(address)[0])
    return Ref(SERVICE, match[2], match[1]) if match else None
