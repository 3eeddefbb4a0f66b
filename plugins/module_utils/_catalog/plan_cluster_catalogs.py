"""The steps for OLM v1's ClusterCatalogs. catalogd serves them, so we store, wait, diagnose and remove."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from .._engine.change import UNCHANGED, Change, decide, failed
from .._engine.names import first_few
from .._engine.pods import Diagnosis, condition_of
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, is_terminating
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
from .model import CLUSTER_CATALOG, Catalog
from .snapshot import Health, Registry
from .spec import Spec
from .step import LOOK_AGAIN_SECONDS, Context, Step

# catalogd calls every error Retrying. One that is not known to be permanent gets this long to pass.
RETRYING_SECONDS = 40
_PULL_ERROR = re.compile(
    r"manifest|registry|pull|unauthorized|denied|canonical ref|image source", re.IGNORECASE
)
_PERMANENT = re.compile(
    r"manifest unknown|name unknown|unauthorized|denied|missing|pars|unmarshal", re.IGNORECASE
)


def write(at: Context) -> Iterator[Step]:
    if at.spec.checking:
        return
    missing = []
    for registry in at.registries:
        change = _write(at.spec, registry)
        reads = registry.reads(CLUSTER_CATALOG) if change.writes and not at.spec.check_mode else ()
        yield Step(registry, [change], reads=reads)
        if change.action == UNCHANGED and not change.before:
            missing.append(change.ref.name)
    if missing:
        yield Step(warnings=[f"Not found, so not removed: ClusterCatalog {first_few(missing)}."])
    if not at.registries:
        yield Step(warnings=["No ClusterCatalog was selected. For a CatalogSource, set namespace."])


def await_catalogd(at: Context) -> Iterator[Step]:
    """Waits until each catalog serves, is gone or has failed for good, and then gives all their verdicts."""
    judged = [_judge(at, registry) for registry in at.registries]
    pending = [
        one for one in judged if not one.problem and one.health.diagnosis and not one.health.diagnosis.final
    ]
    if pending and at.spec.waits and not at.timed_out:
        for registry in pending:
            reads = registry.reads(CLUSTER_CATALOG)
            yield Step(pause=LOOK_AGAIN_SECONDS, reads=reads, repeat=True, waiting_for="waiting for catalogd")
    else:
        yield from (_verdict(at.spec, registry) for registry in judged)


def _verdict(spec: Spec, registry: Registry) -> Step:
    ref, found, unread = registry.catalog.ref, registry.health.diagnosis, registry.namespace.failure
    if spec.checking:
        return Step(registry, failures=[unread] if unread else ())
    if registry.problem or not found or not (found.final or spec.waits):
        return Step(registry)
    if not spec.wait:
        return Step(registry, warnings=[f"{ref}: {found.reason}: {found.message}"])
    failure = Failure(found.reason, found.message if found.final else spec.gave_up(found.message))
    return Step(registry, notices=[failed(ref, failure)])


def _write(spec: Spec, registry: Registry) -> Change:
    ref, live, unread = registry.catalog.ref, registry.source, registry.namespace.failure
    if spec.removing and not unread:
        if live is None:
            return Change(UNCHANGED, ref)
        return refuse_removal(ref, live, spec.on_conflict) or remove_manifest(ref, live, spec.on_conflict)
    # Before the write, `registry.problem` says that the cluster lacks the API.
    if problem := unread or registry.problem or registry.catalog.problem:
        return failed(ref, problem)
    return decide(partial(_ensure, registry.catalog, spec.on_conflict), live)


def _ensure(catalog: Catalog, on_conflict: str, live: Obj | None) -> Change:
    ref = catalog.ref
    wanted = Wanted({"spec": catalog.spec}, *manifest_metadata(ref, catalog.labels, catalog.annotations))
    return refuse_unmanaged(ref, live, on_conflict) or ensure(ref, live, wanted, on_conflict)


def _judge(at: Context, registry: Registry) -> Registry:
    spec, catalog, unread = at.spec, registry.catalog, registry.namespace.failure
    live = None if unread else registry.source
    problem = next((Failure(one.reason, one.message) for one in registry.outcomes if is_obstacle(one)), None)
    if spec.removing:
        finalizers = ", ".join(live["metadata"].get("finalizers", ())) if live else ""
        held = Diagnosis(Reason.REGISTRY_SERVER_ERROR, f"It is still held by the finalizers {finalizers}.")
        found = held if live and is_terminating(live) else None
    elif spec.check_mode and registry.written:
        found = Diagnosis(Reason.STARTING, "catalogd has not seen this version.")
    else:
        problem = problem or catalog.problem
        found = _diagnose(catalog, live, patient=spec.waits and at.waited < RETRYING_SECONDS)
    if unread:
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
    return registry.advance(entry=entry, problem=problem, health=health)


def _diagnose(catalog: Catalog, live: Obj | None, *, patient: bool) -> Diagnosis | None:
    """After a failed update Serving stays True at the old generation, so only the current one counts."""
    if live is None or is_terminating(live):
        return Diagnosis(Reason.OBJECT_MISSING, f"{catalog.ref} is missing or being deleted.", final=True)
    if not catalog.problem and not alike(catalog.spec, live["spec"]):
        return Diagnosis(Reason.DRIFTED, f"{catalog.ref} differs in its spec.", final=True)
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
