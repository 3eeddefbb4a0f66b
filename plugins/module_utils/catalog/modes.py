"""Who runs a catalog's registry."""

from __future__ import annotations

from typing import NamedTuple

from ..kube.errors import Failure
from ..kube.resources import annotations_of
from . import marks
from .model import SPEC_INVALID, Catalog
from .scope import Scope

AUTO, STANDALONE, BESIDE_OLM, OLM = "auto", "standalone", "beside_olm", "olm"
MODES = (STANDALONE, BESIDE_OLM, OLM)
# How long a pass of OLM that has already begun may go on writing for a CatalogSource that we have changed or deleted.
OLM_PASS_SECONDS = 2


class OlmPresence(NamedTuple):
    sign: str = ""  # What shows that OLM runs here.
    blind: str = ""  # Why its absence cannot be told.


def last_mode(catalog: Catalog, scope: Scope) -> str:
    """The mode that the cluster remembers for the catalog; empty for a new one."""
    source = scope.get(catalog.ref)
    for obj in (source, scope.get(catalog.deployment)):
        mode = annotations_of(obj).get(marks.MODE)
        if marks.is_marked(obj) and mode in MODES:
            return str(mode)
    service = scope.get(catalog.service)
    if marks.marked_catalog(service) == catalog.name:
        return STANDALONE
    return OLM if marks.is_owned_by(service, source) else ""


def choose_mode(known: str, olm: OlmPresence, *, has_crd: bool) -> str:
    """`known` is the mode that was asked for or remembered, if any."""
    if not known and olm.blind and not olm.sign:
        raise Failure(SPEC_INVALID, f"mode: set it, because this user cannot see whether OLM runs here. {olm.blind}")
    mode = known or (OLM if olm.sign else STANDALONE)
    if mode == STANDALONE and olm.sign:
        advice = "Set mode to beside_olm or olm."
        raise Failure(SPEC_INVALID, f"mode: standalone would fight with OLM, and the cluster has {olm.sign}. {advice}")
    if mode != STANDALONE and not has_crd:
        raise Failure(SPEC_INVALID, f"mode: {mode} needs OLM, and the cluster has no CatalogSource API.")
    return mode
