"""A source namespace, and short ways to write rules about it and to look at the copies."""

from testbed.manifests import configmap, secret, secret_text

PLURALS = {"Secret": "secrets", "ConfigMap": "configmaps"}
MANAGED_BY = "app.kubernetes.io/managed-by"


def path(namespace, name="regcred", kind="Secret"):
    return f"/api/v1/namespaces/{namespace}/{PLURALS[kind]}/{name}"


def outcomes(result):
    """{namespace: action or reason} of a result's changes."""
    return {change["namespace"]: change.get("reason", change["action"]) for change in result["changes"]}


def counts(result):
    return {action: count for action, count in result["summary"].items() if count}


def without_marks(entries):
    return {
        key: value
        for key, value in (entries or {}).items()
        if not key.startswith("reconcile.kube/") and key != MANAGED_BY
    }


class World:
    def __init__(self, cluster, namespace, module):
        self.cluster, self.api, self.namespace, self.module = cluster, cluster.api, namespace, module
        self.source = namespace("source")
        self.teams = f"{namespace.prefix}-team-*"
        self.sync_set = namespace.prefix

    def add_secret(self, data=None, name="regcred", **fields):
        return self.api.add(secret(self.source, name, data or {"token": "one"}, **fields))

    def add_configmap(self, data, name="regcred", **fields):
        return self.api.add(configmap(self.source, name, data, **fields))

    def set_secret(self, data, name="regcred", namespace=None):
        self.api.patch(path(namespace or self.source, name), {"stringData": data})

    def rule(self, namespaces=None, name="regcred", kind="Secret", to=None, **options):
        destination = {"namespaces": [self.teams] if namespaces is None else namespaces, **(to or {})}
        return {
            "kind": kind,
            "source": {"namespace": self.source, "name": name},
            "destination": destination,
            **options,
        }

    def sync(self, *rules, check=False, diff=False, **options):
        return self.module("resource_sync", {"rules": list(rules), **options}, check=check, diff=diff)

    def prune(self, *rules, **options):
        return self.sync(*rules, **{"sync_set": self.sync_set, "prune": True, **options})

    def info(self, *rules, **options):
        return self.module("resource_sync_info", {**({"rules": list(rules)} if rules else {}), **options})

    def converge(self, *rules, **options):
        """Check mode, the real run and a second run. Check mode must be right; only the real run writes."""
        with self.cluster.requests() as predicting:
            predicted = self.sync(*rules, check=True, **options)
        result = self.sync(*rules, **options)
        with self.cluster.requests() as repeating:
            again = self.sync(*rules, **options)
        assert (predicting.writes, repeating.writes, again["changed"]) == ([], [], False), again
        for key in ("changed", "failed", "summary", "changes"):
            assert predicted[key] == result[key]
        return result

    def copy(self, namespace, name="regcred", kind="Secret"):
        return self.api.find(path(namespace, name, kind))

    def text(self, namespace, name="regcred"):
        found = self.copy(namespace, name)
        return found and secret_text(found)
