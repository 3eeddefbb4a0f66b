"""Self-signed certificates and pull secrets, as text."""

import base64
import datetime
import json

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

TLS, PULL = "kubernetes.io/tls", "kubernetes.io/dockerconfigjson"


def pair(name="server", days=365, starts=-400):
    """The data of a TLS Secret that expires in `days`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    period = (now + datetime.timedelta(days=offset) for offset in (starts, days))
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), *period
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {
        "tls.crt": builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(),
        "tls.key": private.decode(),
    }


def certificate(name="root", days=365):
    return pair(name, days)["tls.crt"]


def names_in(bundle):
    return sorted(
        one.subject.rfc4514_string()[3:] for one in x509.load_pem_x509_certificates(bundle.encode())
    )


def pull_secret(**logins):
    auths = {host: {"auth": base64.b64encode(login.encode()).decode()} for host, login in logins.items()}
    return {".dockerconfigjson": json.dumps({"auths": auths})}
