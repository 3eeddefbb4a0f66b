"""Turns a kubeconfig in a Secret into a file that can do nothing but reach its server.

The module gets its path, so that no variable, event or log holds it. No error quotes the Secret.
"""

from __future__ import annotations

import base64
import json
import os
from pathlib import Path

from ...module_utils._engine.names import check_name, check_namespace, quoted
from ...module_utils._kube.client import Client
from ...module_utils._kube.documents import load_documents
from ...module_utils._kube.errors import InvalidInput
from ...module_utils._kube.files import Files
from ...module_utils._kube.kubeconfig import load_context
from ...module_utils._kube.resources import SECRET, Obj, Ref

_CLUSTER_KEYS = (
    "server",
    "certificate-authority-data",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
)
_IMPERSONATION_KEYS = ("as", "as-uid", "as-groups", "as-user-extra")
_USER_KEYS = (
    "token",
    "username",
    "password",
    "client-certificate-data",
    "client-key-data",
    *_IMPERSONATION_KEYS,
)
# These run a program or read a file in the operator's pod. They are never copied, and this list only serves
# to explain why.
_LOCAL_KEYS = (
    "exec",
    "auth-provider",
    "tokenFile",
    "client-certificate",
    "client-key",
    "certificate-authority",
)


def cluster_entry(client: Client, index: int, entry: Obj, folder: str) -> Obj:
    """An entry of the role's `clusters` for one of the resource's."""
    field, reference = f"clusters[{index}].kubeconfig_secret", entry["kubeconfig_secret"]
    namespace = check_namespace(f"{field}.namespace", reference["namespace"])
    ref, key = Ref(SECRET, namespace, check_name(f"{field}.name", reference["name"])), reference["key"]
    encoded = ((client.get(ref, fresh=True) or {}).get("data") or {}).get(key)
    if not encoded:
        raise InvalidInput(field, f"there is no {ref} with the key {quoted(key)}.")
    kubeconfig = self_contained(f"{field} ({ref})", base64.b64decode(encoded), entry.get("context", ""))
    path = os.path.join(folder, f"kubeconfig-{index}")
    Path(path).write_text(json.dumps(kubeconfig, default=str))
    return {"name": entry["name"], "kubeconfig": path}


def self_contained(field: str, content: bytes, context_name: str) -> Obj:
    try:
        (document,) = load_documents(field, content.decode("utf-8-sig"), secret=True)
        # Text would be taken for a path.
        context = load_context(field, document if isinstance(document, dict) else {}, context_name, Files())
    except (InvalidInput, ValueError):
        wanted = f"the context {quoted(context_name)}" if context_name else "a current-context"
        raise InvalidInput(
            field, f"does not hold one kubeconfig with {wanted}, its cluster and its user."
        ) from None
    cluster, user = context.cluster.values, context.user.values
    if local := [key for key in _LOCAL_KEYS if cluster.get(key) or user.get(key)]:
        advice = "Use a token or the -data fields, as `kubectl config view --flatten --minify` gives them."
        raise InvalidInput(
            field, f"has {' and '.join(local)}, but may not run a program or read a file. {advice}"
        )
    if not str(cluster.get("server")).startswith("https://"):
        raise InvalidInput(field, "its server must be an https:// URL.")
    return {
        "current-context": "secret",
        "contexts": [{"name": "secret", "context": {"cluster": "secret", "user": "secret"}}],
        "clusters": [
            {"name": "secret", "cluster": {key: cluster[key] for key in _CLUSTER_KEYS if key in cluster}}
        ],
        "users": [{"name": "secret", "user": {key: user[key] for key in _USER_KEYS if key in user}}],
    }
