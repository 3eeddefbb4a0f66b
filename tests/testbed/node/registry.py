"""The image registry that the node pulls from."""

import json
import platform

import urllib3

from ..processes import Server
from .images import Blob

HOST = "localhost:5000"
# The same images, for those who log in.
PRIVATE_HOST = "localhost:5001"
USERNAME, PASSWORD = "puller", "testbed"

_PASSWORD_HASH = "$2b$04$5zmQRGhW2ZVYx1YRvHmtSu5hVPa0nK8B2uoOsD32kZ2MhwHKt32HG"
_OCI = "application/vnd.oci.image"
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())


class Registry:
    def __init__(self, directory):
        self._http = urllib3.PoolManager(retries=False, timeout=120)
        self._holders = {}
        passwords = directory / "htpasswd"
        passwords.write_text(f"{USERNAME}:{_PASSWORD_HASH}\n")
        login = {"auth": {"htpasswd": {"realm": "testbed", "path": str(passwords)}}}
        self._servers = {
            HOST: _server(directory, HOST, {}),
            PRIVATE_HOST: _server(directory, PRIVATE_HOST, login),
        }

    def start(self):
        """The ports are fixed, so a second cluster in the sandbox uses the registry of the first."""
        for host, server in self._servers.items():
            if not self._answers(host):
                server.start().wait_until(lambda host=host: self._answers(host))

    def stop(self):
        for server in self._servers.values():
            server.stop()

    def push(self, name, image):
        """Points `name` (repository:tag) at `image`, and returns the image's digest."""
        repository, tag = name.split(":")
        rootfs = {"type": "layers", "diff_ids": [layer.digest for layer in image.layers]}
        config = _json(
            {"architecture": _ARCHITECTURE, "os": "linux", "config": image.config, "rootfs": rootfs}
        )
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": self._upload(repository, config, f"{_OCI}.config.v1+json"),
            "layers": [self._upload(repository, layer, f"{_OCI}.layer.v1.tar") for layer in image.layers],
        }
        blob = _json(manifest)
        self._send("PUT", f"http://{HOST}/v2/{repository}/manifests/{tag}", blob.data, manifest["mediaType"])
        return blob.digest

    def _upload(self, repository, blob, media_type):
        holder = self._holders.get(blob.digest)
        shortcut = f"?mount={blob.digest}&from={holder}" if holder else ""
        begun = self._send("POST", f"http://{HOST}/v2/{repository}/blobs/uploads/{shortcut}")
        if begun.status != 201:
            self._send("PUT", f"{begun.headers['Location']}&digest={blob.digest}", blob.data)
        self._holders[blob.digest] = repository
        return {"mediaType": media_type, "digest": blob.digest, "size": len(blob.data)}

    def _send(self, method, url, body=None, content_type="application/octet-stream"):
        response = self._http.request(method, url, body=body, headers={"Content-Type": content_type})
        assert response.status < 300, f"{method} {url}: {response.status} {response.data}"
        return response

    def _answers(self, host):
        try:
            return self._http.request("GET", f"http://{host}/v2/").status
        except urllib3.exceptions.HTTPError:
            return False


def _json(value):
    return Blob(json.dumps(value).encode())


def _server(directory, host, extra):
    name = f"registry-{host.split(':')[1]}"
    storage = {"filesystem": {"rootdirectory": str(directory / "images")}}
    config = directory / f"{name}.json"
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": host}, **extra}))
    return Server(["docker-registry", "serve", config], directory / f"{name}.log")
