from testbed.manifests import secret, secret_text
from testbed.ways import run_module


class Job:
    """Copies one Secret. The copies and the sync set are named after the test's own source namespace."""

    def __init__(self, api, source, teams, proxy):
        self.api, self.name, self.teams, self.proxy = api, source, teams, proxy
        self.source = api.path(api.add(secret(source, source, {"token": "one"})))

    def arguments(self, teams=None, **options):
        source = {"namespace": self.name, "name": self.name}
        rule = {
            "kind": "Secret",
            "source": source,
            "destination": {"namespaces": self.teams if teams is None else teams},
        }
        return {"rules": [rule], "sync_set": self.name, "kubeconfig": self.proxy.kubeconfig, **options}

    def run(self, teams=None, **options):
        return run_module("in-process", "resource_sync", self.arguments(teams, **options))

    def settle(self):
        """Makes the copies, and leaves no trace of that in the proxy's log."""
        assert not self.run()["failed"]
        self.proxy.heal()
        return self

    def rotate(self):
        self.api.patch(self.source, {"stringData": {"token": "two"}})
        return self

    def path(self, team):
        return f"/api/v1/namespaces/{team}/secrets/{self.name}"

    def copies(self):
        """The token that each namespace has."""
        found = self.api.list(
            "/api/v1/secrets", fieldSelector=f"metadata.name={self.name},metadata.namespace!={self.name}"
        )
        return {copy["metadata"]["namespace"]: secret_text(copy)["token"] for copy in found}


def is_write(request):
    return request.is_write


def is_later_page(request):
    return "continue" in request.query


def writes(proxy):
    return [request for request in proxy.log if request.is_write]


def actions(result):
    return [(change["action"], change.get("reason")) for change in result["changes"]]
