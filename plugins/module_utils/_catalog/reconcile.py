"""The entry points of catalog_registry and catalog_registry_info.

Both hand observe.py and plan.py to the engine's loop. To follow a run, read the lists of steps in plan.py.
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
from .observe import observe_again, observe_cluster_catalogs, observe_sources
from .overlap import guard_plan
from .plan import plan
from .plan_check import cannot_query, healthy_only_if_seen, with_packages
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
    registries = _work_on_catalogs(run, spec)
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
    registries = _work_on_catalogs(run, spec)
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


def _work_on_catalogs(run: Run, spec: Spec) -> Sequence[Registry]:
    """The CatalogSources first, and then the ClusterCatalogs."""
    run.warnings += spec.warnings
    started_at, manifests = time.time(), spec.manifests
    has_sources = manifests.catalogs or manifests.rejected if spec.has_manifests else spec.namespace
    sources = _converge(run, spec, observe_sources(run.reader, spec)) if has_sources else Snapshot({}, [], {})
    # A name means the CatalogSource, if there is one.
    missing = [one for one in sources.registries if spec.name and not (one.source or one.deployment)]
    looks_further = spec.checking and not spec.has_manifests and (missing or not spec.name)
    if manifests.cluster_catalogs or not has_sources or looks_further:
        first = observe_cluster_catalogs(run.reader, spec, started_at)
        if found := _converge(run, spec, first).registries:
            return [*(one for one in sources.registries if one not in missing), *found]
    if not sources.registries:
        run.warnings += [
            f"No catalog was selected. {sources.what_exists(name)}" for name in sources.namespaces
        ]
    return sources.registries


def _converge(run: Run, spec: Spec, first: Snapshot) -> Snapshot:
    def next_snapshot(previous: Snapshot | None, _outcomes: Sequence[Change]) -> Snapshot:
        ask_pod = partial(packages_of_pod, run.client)
        return observe_again(run.reader, spec, previous, ask_pod) if previous else first

    def next_plan(snapshot: Snapshot, now: float) -> StepPlan:
        return guard_plan(run.reader, spec, plan(spec, snapshot, now))

    last, _plan, _outcomes = converge(run, next_snapshot, next_plan, remember)
    run.warnings += last.warnings
    run.failures += last.failures
    return last
