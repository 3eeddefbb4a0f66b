"""The steps that refuse an image with no package. opm serves one without complaint, so its pod is asked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._engine.change import Change
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj
from .model import IMAGE, PORT
from .pinning import awaits_pin
from .snapshot import Health, Registry
from .step import Context, Step, fail

EMPTY_ADVICE = "In a file-based catalog, check each entry's schema."


def ask_for_packages(registry: Registry, pod: Obj) -> Step:
    """The answer is in the next round's `Inspection`."""
    endpoint = (registry.catalog.namespace, pod["metadata"]["name"], PORT)
    health = Health(None, pod, registry.progress.health.answering, endpoint=endpoint)
    return Step(registry.advance(health=health), inspect=True, repeat=True)


def judge_packages(registry: Registry, answer: list[str] | Failure, changes: Sequence[Change] = ()) -> Step:
    stranding = registry.inspection.stranding if registry.inspection else ()
    registry, catalog = registry.advance(queried=True), registry.catalog
    if isinstance(answer, Failure):
        words = f"{catalog.ref}: Whether {catalog.spec['image']} has any package was not checked."
        return Step(registry, changes, warnings=[f"{words} {answer.message}"])
    if isinstance(stranding, Failure):
        return fail(registry, stranding)._replace(changes=changes)
    if any(answer):
        return Step(registry, changes, warnings=stranding)
    empty = Failure(Reason.EMPTY, f"{catalog.spec['image']} has no package to serve. {EMPTY_ADVICE}")
    return fail(registry, empty)._replace(changes=changes)


def refuse_empty(at: Context) -> Iterator[Step]:
    """For a new image that had no trial, as on a first install. An empty one is never pinned."""
    for registry in at.active if at.spec.waits else ():
        catalog, progress = registry.catalog, registry.progress
        if catalog.source_type != IMAGE or progress.queried or progress.health.diagnosis:
            continue
        is_new = awaits_pin(registry) or progress.written & {catalog.ref, catalog.deployment}
        if is_new and progress.health.pod:
            answer = registry.inspection.packages if registry.inspection else None
            yield (
                ask_for_packages(registry, progress.health.pod)
                if answer is None
                else judge_packages(registry, answer)
            )
