import base64
from pathlib import Path

from testbed.manifests import secret

MASTERS = ["system:masters"]


def encoded(path):
    return base64.b64encode(Path(path).read_bytes()).decode()


def kubeconfig(cluster, user=None, **cluster_fields):
    """A kubeconfig as a mapping. A field set to None is left out."""
    fields = {"server": cluster.url, "certificate-authority-data": encoded(cluster.ca_cert)}
    fields.update({name.replace("_", "-"): value for name, value in cluster_fields.items()})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "main",
        "clusters": [
            {"name": "main", "cluster": {name: value for name, value in fields.items() if value is not None}}
        ],
        "users": [{"name": "main", "user": {"token": cluster.token} if user is None else user}],
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main"}}],
    }


def copy_rules(api, namespace):
    """Rules that copy a new Secret to the name `copy` beside it."""
    home = namespace()
    api.add(secret(home, "source", {"key": "value"}))
    return [
        {
            "kind": "Secret",
            "source": {"namespace": home, "name": "source"},
            "destination": {"namespaces": [home], "name": "copy"},
        }
    ]


def works(result):
    assert not result.get("failed"), result["msg"]
    assert result["summary"]["created"] + result["summary"]["unchanged"] == 1
    return True


def refused(result, reason):
    """The one line of a task that failed for `reason` and changed nothing."""
    assert result.get("failed") and not result["changed"], result
    assert reason in [result.get("reason"), *(change["reason"] for change in result["changes"])], result
    assert "\n" not in result["msg"], result["msg"]
    return result["msg"]
