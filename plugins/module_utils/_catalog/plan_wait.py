"""The steps that wait, for all catalogs together, until the wanted version and no other serves."""

from __future__ import annotations

from collections.abc import Iterator

from .._engine.pods import Diagnosis, is_ready, seconds_since
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, DEPLOYMENT, POD, Ref, Resource
from . import metadata
from .changes import annotate, removal
from .comparing import alike
from .health import assess, back_off_cause, explained
from .model import ADDRESS, CATALOG_SOURCE, OLM, REPLICA_SET, SERVICE, STANDALONE
from .plan_versions import awaits_old_readers, awaits_pin
from .snapshot import Health, Registry
from .step import Context, Step, inspect, look_again

# Until a failure is this old, Kubernetes soon tries again by itself.
RETRY_SECONDS = 60


def cut_back_off(at: Context) -> Iterator[Step]:
    """Makes Kubernetes try again now, so that a run after a fix does not fail with the old cause."""
    for registry in at.active if at.spec.waits else ():
        deployment = registry.deployment
        if not (registry.runs_here and deployment and back_off_cause(registry)):
            continue
        pod = registry.rollout.pod
        age = (
            seconds_since(pod["metadata"]["creationTimestamp"], at.now)
            if pod
            else registry.rollout.rejected_for(at.now)
        )
        if age < RETRY_SECONDS:
            continue
        if pod:
            retry = removal(Ref.of(POD, pod), pod, lambda live: not is_ready(live), bookkeeping=True)
        else:
            # The annotation is copied to the ReplicaSet, whose controller answers any change at once.
            retry = annotate(registry.catalog.deployment, deployment, {metadata.RETRIED_AT: at.timestamp})
        yield Step(registry, [retry], reads=registry.reads(POD))


def await_rollout(at: Context) -> Iterator[Step]:
    return (judge(at, registry) for registry in at.active if not registry.settled)


def judge(at: Context, registry: Registry) -> Step:
    """Waits, unless the wanted version alone serves, its failure is final, or the run may not wait longer."""
    if registry.catalog.source_type == ADDRESS and not registry.inspection:
        return inspect(registry, Health())
    health = assess(registry, at.now)
    version = {"pod": (registry.template or {}).get("spec"), "content": registry.served_content}
    awaited = registry.awaited or version
    if registry.runs_here and not alike(version, awaited):
        words = (
            f"Someone else changed or deleted {registry.catalog.deployment} while it was being waited for."
        )
        return _settle(at, registry, health._replace(diagnosis=Diagnosis(Reason.DRIFTED, words, final=True)))
    unsettled = at.spec.waits and (
        not health.diagnosis.final
        if health.diagnosis
        else health.draining or awaits_old_readers(at, registry)
    )
    if unsettled and not at.timed_out:
        kinds = _kinds_to_watch(registry)
        return look_again(registry.advance(awaited=awaited), health, kinds, "waiting for catalogs")
    if health.pod and health.diagnosis and not registry.inspection:
        return inspect(registry, health)
    health = explained(registry, health)
    if unsettled:
        state = "still answers" if health.draining else "has not been removed"
        found = health.diagnosis or Diagnosis(Reason.STARTING, f"A pod of an earlier version {state}.")
        health = health._replace(diagnosis=found._replace(message=at.spec.gave_up(found.message), final=True))
    return _settle(at, registry, health)


def _settle(at: Context, registry: Registry, health: Health) -> Step:
    """Once the new version serves, its tag is pinned, and the writes held for the old one are due."""
    retire = at.spec.waits and bool(registry.held or awaits_pin(registry)) and not health.diagnosis
    return Step(registry.advance(health=health, settled=True, outdated=retire))


def _kinds_to_watch(registry: Registry) -> list[Resource]:
    if registry.runs_here:
        return [POD, REPLICA_SET, DEPLOYMENT]
    if registry.mode == OLM and registry.catalog.source_type != ADDRESS:
        return [POD, CATALOG_SOURCE, SERVICE, *([CONFIG_MAP] if registry.catalog.config_map else [])]
    return [POD] if registry.mode == STANDALONE else [POD, CATALOG_SOURCE]
