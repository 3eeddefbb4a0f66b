"""A throwaway certificate authority."""

import datetime
import ipaddress
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_CA_USAGE = x509.KeyUsage(
    True, False, False, False, False, True, True, False, False
)  # sign data, certificates and CRLs


@dataclass(frozen=True)
class KeyPair:
    """Paths of PEM files."""

    cert: str
    key: str


class Authority:
    """Keeps its files in `directory`. `cert` and `key` are the paths of its own."""

    def __init__(self, directory, name="ca"):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self._name = name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._subject = _subject(name, ())
        own = self._sign(
            name, self._subject, self._key, [x509.BasicConstraints(ca=True, path_length=None), _CA_USAGE]
        )
        self.cert, self.key = own.cert, own.key

    def issue(self, name, *, hosts=(), groups=(), server_only=False):
        """A certificate for a client called `name` in `groups`, which also serves `hosts` (names or
        addresses).
        """
        as_client = [] if server_only else [ExtendedKeyUsageOID.CLIENT_AUTH]
        extensions = [x509.ExtendedKeyUsage([*as_client, ExtendedKeyUsageOID.SERVER_AUTH])]
        if hosts:
            extensions.append(x509.SubjectAlternativeName([_host(host) for host in hosts]))
        return self._sign(
            f"{self._name}-{name}",
            _subject(name, groups),
            ec.generate_private_key(ec.SECP256R1()),
            extensions,
        )

    def _sign(self, stem, subject, key, extensions):
        now = datetime.datetime.now(datetime.UTC)
        serial = x509.random_serial_number()
        day = datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._subject, subject, key.public_key(), serial, now - day, now + 30 * day
        )
        identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        for extension in extensions + identifiers:
            builder = builder.add_extension(
                extension, critical=isinstance(extension, (x509.BasicConstraints, x509.KeyUsage))
            )
        pem = serialization.Encoding.PEM
        base = self.directory / f"{stem.replace(':', '-')}-{serial % 16**6:06x}"
        pair = KeyPair(f"{base}.crt", f"{base}.key")
        Path(pair.cert).write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        Path(pair.key).write_bytes(
            key.private_bytes(
                pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
            )
        )
        return pair


def _subject(name, groups):
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _host(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
