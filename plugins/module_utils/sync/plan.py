"""Decides what happens at each destination. Pure: the same request and observation give the same changes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Callable, NamedTuple

from ..engine.change import CREATED, DELETED, FAILED, SKIPPED, UNCHANGED, UPDATED, Change, decide, failed
from ..engine.content import changed_keys
from ..engine.ownership import conflict, owning_module, refuse_foreign
from ..engine.parallel import attempt
from ..kube.errors import NAMESPACE_MISSING, NAMESPACE_TERMINATING, Failure
from ..kube.resources import Obj, Ref, annotations_of, is_terminating, labels_of
from . import marks
from .observe import Observed
from .payload import Payload, take, wanted_copy
from .rules import Request, Rule

# Given a copy whose data changes and whether it is new, the mark that says its consumers have yet to roll; empty for none.
RestartMark = Callable[[Ref, bool], str]


@dataclass
class Plan:
    changes: dict[Ref, Change] = field(default_factory=dict)
    # Failures of a rule that has no destination to carry them.
    failures: list[Failure] = field(default_factory=list)
    # Rules that cannot say what they want. Nothing that may be theirs is pruned.
    stalled: set[Rule] = field(default_factory=set)


def plan_copies(request: Request, observed: Observed, restart_mark: RestartMark = lambda _ref, _new: "") -> Plan:
    plan = Plan()
    for (rule, cluster), failure in observed.targets.unexpanded.items():
        where = f" in cluster {cluster}" if cluster else ""
        plan.failures.append(Failure(failure.reason, f"{rule.field} cannot select namespaces{where}. {failure.message}"))
        plan.stalled.add(rule)
    if request.remove_set:
        return plan

    refs_of: dict[Rule, list[Ref]] = {rule: [] for rule in request.rules}
    for ref, rule in observed.targets.rule_for.items():
        refs_of[rule].append(ref)
    sources = {
        obj["metadata"]["uid"]: rule.reads
        for rule in request.rules
        if rule.reads and isinstance(obj := observed.objects[rule.reads], dict)
    }
    for rule in sorted(request.rules, key=observed.targets.depth.__getitem__):
        planner = _RulePlanner(request, observed, rule, _payload(rule, observed, plan), sources, restart_mark)
        if isinstance(planner.payload, Failure) and not planner.mirrors_deletion:
            plan.stalled.add(rule)
            said_already = rule.source and rule.source.cluster in observed.cluster_failures
            if not (refs_of[rule] or said_already or planner.tolerates_missing_source):
                plan.failures.append(Failure(planner.payload.reason, f"{rule.field}: {planner.payload.message}"))
        for ref in refs_of[rule]:
            plan.changes[ref] = planner.plan(ref)
    return plan


def _payload(rule: Rule, observed: Observed, plan: Plan) -> Payload | Failure | None:
    """What the rule copies, from its source as it will stand once the rules before it in a chain have run."""
    ref = rule.reads
    if ref is None:
        return None
    earlier = plan.changes.get(ref)
    source = earlier.current if earlier and earlier.writes else observed.objects[ref]
    return attempt(partial(take, rule, ref, source))


class _RulePlanner(NamedTuple):
    request: Request
    observed: Observed
    rule: Rule
    payload: Payload | Failure | None  # None for `state: absent`.
    sources: dict[str, Ref]  # By uid.
    restart_mark: RestartMark

    @property
    def tolerates_missing_source(self) -> bool:
        return (
            isinstance(self.payload, Failure) and self.payload.reason == "SourceMissing" and self.rule.on_missing_source != "fail"
        )

    @property
    def mirrors_deletion(self) -> bool:
        return self.tolerates_missing_source and self.rule.on_missing_source == "delete"

    def plan(self, ref: Ref) -> Change:
        namespaces = self.observed.namespaces[ref.cluster]
        if not namespaces.exists(ref.namespace):
            if self.rule.absent or self.mirrors_deletion:
                return Change(UNCHANGED, ref)
            return failed(ref, Failure(*NAMESPACE_MISSING))
        if namespaces.is_terminating(ref.namespace):
            reason, message = NAMESPACE_TERMINATING
            return Change(SKIPPED, ref, reason=reason, message=message)
        found = self.observed.objects[ref]
        if isinstance(found, Failure):
            source_unread = isinstance(self.observed.objects.get(self.rule.reads or ref), Failure)
            return failed(ref, self.payload if source_unread and isinstance(self.payload, Failure) else found)
        change = decide(partial(self._decide, ref), found)
        if change.writes and self.rule.reads in self.observed.targets.rule_for:
            return replace(change, stage=self.observed.targets.depth[self.rule], needs={self.rule.reads})
        return change

    def _decide(self, ref: Ref, found: Obj | None) -> Change:
        if found and self.sources.get(found["metadata"]["uid"], ref) != ref:
            return self._at_a_source(ref, found)
        if self.payload is None:
            return self._remove(ref, found)
        if isinstance(self.payload, Failure):
            return self._without_source(ref, found, self.payload)
        return self._refusal(ref, found, self.rule.on_conflict) or self._copy(ref, found, self.payload)

    def _at_a_source(self, ref: Ref, found: Obj) -> Change:
        """The destination has a source's uid, so two cluster names stand for one cluster."""
        message = f"This is the source {self.sources[found['metadata']['uid']]} itself: both names lead to one cluster."
        action = FAILED if ref.namespace in self.rule.selection.names else SKIPPED
        return Change(action, ref, found, reason="DestinationIsSource", message=message)

    def _refusal(self, ref: Ref, found: Obj | None, on_conflict: str) -> Change | None:
        if found is None or owning_module(found) != marks.MODULE:
            return refuse_foreign(ref, found, marks.MODULE, on_conflict)
        if on_conflict == "adopt":
            return None
        if marks.is_clone(ref, found):
            return conflict(ref, found, on_conflict, "Cloned from a copy by someone else; remove it, or set on_conflict.")
        if (owner := marks.sync_set_of(found)) not in ("", self.request.sync_set):
            return conflict(ref, found, on_conflict, f"Belongs to the sync set {owner}; use that set, or set on_conflict.")
        return None

    def _remove(self, ref: Ref, found: Obj | None) -> Change:
        source = self.rule.source
        if found and source and ref._replace(cluster=source.cluster) == source and marks.source_of(ref, found) != source:
            message = "It may be the rule's source under another cluster name. To delete it, drop the source from the rule."
            return conflict(ref, found, self.rule.on_conflict, message)
        # A pattern must never reach objects that nobody has looked at.
        by_pattern = self.rule.on_conflict == "adopt" and not self.rule.selection.is_plain
        refusal = self._refusal(ref, found, "fail" if by_pattern else self.rule.on_conflict)
        if refusal and by_pattern:
            return replace(
                refusal, message="Not ours. With on_conflict: adopt, only plain namespace names delete such an object."
            )
        return refusal or deletion(ref, found)

    def _without_source(self, ref: Ref, found: Obj | None, failure: Failure) -> Change:
        if not self.tolerates_missing_source:
            return failed(ref, failure, found)
        if self.mirrors_deletion:
            ours = not self._refusal(ref, found, "fail") and marks.source_of(ref, found) == self.rule.source
            if found is None or ours:
                change = deletion(ref, found)
                return replace(change, reason=failure.reason, message=failure.message) if change.writes else change
        return Change(SKIPPED, ref, found, reason=failure.reason, message=failure.message)

    def _copy(self, ref: Ref, found: Obj | None, payload: Payload) -> Change:
        if found and is_terminating(found):
            return failed(ref, Failure("Terminating", f"It is being deleted, and waits for {_finalizers(found)}."), found)
        wanted = wanted_copy(ref, self.rule, payload, self.request.sync_set, found)
        keys = changed_keys(found, wanted)
        if self.rule.restart_consumers:
            pending = annotations_of(found).get(marks.RESTART_PENDING)
            if mark := (self.restart_mark(ref, found is None) if keys else "") or pending:
                wanted["metadata"]["annotations"][marks.RESTART_PENDING] = mark
        secret = payload.from_secret or marks.is_from_secret(found)
        if found is None:
            return Change(CREATED, ref, after=wanted, secret=secret)
        retyped = found.get("type") != wanted.get("type")
        if not (keys or retyped) and (labels_of(found), annotations_of(found)) == (labels_of(wanted), annotations_of(wanted)):
            return Change(UNCHANGED, ref, found)
        recreate = retyped or bool(keys and found.get("immutable"))
        if recreate and found["metadata"].get("finalizers"):
            message = f"Only a new object can take this change, and its deletion would wait for {_finalizers(found)}."
            return failed(ref, Failure("RecreateBlocked", message), found)
        return Change(UPDATED, ref, found, wanted, changed_keys=keys, recreate=recreate, secret=secret)


def deletion(ref: Ref, found: Obj | None) -> Change:
    if found is None:
        return Change(UNCHANGED, ref)
    if is_terminating(found):
        return Change(SKIPPED, ref, found, reason="Terminating", message=f"Its deletion waits for {_finalizers(found)}.")
    return Change(DELETED, ref, found, secret=marks.is_from_secret(found))


def _finalizers(obj: Obj) -> str:
    return "the finalizer " + ", ".join(obj["metadata"].get("finalizers") or ["of the API server"])
