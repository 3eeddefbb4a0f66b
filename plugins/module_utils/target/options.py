"""The argument specs of target_config, etcd_quorum_info and etcd_env_info."""

from __future__ import annotations

from typing import Any

from ..engine.operator import OPERATOR_OPTION
from ..engine.ownership import ON_CONFLICT_OPTION
from .etcd_options import ETCD_OPTION
from .openshift import ETCD_NAMESPACE

_PROFILE = {"type": "str", "choices": ["etcd-3.5", "etcd-3.6"], "default": "etcd-3.5"}

ENV_INFO_OPTIONS: dict[str, Any] = {"image": {"type": "str", "required": True}, "profile": _PROFILE}
QUORUM_INFO_OPTIONS: dict[str, Any] = {"etcd": ETCD_OPTION, "namespace": {"type": "str", "default": ETCD_NAMESPACE}}
TARGET_OPTIONS: dict[str, Any] = {
    "namespace": {"type": "str", "required": True},
    "configmaps": {
        "type": "list",
        "elements": "dict",
        "required": True,
        "options": {
            "name": {"type": "str", "required": True},
            "key": {"type": "str", "default": "pod.yaml", "no_log": False},
            "src": {"type": "path"},
            "template": {"type": "raw"},
            "gated": {"type": "bool"},
            "restart_group": {"type": "str"},
        },
    },
    "image": {"type": "str"},
    "operator_image": {"type": "str"},
    "env": {"type": "dict"},
    "compute_env": {"type": "bool", "default": False},
    "profile": _PROFILE,
    "variables": {"type": "dict"},
    "version": {"type": "str", "default": ""},
    "log_level": {"type": "str"},
    "force_redeployment_reason": {"type": "str"},
    "ip_family": {"type": "str", "choices": ["auto", "ipv4", "ipv6"], "default": "auto"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "quorum_gate": {"type": "str", "choices": ["auto", "always", "never"], "default": "auto"},
    "etcd": ETCD_OPTION,
    "on_conflict": ON_CONFLICT_OPTION,
    "operator": OPERATOR_OPTION,
}
