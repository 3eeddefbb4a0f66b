"""Bring the ConfigMaps to their wanted data: the ungated ones, then each restart group behind the gate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from ..engine.change import CREATED, FAILED, SKIPPED, Change, decide, failed
from ..engine.content import changed_keys
from ..engine.entry import Run
from ..engine.operator import ETCD_OPERATOR, etcd_operator_runs
from ..engine.ownership import conflict
from ..kube.errors import Failure
from ..kube.resources import Obj, Ref
from .admission import plan_note, plan_note_of_volatile_keys
from .gate import Gate
from .openshift import OPERATORS_CONFIG_MAPS
from .plan import has_owners, is_ours, plan, plan_release, through_gate, unless_overtaken
from .restarts import Restarts

_OPERATOR_RUNS = "cluster-etcd-operator runs here and would rewrite it, restarting etcd each time; edit Etcd cluster."
_OPERATOR_UNKNOWN = f"Not adopted, because cluster-etcd-operator may run here: {ETCD_OPERATOR} cannot be read."


class Convergence:
    """`wanted` holds each ConfigMap's data, or None to delete it. `gated` has their restart groups; none if the gate is off.

    `obstacle` is what a real run would hear on creating one, where check mode has to predict that.
    """

    def __init__(
        self,
        run: Run,
        wanted: Mapping[Ref, dict[str, str] | None],
        gated: Mapping[Ref, str],
        gate: Gate,
        obstacle: Failure | None,
    ) -> None:
        self._obstacle = obstacle
        self._run = run
        self._wanted = wanted
        self._gated = gated
        self._gate = gate
        self._on_conflict = run.options["on_conflict"]
        self._restarts = Restarts(run, gate, run.options["namespace"])
        self._observed: Mapping[Ref, Obj | Failure | None] = {}
        # A server's refusal may quote a password from these. Whoever asks for a diff has asked to see them.
        self._secret = bool(run.options["env"] or run.options["variables"]) and not run.diff

    def carry_out(self, observed: Mapping[Ref, Obj | Failure | None]) -> None:
        self._observed = observed
        self._write([ref for ref in observed if ref not in self._gated])
        groups: dict[str, list[Ref]] = {}
        settled = []
        for ref, group in self._gated.items():
            found = observed[ref]
            if not isinstance(found, Failure) and self._plan_before_gate(ref, found).writes:
                groups.setdefault(group, []).append(ref)
            else:
                settled.append(ref)
        self._release(self._write(settled))
        for group, refs in groups.items():
            self._release(self._write_group(group, refs))

    def _write_group(self, group: str, refs: Sequence[Ref]) -> list[Change]:
        try:
            self._restarts.begin(group)
        except Failure as failure:
            return self._run.apply([failed(ref, failure) for ref in refs])
        outcomes = self._write(refs)
        self._restarts.end(outcomes)
        return outcomes

    def _write(self, refs: Sequence[Ref]) -> list[Change]:
        outcomes = self._run.apply([self._first_decision(ref, self._observed[ref]) for ref in refs])
        return outcomes if self._run.check_mode else [self._note_admission(outcome) for outcome in outcomes]

    def _note_admission(self, outcome: Change) -> Change:
        ref, data, stored = outcome.ref, self._wanted[outcome.ref], outcome.stored
        if not (outcome.writes and data and stored and changed_keys(stored, {"data": data})):
            return outcome
        (noted,) = self._apply_note(decide(partial(plan_note, ref, data, stored), stored))
        if noted.writes and noted.stored and (volatile := changed_keys(stored, noted.stored)):
            self._run.warnings.append(
                f"A webhook changes {', '.join(volatile)} of {ref} on every write, which hides drift there."
            )
            (noted,) = self._apply_note(plan_note_of_volatile_keys(ref, data, stored, noted.stored))
        return replace(outcome, stored=noted.current)

    def _apply_note(self, change: Change) -> list[Change]:
        return self._run.apply([replace(change, secret=self._secret)])

    def _first_decision(self, ref: Ref, observed: Obj | Failure | None) -> Change:
        return failed(ref, observed) if isinstance(observed, Failure) else decide(partial(self._plan, ref), observed)

    def _plan_before_gate(self, ref: Ref, observed: Obj | None) -> Change:
        change = replace(plan(ref, self._wanted[ref], self._on_conflict, observed), secret=self._secret)
        if change.writes and ref in OPERATORS_CONFIG_MAPS:
            change = self._leave_to_operator(change)
        # These grow old during a run: a gated change waits for its turn, and a computed environment follows the cluster.
        first_read = self._observed[ref]
        if change.writes and (ref in self._gated or self._run.options["compute_env"]) and not isinstance(first_read, Failure):
            change = unless_overtaken(change, first_read)
        return change

    def _plan(self, ref: Ref, observed: Obj | None) -> Change:
        """Also runs after a conflict, so that no second attempt gets round a guard."""
        change = self._plan_before_gate(ref, observed)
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
