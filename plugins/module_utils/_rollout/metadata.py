"""What a rollout stores in a static pod's manifest, besides the number of its revision."""

from __future__ import annotations

from .._engine.ownership import PREFIX
from .._kube.resources import Obj, annotations_of

# Differs for each installation, so it tells the new mirror pod from the old one. The revision would not:
# a manifest that was edited by hand still has its number.
INSTALLATION = PREFIX + "installation"


def installation_of(pod: Obj | None) -> str:
    return annotations_of(pod).get(INSTALLATION, "")
