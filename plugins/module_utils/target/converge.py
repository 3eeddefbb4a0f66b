"""Bring the ConfigMaps to their wanted data: the ungated ones, then the gate, then the gated ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from functools import cached_property, partial

from ..engine.change import CREATED, FAILED, SKIPPED, Change, decide, failed
from ..engine.entry import Run
from ..engine.ownership import conflict
from ..kube.errors import Failure
from ..kube.resources import Obj, Ref
from .gate import Gate
from .observe import etcd_operator_runs
from .openshift import OPERATOR, OPERATORS_CONFIG_MAPS
from .plan import has_owners, is_ours, plan, plan_release, through_gate

_OPERATOR_RUNS = "cluster-etcd-operator runs here and would rewrite it, restarting etcd each time; edit Etcd cluster."
_OPERATOR_UNKNOWN = f"Not adopted, because cluster-etcd-operator may run here: {OPERATOR} cannot be read."


class Convergence:
    """`wanted` holds each ConfigMap's data, or None to delete it. `gated` is empty when the gate is off.

    `obstacle` is what a real run would hear on creating one, where check mode has to predict that.
    """

    def __init__(
        self, run: Run, wanted: Mapping[Ref, dict[str, str] | None], gated: Set[Ref], gate: Gate, obstacle: Failure | None
    ) -> None:
        self._obstacle = obstacle
        self._run = run
        self._wanted = wanted
        self._gated = gated
        self._gate = gate
        self._on_conflict = run.options["on_conflict"]

    def carry_out(self, observed: Mapping[Ref, Obj | Failure | None]) -> None:
        self._run.apply([self._first_decision(ref, found) for ref, found in observed.items() if ref not in self._gated])
        outcomes = self._run.apply([self._first_decision(ref, found) for ref, found in observed.items() if ref in self._gated])
        self._release(outcomes)

    def _first_decision(self, ref: Ref, observed: Obj | Failure | None) -> Change:
        return failed(ref, observed) if isinstance(observed, Failure) else decide(partial(self._plan, ref), observed)

    def _plan(self, ref: Ref, observed: Obj | None) -> Change:
        """Also runs after a conflict, so that no second attempt gets round a guard."""
        change = plan(ref, self._wanted[ref], self._on_conflict, observed)
        if change.writes and ref in OPERATORS_CONFIG_MAPS:
            change = self._leave_to_operator(change)
        if change.writes and ref in self._gated:
            change = through_gate(change, self._gate.verdict())
        if change.action == CREATED and (obstacle := self._obstacle):
            action = SKIPPED if obstacle.reason == "NamespaceTerminating" else FAILED
            return change.instead(action, obstacle.reason, obstacle.message)
        return change

    def _leave_to_operator(self, change: Change) -> Change:
        if self._operator_runs:
            return conflict(change.ref, change.before, self._on_conflict, _OPERATOR_RUNS)
        if self._operator_runs is None and change.before and not is_ours(change.before):
            return conflict(change.ref, change.before, self._on_conflict, _OPERATOR_UNKNOWN)
        return change

    def _release(self, outcomes: Sequence[Change]) -> None:
        """The Ansible Operator's proxy adds an owner to all that we create, so this comes after the writes."""
        owned = [outcome for outcome in outcomes if outcome.current and has_owners(outcome.current)]
        self._run.apply([decide(partial(plan_release, outcome.ref, outcome.writes), outcome.current) for outcome in owned])

    @cached_property
    def _operator_runs(self) -> bool | None:
        return etcd_operator_runs(self._run.client)
