"""The tests' own Kubernetes client. It shares no code with the collection, so that it can judge it."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import urllib3

from .processes import wait_for

WORKERS = 8


class ApiError(Exception):
    def __init__(self, method, path, status, text):
        super().__init__(f"{method} {path}: {status} {text}")
        self.status = status


class Api:
    """Plain JSON by path. Keyword arguments become query parameters, such as labelSelector or dryRun."""

    def __init__(self, url, ca_cert, token):
        self._url = url
        self._token = token
        self._pool = urllib3.PoolManager(ca_certs=ca_cert, maxsize=WORKERS, retries=False, timeout=120)
        self._resources = {}

    def request(self, method, path, body=None, content_type="application/json", **query):
        response = self._pool.request(
            method,
            self._url + path + (f"?{urlencode(query)}" if query else ""),
            body=None if body is None else json.dumps(body),
            headers={"Authorization": f"Bearer {self._token}", "Content-Type": content_type},
        )
        if response.status >= 400:
            raise ApiError(method, path, response.status, response.data.decode())
        return (
            response.json() if "json" in response.headers.get("Content-Type", "") else response.data.decode()
        )

    def get(self, path, **query):
        return self.request("GET", path, **query)

    def find(self, path):
        """The object, or None if there is none."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, path, **query):
        return self.get(path, **query)["items"]

    def create(self, path, body, **query):
        return self.request("POST", path, body, **query)

    def replace(self, path, body, **query):
        return self.request("PUT", path, body, **query)

    def patch(self, path, body, **query):
        """A JSON merge patch, or a JSON patch if `body` is a list."""
        style = "json" if isinstance(body, list) else "merge"
        return self.request("PATCH", path, body, f"application/{style}-patch+json", **query)

    def delete(self, path, **query):
        return self.request("DELETE", path, **query)

    def collection_path(self, manifest):
        version, kind = manifest["apiVersion"], manifest["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, kind) not in self._resources:
            self._resources.update(
                {(version, r["kind"]): r for r in self.get(root)["resources"] if "/" not in r["name"]}
            )
        resource = self._resources[version, kind]
        scope = f"/namespaces/{manifest['metadata']['namespace']}" if resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}"

    def path(self, manifest):
        return f"{self.collection_path(manifest)}/{manifest['metadata']['name']}"

    def add(self, manifest, **query):
        """Creates a manifest where its kind and namespace say."""
        return self.create(self.collection_path(manifest), manifest, **query)

    def add_all(self, manifests):
        """Creates manifests in parallel, and returns the stored objects in the same order."""
        with ThreadPoolExecutor(WORKERS) as pool:
            return [*pool.map(self.add, manifests)]

    def delete_all(self, paths):
        with ThreadPoolExecutor(WORKERS) as pool:
            return [*pool.map(self.delete, paths)]

    def install_crd(self, crd):
        """Creates the CRD unless it exists, and waits until its kind is served."""
        if not self.find(self.path(crd)):
            self.add(crd)
        spec = crd["spec"]
        version = next(version["name"] for version in spec["versions"] if version["served"])
        root, plural = f"/apis/{spec['group']}/{version}", spec["names"]["plural"]

        def served():
            discovered = (self.find(root) or {}).get("resources", [])
            return any(resource["name"] == plural for resource in discovered) and self.find(
                f"{root}/{plural}"
            )

        wait_for(served, f"{plural} to be served")
