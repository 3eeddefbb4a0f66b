"""The steps of catalog_registry_info. They write nothing, and report what a run would write as drift."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .._engine.change import CREATED, DELETED, UNCHANGED, Change
from .._engine.names import first_few
from .._engine.pods import Diagnosis
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP
from . import metadata
from .changes import is_kept
from .comparing import alike
from .health import assess
from .plan_poll import EMPTY_ADVICE
from .plan_registry import plan_registry
from .plan_sources import plan_sources
from .plan_wait import judge
from .rollout import was_edited
from .snapshot import Health, Registry
from .step import Context, Step
from .supporting import supporting_objects

_CANNOT_QUERY = (Reason.FORBIDDEN, Reason.LIBRARY_MISSING, Reason.UNAUTHORIZED, Reason.UNREACHABLE)


def report_unread(at: Context) -> Iterator[Step]:
    for registry in at.registries:
        namespace = registry.namespace
        if namespace.failure:
            yield Step(registry.advance(problem=namespace.failure), failures=[namespace.failure])
        elif registry.runs_here and namespace.forbidden:
            kinds = ", ".join(sorted(resource.plural for resource in namespace.forbidden))
            yield Step(
                warnings=[f"Not checked in {namespace.name}, for lack of the right to list them: {kinds}."]
            )


def judge_pods(at: Context) -> Iterator[Step]:
    """A catalog whose content is refused is judged too, because its pod may show what that content did."""
    for registry in at.registries:
        if not (registry.catalog.problem or registry.namespace.failure or registry.settled):
            yield judge(at, registry)


def report_drift(at: Context) -> Iterator[Step]:
    for registry in at.registries:
        health = registry.health
        if registry.problem:
            if registry.catalog.problem:
                # An earlier version may still serve.
                health = Health(answering=assess(registry, at.now).answering)
            yield Step(registry.advance(problem=_as_symptom(registry, registry.problem), health=health))
        elif drift := _drift(at, registry):
            pod = health.diagnosis
            if pod and pod.reason not in (Reason.STARTING, Reason.OBJECT_MISSING, Reason.DRIFTED):
                drift = _also(drift, pod)
            yield Step(registry.advance(health=health._replace(diagnosis=drift)))


def with_packages(registry: Registry, answer: list[str] | Failure | None) -> Registry:
    """The registry, judged by its answer to `query`."""
    health = registry.health
    registry = replace(registry, packages=answer if isinstance(answer, list) else [])
    if isinstance(answer, Failure) and cannot_query(answer):
        return registry.advance(problem=registry.problem or answer)
    if isinstance(answer, Failure) and not health.diagnosis:
        found = Diagnosis(Reason.NOT_SERVING, answer.message)
    elif isinstance(answer, list) and not any(answer):
        words = f"The registry answers, but serves no package. {EMPTY_ADVICE}"
        found = _also(Diagnosis(Reason.EMPTY, words, final=True), health.diagnosis)
    else:
        return registry
    return registry.advance(health=health._replace(diagnosis=found, answering=False))


def cannot_query(failure: Failure) -> bool:
    """Whether the fault is on our side, and so says nothing about the registry."""
    return failure.reason in _CANNOT_QUERY


def healthy_only_if_seen(registry: Registry) -> Registry:
    """A registry is not called healthy unless every object that it needs could be read."""
    if registry.problem or registry.health.diagnosis or not registry.runs_here:
        return registry
    forbidden = registry.namespace.forbidden
    unread = [ref.resource for ref in supporting_objects(registry.catalog) if ref.resource in forbidden]
    return registry.advance(problem=forbidden[unread[0]]) if unread else registry


def _also(diagnosis: Diagnosis, other: Diagnosis | None) -> Diagnosis:
    more = f" Also {other.reason}: {other.message}" if other else ""
    return diagnosis._replace(message=diagnosis.message + more)


def _as_symptom(registry: Registry, problem: Failure) -> Failure:
    """A check names what is wrong in the cluster, where a run names why it refuses the catalog."""
    namespace, pod = registry.namespace, registry.health.diagnosis
    if namespace.obj is None and not (namespace.failure or registry.catalog.problem):
        return Failure(Reason.OBJECT_MISSING, problem.message)
    if problem.reason == Reason.CONFIG_MAP_ERROR:
        if namespace.get(registry.catalog.content) is None and registry.content is None:
            return Failure(Reason.OBJECT_MISSING, problem.message)
        if pod and pod.reason == Reason.CRASH_LOOPING:
            return Failure(Reason.CRASH_LOOPING, f"{problem.message} {pod.message}")
    return problem


def _drift(at: Context, registry: Registry) -> Diagnosis | None:
    catalog = registry.catalog
    changes = [
        change
        for change in plan_sources(registry) + plan_registry(at, registry).changes
        if _is_drift(registry, change)
    ]
    missing = [change.ref for change in changes if change.action == CREATED]
    is_stale = (
        registry.runs_here
        and registry.content_digest
        and registry.served_content not in ("", registry.content_digest)
    )
    if is_stale and all(ref.resource == CONFIG_MAP and ref != catalog.content for ref in missing):
        content = catalog.content if catalog.config_map else "its files"
        return Diagnosis(
            Reason.STALE_CONTENT, f"The registry does not serve the current content of {content}."
        )
    if missing:
        return Diagnosis(Reason.OBJECT_MISSING, first_few([f"{ref} is missing." for ref in missing], " "))
    if registry.runs_here and was_edited(registry.rollout):
        return Diagnosis(Reason.DRIFTED, "The image of the running pod has been edited.")
    return (
        Diagnosis(Reason.DRIFTED, first_few([_describe(change) for change in changes], " "))
        if changes
        else None
    )


def _is_drift(registry: Registry, change: Change) -> bool:
    """Of a ConfigMap or CatalogSource that someone else applied, only the content counts."""
    if (
        change.action == UNCHANGED
        or change.bookkeeping
        or is_kept(change)
        or change.ref.resource in registry.namespace.forbidden
    ):
        return False
    if (
        change.before
        and change.ref in (registry.catalog.ref, registry.catalog.content)
        and not metadata.is_managed(change.before)
    ):
        if change.ref.resource == CONFIG_MAP:
            return bool(change.changed_keys)
        return change.after is not None and not alike(change.after["spec"], change.before["spec"])
    return True


def _describe(change: Change) -> str:
    if change.action == DELETED:
        return f"{change.ref} is left over."
    if not change.writes:
        return f"{change.ref}: {change.message}"
    return f"{change.ref} differs in {', '.join(change.changed_keys) or 'its metadata'}."
