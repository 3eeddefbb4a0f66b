"""Short ways to write the objects that most tests need."""

import base64


def namespace(name, labels=None, annotations=None):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": _metadata(None, name, labels, annotations)}


def secret(namespace, name, data, *, labels=None, annotations=None, **fields):
    """`data` holds plain text or bytes."""
    raw = {key: value.encode() if isinstance(value, str) else value for key, value in data.items()}
    encoded = {key: base64.b64encode(value).decode() for key, value in raw.items()}
    metadata = _metadata(namespace, name, labels, annotations)
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encoded, **fields}


def configmap(namespace, name, data, *, labels=None, annotations=None, **fields):
    metadata = _metadata(namespace, name, labels, annotations)
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data, **fields}


def secret_text(stored):
    """A stored Secret's data as plain text."""
    return {key: base64.b64decode(value).decode() for key, value in stored.get("data", {}).items()}


def rule(verbs, resources, group=""):
    """An RBAC rule: rule("get list", "secrets configmaps")."""
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split()}


def _metadata(namespace, name, labels, annotations):
    fields = {"namespace": namespace, "name": name, "labels": labels, "annotations": annotations}
    return {key: value for key, value in fields.items() if value}
