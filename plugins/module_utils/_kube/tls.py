"""TLS contexts from PEM text, with no key ever stored under a name on disk."""

from __future__ import annotations

import base64
import re
import ssl
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from .errors import InvalidInput

_CERTIFICATE = re.compile(
    r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]*)-----END CERTIFICATE-----", re.ASCII
)


class _SharedContext(ssl.SSLContext):
    def set_alpn_protocols(self, alpn_protocols: Iterable[str]) -> None:
        """Ignored. urllib3 calls it for each connection, and OpenSSL forbids changing a context in use."""


def client_context(field: str, authority: str, *, verify: bool = True) -> ssl.SSLContext:
    """Trusts `authority` alone, or the system's store when that is empty."""
    # Not create_default_context: from Python 3.13 its strict mode refuses the CAs of many clusters.
    context = _SharedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # VERIFY_X509_PARTIAL_CHAIN, which has no name in Python 3.9. It lets an intermediate CA be trusted alone.
    context.verify_flags |= 0x80000
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif not authority:
        context.load_default_certs()
    else:
        # One by one, because kubectl passes over comments and broken blocks in a bundle.
        for block in _CERTIFICATE.findall(authority):
            with suppress(ssl.SSLError, ValueError):
                context.load_verify_locations(cadata=base64.b64decode(block))
        if not context.cert_store_stats()["x509"]:
            raise InvalidInput(field, "holds no PEM certificate.")
    return context


def load_client_certificate(context: ssl.SSLContext, field: str, certificate: str, key: str) -> None:
    # ssl reads keys only from files. These files have no name, so not even SIGKILL leaves them behind.
    with tempfile.TemporaryFile() as certificate_file, tempfile.TemporaryFile() as key_file:
        for file, text in ((certificate_file, certificate), (key_file, key or certificate)):
            file.write(text.encode())
            file.seek(0)
        try:
            context.load_cert_chain(
                f"/dev/fd/{certificate_file.fileno()}", f"/dev/fd/{key_file.fileno()}", password=""
            )
        except OSError:
            raise InvalidInput(
                field, "the client certificate and key are not a matching, unencrypted PEM pair."
            ) from None
