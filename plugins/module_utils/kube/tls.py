"""TLS contexts from PEM text, with no key ever stored under a name on disk."""

from __future__ import annotations

import re
import ssl
import tempfile

from .errors import InvalidInput


def client_context(field: str, authority: str, *, verify: bool = True) -> ssl.SSLContext:
    """Trusts `authority` alone, or the system's store when that is empty."""
    # Not create_default_context: from Python 3.13 its strict mode refuses the CAs of many clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags |= 0x80000  # VERIFY_X509_PARTIAL_CHAIN (unnamed in Python 3.9): an intermediate CA may be the anchor.
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif not authority:
        context.load_default_certs()
    else:
        try:
            # Bundles carry comments, and ssl takes only ASCII.
            context.load_verify_locations(cadata=re.sub(r"[^\x00-\x7f]", "", authority))
        except (ssl.SSLError, ValueError):
            raise InvalidInput(field, "holds no PEM certificate.") from None
    return context


def load_client_certificate(context: ssl.SSLContext, field: str, certificate: str, key: str) -> None:
    # ssl reads only files. This one has no name, so not even SIGKILL leaves it behind.
    with tempfile.TemporaryFile() as certificate_file, tempfile.TemporaryFile() as key_file:
        for file, text in ((certificate_file, certificate), (key_file, key or certificate)):
            file.write(text.encode())
            file.seek(0)
        try:
            context.load_cert_chain(f"/dev/fd/{certificate_file.fileno()}", f"/dev/fd/{key_file.fileno()}", password="")
        except OSError:
            raise InvalidInput(field, "the client certificate and key are not a matching, unencrypted PEM pair.") from None
