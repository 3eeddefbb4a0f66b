"""The entry points of catalog_registry and catalog_registry_info.

Both run the engine's loop over `observe` and `plan`. To follow a run, read the lists of steps in plan.py.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial

from .._engine.change import Change
from .._engine.loop import converge
from .._engine.parallel import parallel
from .._engine.run import Run
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj
from .observe import observe, observe_cluster_catalogs
from .overlap import guard_plan
from .plan import plan
from .plan_check import cannot_query, healthy_only_if_seen, with_packages
from .plan_cluster_catalogs import ClusterCatalogPlan, ClusterCatalogs, plan_cluster_catalogs
from .query import packages_of_pod, query_packages
from .results import catalog_entries, conditions
from .snapshot import Registry, Snapshot
from .spec import Spec, info_spec, registry_spec
from .step import StepPlan, remember


def reconcile(run: Run) -> None:
    judged: Sequence[Registry] | None = None  # None unless the run gets as far as a verdict.
    run.result["catalogs"] = []
    run.finishers.append(lambda result: run.result.update(conditions=conditions(judged, result)))
    spec = registry_spec(run.options, run.files, check_mode=run.check_mode)
    registries = _converge(run, spec)
    if spec.removing:
        judged = []
    else:
        judged = registries or None
        run.result["catalogs"] = catalog_entries(registries, spec.manifests.rejected)


def info(run: Run) -> None:
    judged: Sequence[Registry] | None = None
    unhealthy: list[Obj] = []
    run.result.update(healthy=False, catalogs=[])
    run.finishers.append(
        lambda result: run.result.update(conditions=conditions(judged, result, unhealthy=unhealthy))
    )
    spec = info_spec(run.options, run.files)
    registries = _converge(run, spec)
    if spec.query:
        run.progress.start("querying catalogs")
        sources = [one for one in registries if not one.entry]  # A ClusterCatalog has no gRPC server to ask.
        answers = parallel(partial(query_packages, run.client), sources, spec.concurrency)
        run.failures += [answer for answer in answers if isinstance(answer, Failure) and cannot_query(answer)]
        registries = [*map(with_packages, sources, answers), *registries[len(sources) :]]
    registries = list(map(healthy_only_if_seen, registries))
    catalogs = catalog_entries(registries, spec.manifests.rejected)
    judged = registries or None
    unhealthy += [entry for entry in catalogs if not entry["healthy"] and entry["reason"] != Reason.STARTING]
    healthy = sum(entry["healthy"] for entry in catalogs)
    run.result.update(catalogs=catalogs, msg=f"{healthy} of {len(catalogs)} catalogs are healthy.")
    if catalogs:
        run.result["healthy"] = healthy == len(catalogs)
    else:
        # A mistyped selector, or a namespace that has lost its catalogs, must not pass for health.
        run.result["msg"] = "No catalog was selected, so none is healthy."


def _converge(run: Run, spec: Spec) -> Sequence[Registry]:
    """The CatalogSources first, and then the ClusterCatalogs."""
    run.warnings += spec.warnings
    started_at, manifests = time.time(), spec.manifests
    has_sources = manifests.catalogs or manifests.rejected if spec.has_manifests else spec.namespace
    registries, empty = _converge_sources(run, spec) if has_sources else ([], [])
    # A name means the CatalogSource, if there is one.
    missing = [one for one in registries if spec.name and not (one.source or one.deployment)]
    looks_further = spec.checking and not spec.has_manifests and (missing or not spec.name)
    found: Sequence[Registry] = []
    if manifests.cluster_catalogs or not has_sources or looks_further:
        found = _converge_cluster_catalogs(run, spec, started_at)
    if not found:
        run.warnings += empty
    return [*(one for one in registries if not (found and one in missing)), *found]


def _converge_cluster_catalogs(run: Run, spec: Spec, started_at: float) -> Sequence[Registry]:
    def next_plan(snapshot: ClusterCatalogs, now: float) -> ClusterCatalogPlan:
        planned = plan_cluster_catalogs(spec, snapshot, now)
        run.warnings += planned.warnings
        return planned

    snapshot, planned, _outcomes = converge(
        run, partial(observe_cluster_catalogs, run.reader, spec, started_at), next_plan
    )
    if spec.checking and snapshot.catalogs and snapshot.unread:
        run.failures.append(snapshot.unread)
    return planned.judged


def _converge_sources(run: Run, spec: Spec) -> tuple[Sequence[Registry], list[str]]:
    """Also returns the warnings for a task that has selected none."""

    def next_snapshot(previous: Snapshot | None, _outcomes: Sequence[Change]) -> Snapshot:
        return observe(run.reader, spec, previous, partial(packages_of_pod, run.client))

    def next_plan(snapshot: Snapshot, now: float) -> StepPlan:
        return guard_plan(run.reader, spec, plan(spec, snapshot, now))

    snapshot, _plan, _outcomes = converge(run, next_snapshot, next_plan, remember)
    run.warnings += snapshot.warnings
    run.failures += snapshot.failures
    hints = [] if snapshot.registries else [snapshot.what_exists(name) for name in snapshot.namespaces]
    return snapshot.registries, [f"No catalog was selected. {hint}" for hint in hints]
