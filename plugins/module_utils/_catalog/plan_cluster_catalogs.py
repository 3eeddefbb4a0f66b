"""Plans OLM v1's ClusterCatalogs. catalogd serves them, so we store, wait, diagnose and remove."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from .._engine.change import UNCHANGED, Change, Plan, decide, failed
from .._engine.names import first_few
from .._engine.pods import Diagnosis, condition_of
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, is_terminating
from .changes import (
    Wanted,
    ensure,
    is_obstacle,
    manifest_metadata,
    refuse_removal,
    refuse_unmanaged,
    remove_manifest,
)
from .comparing import alike
from .model import CLUSTER_CATALOG, OLM, Catalog
from .snapshot import Health, Namespace, Registry
from .spec import Spec
from .step import LOOK_AGAIN_SECONDS

# catalogd calls every error Retrying. One that is not known to be permanent gets this long to pass.
RETRYING_SECONDS = 40
_PULL_ERROR = re.compile(
    r"manifest|registry|pull|unauthorized|denied|canonical ref|image source", re.IGNORECASE
)
_PERMANENT = re.compile(
    r"manifest unknown|name unknown|unauthorized|denied|missing|pars|unmarshal", re.IGNORECASE
)


@dataclass(frozen=True)
class ClusterCatalogs:
    """The snapshot."""

    catalogs: Sequence[Catalog]  # Those that the task selects.
    live: Mapping[str, Obj]
    started_at: float  # wait_timeout counts from here.
    failure: Failure | None = None  # They could not be read.
    outcomes: Mapping[str, Change] | None = None  # Of the writes, by name; None before them.

    @property
    def unread(self) -> Failure | None:
        """The failure, unless it only says that the cluster has no such API, and so no ClusterCatalog."""
        return self.failure if self.failure and self.failure.reason != Reason.API_MISSING else None


@dataclass(frozen=True)
class ClusterCatalogPlan(Plan):
    judged: Sequence[Registry] = ()
    warnings: Sequence[str] = ()


def ref_of(catalog: Catalog) -> Ref:
    return Ref(CLUSTER_CATALOG, "", catalog.name)


def plan_cluster_catalogs(spec: Spec, snapshot: ClusterCatalogs, now: float) -> ClusterCatalogPlan:
    """The first round writes. The rounds after it wait for catalogd."""
    if snapshot.outcomes is None and not spec.checking:
        changes = [_write(spec, snapshot, catalog) for catalog in snapshot.catalogs]
        missing = [change.ref.name for change in changes if change.action == UNCHANGED and not change.before]
        warnings = [f"Not found, so not removed: ClusterCatalog {first_few(missing)}."] if missing else []
        warnings += [] if changes else ["No ClusterCatalog was selected. For a CatalogSource, set namespace."]
        return ClusterCatalogPlan(changes, again_at=now, warnings=warnings)
    judged = [_judge(spec, snapshot, catalog, now) for catalog in snapshot.catalogs]
    faults = [(one, found) for one in judged if not one.problem and (found := one.health.diagnosis)]
    if spec.checking:
        return ClusterCatalogPlan(judged=judged)
    if (
        spec.waits
        and now < snapshot.started_at + spec.wait_timeout
        and not all(found.final for _one, found in faults)
    ):
        return ClusterCatalogPlan(again_at=now + LOOK_AGAIN_SECONDS, waiting_for="waiting for catalogd")
    notices = [
        failed(
            ref_of(one.catalog),
            Failure(found.reason, found.message if found.final else spec.gave_up(found.message)),
        )
        for one, found in faults
        if spec.waits or (spec.wait and found.final)
    ]
    warnings = [
        f"{ref_of(one.catalog)}: {found.reason}: {found.message}"
        for one, found in faults
        if found.final and not spec.wait
    ]
    return ClusterCatalogPlan(notices, judged=judged, warnings=warnings)


def _write(spec: Spec, snapshot: ClusterCatalogs, catalog: Catalog) -> Change:
    ref, live = ref_of(catalog), snapshot.live.get(catalog.name)
    if spec.removing and not snapshot.unread:
        if live is None:
            return Change(UNCHANGED, ref)
        return refuse_removal(ref, live, spec.on_conflict) or remove_manifest(ref, live, spec.on_conflict)
    if problem := snapshot.failure or catalog.problem:
        return failed(ref, problem)
    return decide(partial(_ensure, catalog, spec.on_conflict), live)


def _ensure(catalog: Catalog, on_conflict: str, live: Obj | None) -> Change:
    ref = ref_of(catalog)
    wanted = Wanted({"spec": catalog.spec}, *manifest_metadata(ref, catalog.labels, catalog.annotations))
    return refuse_unmanaged(ref, live, on_conflict) or ensure(ref, live, wanted, on_conflict)


def _judge(spec: Spec, snapshot: ClusterCatalogs, catalog: Catalog, now: float) -> Registry:
    live, outcome = snapshot.live.get(catalog.name), (snapshot.outcomes or {}).get(catalog.name)
    problem = Failure(outcome.reason, outcome.message) if outcome and is_obstacle(outcome) else None
    if spec.removing:
        finalizers = ", ".join(live["metadata"].get("finalizers", ())) if live else ""
        held = Diagnosis(Reason.REGISTRY_SERVER_ERROR, f"It is still held by the finalizers {finalizers}.")
        found = held if live and is_terminating(live) else None
    elif spec.check_mode and outcome and outcome.writes:
        found = Diagnosis(Reason.STARTING, "catalogd has not seen this version.")
    else:
        problem = problem or catalog.problem
        found = _diagnose(catalog, live, patient=spec.waits and now < snapshot.started_at + RETRYING_SECONDS)
    if unread := snapshot.unread:
        found = Diagnosis(Reason(unread.reason), unread.message, final=True)
    status = (live or {}).get("status") or {}
    unavailable = catalog.spec.get("availabilityMode") == "Unavailable"
    entry = {
        "kind": CLUSTER_CATALOG.kind,
        "address": status.get("urls", {}).get("base", ""),
        "image": catalog.spec.get("source", {}).get("image", {}).get("ref", ""),
        "image_id": status.get("resolvedSource", {}).get("image", {}).get("ref", ""),
        **({"message": "It is unavailable on purpose."} if unavailable and not (found or problem) else {}),
    }
    health = Health(found, answering=unavailable or condition_of(live, "Serving").get("status") == "True")
    return Registry(
        catalog, Namespace("", failure=unread), mode=OLM, entry=entry, problem=problem, health=health
    )


def _diagnose(catalog: Catalog, live: Obj | None, *, patient: bool) -> Diagnosis | None:
    """After a failed update Serving stays True at the old generation, so only the current one counts."""
    if live is None or is_terminating(live):
        return Diagnosis(Reason.OBJECT_MISSING, f"{ref_of(catalog)} is missing or being deleted.", final=True)
    if not catalog.problem and not alike(catalog.spec, live["spec"]):
        return Diagnosis(Reason.DRIFTED, f"{ref_of(catalog)} differs in its spec.", final=True)
    serving, progressing = condition_of(live, "Serving"), condition_of(live, "Progressing")
    is_serving = serving.get("status") == "True"
    if live["spec"].get("availabilityMode") == "Unavailable":
        return Diagnosis(Reason.STARTING, "catalogd still serves it.") if is_serving else None
    generation = live["metadata"].get("generation")
    if progressing.get("observedGeneration") == generation and progressing.get("reason") != "Succeeded":
        words = progressing.get("message", "")
        reason = Reason.IMAGE_PULL_FAILED if _PULL_ERROR.search(words) else Reason.NOT_SERVING
        final = not patient or progressing.get("status") == "False" or bool(_PERMANENT.search(words))
        earlier = " The earlier version still serves." if is_serving else ""
        return Diagnosis(reason, f"catalogd reports: {words.rstrip('.')}.{earlier}", final)
    if (
        is_serving
        and serving.get("observedGeneration") == progressing.get("observedGeneration") == generation
    ):
        return None
    return Diagnosis(Reason.STARTING, "catalogd does not serve this version yet; is OLM v1 running?")
