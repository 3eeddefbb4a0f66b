"""Each kubeconfig goes to the real kubectl and to us. The server must see the same request from both."""

import base64
import json
import os
import ssl
import subprocess
from pathlib import Path

import pytest
import yaml

from integration.connection.clients import connect
from integration.connection.helpers import encoded, kubeconfig
from integration.connection.servers import jwt, scripted
from testbed.programs import program

BROKEN_BLOCK = b"-----BEGIN CERTIFICATE-----\nbm90IGEgY2VydGlmaWNhdGU=\n-----END CERTIFICATE-----\n"
LATER = jwt("someone", 86400)


def plugin(**fields):
    script = """printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"token": "[%s]"}}' "${WORD-unset}" """
    command = {"command": "sh", "args": ["-c", script], "interactiveMode": "Never"}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **command, **fields}}


USERS = {
    "token": {"token": "inline"},
    "token file": {"tokenFile": "token"},
    "token beside its file": {"token": "inline", "tokenFile": "token"},
    "token beside a missing file": {"token": "inline", "tokenFile": "missing"},
    "password": {"username": "jörg", "password": "p:ss"},
    "certificate files": {"client-certificate": "user.crt", "client-key": "./user.key"},
    "certificate and token": {"client-certificate": "user.crt", "client-key": "user.key", "token": "inline"},
    "impersonation": {
        "token": "t",
        "as": "zoë",
        "as-uid": "7",
        "as-groups": ["b", "a"],
        "as-user-extra": {"a.io/b": ["1", "2"]},
    },
    "plugin": plugin(),
    "plugin with a variable": plugin(env=[{"name": "WORD", "value": "given"}]),
    "plugin with a null value": plugin(env=[{"name": "WORD", "value": None}]),
    "plugin with no value": plugin(env=[{"name": "WORD"}]),
    "plugin beside a token": {"token": "inline", **plugin()},
    "plugin beside a certificate": {"client-certificate": "user.crt", "client-key": "user.key", **plugin()},
    "oidc": {
        "auth-provider": {
            "name": "oidc",
            "config": {"idp-issuer-url": "https://127.0.0.1", "client-id": "c", "id-token": LATER},
        }
    },
}
BUNDLES = {
    "blank lines": lambda ca: b"\n\n" + ca.replace(b"\n", b"\n\n") + b"\n\n",
    "CRLF": lambda ca: ca.replace(b"\n", b"\r\n"),
    "a Latin-1 comment": lambda ca: "# Zürich\n".encode("latin-1") + ca,
    "a broken block": lambda ca: BROKEN_BLOCK + ca,
}
CLUSTERS = {
    "a CA file": lambda url: {"certificate_authority_data": None, "certificate_authority": "ca.crt"},
    "no verification": lambda url: {"certificate_authority_data": None, "insecure_skip_tls_verify": True},
    "another name": lambda url: {"tls_server_name": "api.invalid"},
    "a path": lambda url: {"server": f"{url}/k8s/one"},
    "a trailing slash": lambda url: {"server": f"{url}/"},
}


@pytest.fixture(scope="module")
def server(cluster):
    def record(handler):
        names = (name.lower() for name in handler.headers)
        identity = {
            name: handler.headers.get_all(name)
            for name in names
            if name.startswith(("authorization", "impersonate"))
        }
        subject = (handler.connection.getpeercert() or {}).get("subject")
        handler.arrived = (handler.path.partition("?")[0], identity, subject)
        handler.answer(
            200,
            b'{"major": "1", "minor": "34", "gitVersion": "v1.34.0"}',
            **{"Content-Type": "application/json"},
        )

    with scripted(record, cluster.ca.issue("recorder", hosts=["127.0.0.1", "api.invalid"])) as started:
        started.socket.context.load_verify_locations(cluster.ca_cert)
        started.socket.context.verify_mode = ssl.CERT_OPTIONAL
        yield started


@pytest.fixture
def compare(cluster, server, tmp_path):
    pair = cluster.ca.issue("holder")
    for name, source in {"user.crt": pair.cert, "user.key": pair.key, "ca.crt": cluster.ca_cert}.items():
        (tmp_path / name).write_bytes(Path(source).read_bytes())
    (tmp_path / "token").write_text("from-file\n")

    def run(*documents):
        paths = [tmp_path / f"config-{number}" for number in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_text(document if isinstance(document, str) else yaml.safe_dump(document))
        environ = {**os.environ, "KUBECONFIG": os.pathsep.join(map(str, paths))}
        server.seen.clear()
        subprocess.run(
            [program("kubectl"), "version"], env=environ, stdin=subprocess.DEVNULL, check=True, timeout=120
        )
        with connect(None, environ) as client:
            client.version()
        theirs, ours = (handler.arrived for handler in server.seen)
        assert ours == theirs

    return run


@pytest.mark.parametrize("shape", USERS)
def test_users(cluster, server, compare, shape):
    compare(kubeconfig(cluster, USERS[shape], server=server.url))


@pytest.mark.parametrize("shape", CLUSTERS)
def test_clusters(cluster, server, compare, shape):
    compare(kubeconfig(cluster, **{"server": server.url, **CLUSTERS[shape](server.url)}))


@pytest.mark.parametrize("shape", BUNDLES)
def test_ca_bundles(cluster, server, compare, shape):
    bundle = base64.b64encode(BUNDLES[shape](Path(cluster.ca_cert).read_bytes())).decode()
    compare(kubeconfig(cluster, server=server.url, certificate_authority_data=bundle))


def test_an_inline_certificate_in_json(cluster, server, compare, tmp_path):
    user = {
        "client-certificate-data": encoded(tmp_path / "user.crt"),
        "client-key-data": encoded(tmp_path / "user.key"),
    }
    compare(json.dumps(kubeconfig(cluster, user, server=server.url)))


@pytest.mark.parametrize("first", ["current-context", "users", "clusters", "contexts"])
def test_the_first_file_to_define_something_wins(cluster, server, compare, first):
    def both_contexts(word, current):
        names = ("a", "b")
        entry = kubeconfig(cluster)["clusters"][0]["cluster"]
        return {
            "current-context": current,
            "users": [{"name": name, "user": {"token": f"{word}-{name}"}} for name in names],
            "clusters": [
                {"name": name, "cluster": {**entry, "server": f"{server.url}/{word}-{name}"}}
                for name in names
            ],
            "contexts": [{"name": name, "context": {"cluster": name, "user": current}} for name in names],
        }

    compare({first: both_contexts("first", "a")[first]}, "", both_contexts("second", "b"))
