"""The entry points of catalog_registry and catalog_registry_info.

Both run the engine's loop over `observe` and `plan`. To follow a run, read the lists of steps in plan.py.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .._engine.change import Change
from .._engine.loop import converge
from .._engine.parallel import parallel
from .._engine.run import Run
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj
from .observe import observe
from .overlap import guard_plan
from .plan import plan
from .plan_check import cannot_query, healthy_only_if_seen, with_packages
from .query import query_packages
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
        answers = parallel(partial(query_packages, run.client), registries, spec.concurrency)
        run.failures += [answer for answer in answers if isinstance(answer, Failure) and cannot_query(answer)]
        registries = list(map(with_packages, registries, answers))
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
    run.warnings += spec.warnings
    reader = run.reader

    def next_snapshot(previous: Snapshot | None, _outcomes: Sequence[Change]) -> Snapshot:
        return observe(reader, spec, previous)

    def next_plan(snapshot: Snapshot, now: float) -> StepPlan:
        return guard_plan(reader, spec, plan(spec, snapshot, now))

    snapshot, _plan, _outcomes = converge(run, next_snapshot, next_plan, remember)
    run.warnings += snapshot.warnings
    run.failures += snapshot.failures
    if not snapshot.registries:
        run.warnings += [
            f"No catalog was selected. {snapshot.what_exists(name)}" for name in snapshot.namespaces
        ]
    return snapshot.registries
