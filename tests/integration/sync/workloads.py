"""Workloads that use a Secret or a ConfigMap in each possible way."""

PLURALS = {"Deployment": "deployments", "StatefulSet": "statefulsets", "DaemonSet": "daemonsets"}


def container(**fields):
    return {"name": "main", "image": "localhost/none", **fields}


def from_secret(*names):
    return {"containers": [container(envFrom=[{"secretRef": {"name": name}} for name in names])]}


def uses(name, stem):
    """Pod specs by the way they read `name`. `stem` is "secret" or "configMap"."""
    volume = {"secretName" if stem == "secret" else "name": name}
    variable = {"name": "A", "valueFrom": {f"{stem}KeyRef": {"name": name, "key": "token"}}}
    return {
        "volume": {"volumes": [{"name": "v", stem: volume}]},
        "projected": {"volumes": [{"name": "v", "projected": {"sources": [{stem: {"name": name}}]}}]},
        "env": {"containers": [container(), container(name="second", env=[variable])]},
        "env-from": {"containers": [container(envFrom=[{f"{stem}Ref": {"name": name}}])]},
        "init": {"initContainers": [container(name="init", env=[variable])]},
    }


def workload(namespace, name, pod, kind="Deployment"):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container()], **pod}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name},
        "spec": spec,
    }


def rolls(api, namespace):
    """How often each workload's spec has changed since it was made."""
    found = (
        item
        for plural in PLURALS.values()
        for item in api.list(f"/apis/apps/v1/namespaces/{namespace}/{plural}")
    )
    return {item["metadata"]["name"]: item["metadata"]["generation"] - 1 for item in found}
