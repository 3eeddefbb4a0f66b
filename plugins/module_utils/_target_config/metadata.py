"""What target_config stores besides its renderings."""

from __future__ import annotations

from .._engine.ownership import owner_labels, owning_module
from .._kube.resources import Obj

MODULE = "target_config"
LABELS = owner_labels(MODULE)
# Every ConfigMap gets these two keys.
REASON_KEY, VERSION_KEY = "forceRedeploymentReason", "version"


def is_managed(configmap: Obj) -> bool:
    return owning_module(configmap) == MODULE
