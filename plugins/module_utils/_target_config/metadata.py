"""What target_config stores besides its renderings."""

from __future__ import annotations

from .._engine.ownership import PREFIX, owner_labels, owning_module
from .._kube.resources import Obj

MODULE = "target_config"
LABELS = owner_labels(MODULE)
# Beside a revision's number: the digest of the rendering that was given that number.
DIGEST = PREFIX + "revision-digest"


def is_managed(configmap: Obj) -> bool:
    return owning_module(configmap) == MODULE
