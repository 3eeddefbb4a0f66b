"""The options of a rollout, checked and frozen. Most are named as the role's variables are."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._engine.names import check_label_value, check_name, check_namespace, check_text
from .._etcd.options import ETCD_OPTION, EtcdOptions, etcd_options
from .._etcd.revisions import check_variable_name
from .._kube.errors import InvalidInput
from .._kube.resources import CONFIG_MAP, Obj, Ref

ROLE = "static_pod_rollout"
MAX_TIMEOUT = 86_400

ROLE_VARIABLES: dict[str, Any] = {
    "target_config_namespace": {"type": "str", "required": True},
    "target_config_etcd": ETCD_OPTION,
    f"{ROLE}_configmap": {"type": "str", "default": "etcd-pod"},
    f"{ROLE}_revision": {"type": "int"},
    f"{ROLE}_dest": {"type": "str", "default": "/etc/kubernetes/manifests/etcd.yaml"},
    f"{ROLE}_node_name": {"type": "str"},
    f"{ROLE}_variables": {"type": "dict"},
    f"{ROLE}_timeout": {"type": "float", "default": 300},
}


@dataclass(frozen=True)
class Play:
    """Where this node stands in the playbook's run."""

    run_id: str  # The same for every node.
    host: str
    only_check: bool = False  # The step that every node passes before any is touched.
    is_last: bool = True
    checked_revision: int = 0  # The one that that step saw, if it ran.
    replaced_members: frozenset[str] = frozenset()  # On the nodes before this one.


@dataclass(frozen=True)
class Spec:
    configmap: Ref
    revision: int | None  # None for the latest.
    dest: str
    node_name: str
    timeout: float
    etcd: EtcdOptions
    variables: Mapping[str, str] = field(repr=False)


def rollout_spec(options: Obj, play: Play) -> Spec:
    namespace = check_namespace("target_config_namespace", options["target_config_namespace"])
    name, revision, dest, node_name, variables, timeout = (
        options[f"{ROLE}_{option}"]
        for option in ("configmap", "revision", "dest", "node_name", "variables", "timeout")
    )
    check_label_value(f"{ROLE}_configmap", check_name(f"{ROLE}_configmap", name))
    if not posixpath.isabs(dest) or posixpath.basename(dest)[:1] in ("", "."):
        rule = "the kubelet ignores a file whose name starts with a dot"
        raise InvalidInput(f"{ROLE}_dest", f"must be the absolute path of a file; {rule}.")
    if not 0 < timeout <= MAX_TIMEOUT:
        raise InvalidInput(f"{ROLE}_timeout", f"must be more than 0 and at most {MAX_TIMEOUT} seconds.")
    for key, value in (variables or {}).items():
        check_variable_name(f"{ROLE}_variables", key)
        check_text(f"{ROLE}_variables.{key}", value)
    return Spec(
        configmap=Ref(CONFIG_MAP, namespace, name),
        revision=revision,
        dest=posixpath.normpath(dest),
        # The kubelet puts its host's name into lower case too.
        node_name=check_name(f"{ROLE}_node_name", (node_name or play.host).lower()),
        timeout=timeout,
        etcd=etcd_options(options["target_config_etcd"]),
        variables=variables or {},
    )
