"""The certificates that we trust and present when we speak to etcd."""

from __future__ import annotations

import base64
import ssl
from typing import NamedTuple

from ..engine.entry import Run
from ..kube.config import read_pem
from ..kube.errors import Failure
from ..kube.resources import Ref
from ..kube.tls import client_context, load_client_certificate
from .etcd_options import EtcdOptions
from .openshift import CA_BUNDLE, CLIENT_SECRET


class Tls(NamedTuple):
    context: ssl.SSLContext | None = None
    # Why we have no client certificate. It matters only if etcd turns out to want one.
    shortfall: Failure | None = None


def etcd_tls(run: Run, options: EtcdOptions) -> Tls:
    given = {name: read_pem(options.pem_paths, name, "etcd.", run.files) for name in options.pem_paths}
    if "ca_cert" in given:
        # An empty file must not come to mean "trust the system's store".
        context = client_context("etcd.ca_cert", given["ca_cert"] or "\n")
    else:
        (authority,) = _stored(run, CA_BUNDLE, ("ca-bundle.crt",), "etcd.ca_cert")
        context = client_context(str(CA_BUNDLE), authority)
    # A port-forward has no host name: the API server vouches for the pod, and the CA for its being etcd.
    context.check_hostname = options.pods is None

    if "client_cert" in given:
        load_client_certificate(context, "etcd.client_cert", given["client_cert"], given.get("client_key", ""))
        return Tls(context)
    try:
        pair = _stored(run, CLIENT_SECRET, ("tls.crt", "tls.key"), "etcd.client_cert and etcd.client_key")
    except Failure as failure:
        if "ca_cert" not in given:
            raise
        return Tls(context, failure)
    load_client_certificate(context, str(CLIENT_SECRET), *(base64.b64decode(part).decode(errors="replace") for part in pair))
    return Tls(context)


def _stored(run: Run, ref: Ref, keys: tuple[str, ...], instead: str) -> list[str]:
    try:
        data = (run.client.get(ref, fresh=True) or {}).get("data") or {}
    except Failure as failure:
        reason = "NoCredentials" if failure.reason == "InvalidInput" else failure.reason
        raise Failure(reason, f"Set {instead}, since {ref} cannot be read. {failure.message}") from None
    if not all(data.get(key) for key in keys):
        raise Failure("NoCredentials", f"Set {instead}, since there is no {ref} with {' and '.join(keys)}.")
    return [data[key] for key in keys]
