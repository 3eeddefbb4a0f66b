"""Decides what happens at each destination. Pure: the same request and observation give the same changes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Callable, NamedTuple, Optional

from ..engine.admission import Admission, must_resend
from ..engine.change import CREATED, DELETED, FAILED, SKIPPED, UNCHANGED, UPDATED, Change, decide, failed
from ..engine.content import changed_keys
from ..engine.ownership import conflict, owner_of, owning_module, refuse_foreign
from ..engine.parallel import attempt
from ..kube.errors import NAMESPACE_MISSING, NAMESPACE_TERMINATING, Failure
from ..kube.resources import ADMITTED, Obj, Ref, annotations_of, is_terminating, labels_of
from . import marks
from .observe import Observed
from .ownership import adoption_effects, why_not_deletable, why_not_writable
from .payload import Payload, take, wanted_copy, would_empty, would_fight
from .rules import Request, Rule

# Given a copy whose data changes, as it was found, and the changed keys: the mark that says its consumers have yet to roll.
# Empty if there are none.
RestartMark = Callable[[Ref, Optional[Obj], Optional[frozenset[str]]], str]
_EQUAL_DATA = "Its data is equal, so adopt_if_equal would take it over."


@dataclass
class Plan:
    changes: dict[Ref, Change] = field(default_factory=dict)
    # Failures of a rule that has no destination to carry them.
    failures: list[Failure] = field(default_factory=list)
    # Rules that cannot say what they want. Nothing that may be theirs is pruned.
    stalled: set[Rule] = field(default_factory=set)
    planners: dict[Rule, RulePlanner] = field(default_factory=dict, repr=False)


def plan_copies(request: Request, observed: Observed, restart_mark: RestartMark = lambda _ref, _found, _keys: "") -> Plan:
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
        planner = RulePlanner(request, observed, rule, sources, restart_mark).with_source(_source(rule, observed, plan))
        plan.planners[rule] = planner
        if isinstance(planner.payload, Failure) and not planner.mirrors_deletion:
            plan.stalled.add(rule)
            said_already = rule.source and rule.source.cluster in observed.cluster_failures
            if not (refs_of[rule] or said_already or planner.tolerates_missing_source):
                plan.failures.append(Failure(planner.payload.reason, f"{rule.field}: {planner.payload.message}"))
        for ref in refs_of[rule]:
            plan.changes[ref] = planner.plan(ref, observed.objects.get(ref))
    return plan


def _source(rule: Rule, observed: Observed, plan: Plan) -> Obj | Failure | None:
    """The rule's source as it will stand once the rules before it in a chain have run."""
    if rule.reads is None:
        return None
    earlier = plan.changes.get(rule.reads)
    return earlier.current if earlier and earlier.writes else observed.objects[rule.reads]


class RulePlanner(NamedTuple):
    """Decides the copies of one rule, from one version of its source."""

    request: Request
    observed: Observed
    rule: Rule
    sources: dict[str, Ref]  # By uid.
    restart_mark: RestartMark
    source: Obj | Failure | None = None
    payload: Payload | Failure | None = None  # None for `state: absent`.
    admission: Admission | None = None

    def with_source(self, source: Obj | Failure | None) -> RulePlanner:
        if self.rule.reads is None or (self.payload and source == self.source):
            return self
        payload = attempt(partial(take, self.rule, self.rule.reads, source))
        admission = payload.admission(source) if isinstance(payload, Payload) and isinstance(source, dict) else None
        return self._replace(source=source, payload=payload, admission=admission)

    @property
    def tolerates_missing_source(self) -> bool:
        return (
            isinstance(self.payload, Failure) and self.payload.reason == "SourceMissing" and self.rule.on_missing_source != "fail"
        )

    @property
    def mirrors_deletion(self) -> bool:
        return self.tolerates_missing_source and self.rule.on_missing_source == "delete"

    def plan(self, ref: Ref, found: Obj | Failure | None) -> Change:
        namespaces = self.observed.namespaces[ref.cluster]
        if not namespaces.exists(ref.namespace):
            if self.rule.absent or self.mirrors_deletion:
                return Change(UNCHANGED, ref)
            return failed(ref, Failure(*NAMESPACE_MISSING))
        if namespaces.is_terminating(ref.namespace):
            reason, message = NAMESPACE_TERMINATING
            return Change(SKIPPED, ref, reason=reason, message=message)
        if isinstance(found, Failure):
            source_unread = isinstance(self.observed.objects.get(self.rule.reads or ref), Failure)
            return failed(ref, self.payload if source_unread and isinstance(self.payload, Failure) else found)
        change = decide(partial(self.decide, ref), found)
        if change.writes and self.rule.reads in self.observed.targets.rule_for:
            return replace(change, stage=self.observed.targets.depth[self.rule], needs={self.rule.reads})
        return change

    def decide(self, ref: Ref, found: Obj | None) -> Change:
        if found and self.sources.get(found["metadata"]["uid"], ref) != ref:
            return self._at_a_source(ref, found)
        if self.payload is None:
            return self._remove(ref, found)
        if isinstance(self.payload, Failure):
            return self._without_source(ref, found, self.payload)
        return self._claim(ref, found, self.payload)

    def _at_a_source(self, ref: Ref, found: Obj) -> Change:
        """The destination has a source's uid, so two cluster names stand for one cluster."""
        message = f"This is the source {self.sources[found['metadata']['uid']]} itself: both names lead to one cluster."
        action = FAILED if ref.namespace in self.rule.selection.names else SKIPPED
        return Change(action, ref, found, reason="DestinationIsSource", message=message)

    def record_admission(self, outcome: Change) -> Change | None:
        """After a write that a webhook changed, the write that keeps later runs from taking that change for drift."""
        ref, sent, stored = outcome.ref, outcome.after, outcome.current
        if not (outcome.writes and sent and stored and self.admission and isinstance(self.payload, Payload)):
            return None
        if lost := marks.lost_identity(sent, stored):
            advice = "Later runs would not know it as this copy; exempt that key from the webhook."
            return failed(ref, Failure("WebhookConflict", f"It was written, but a webhook changed {lost}. {advice}"), stored)
        wanted = wanted_copy(ref, self.rule, self.payload, self.request.sync_set, stored)
        wanted["metadata"]["annotations"].update(self._kept_marks(ref, stored, ()))
        return self.admission.record(outcome, lambda _stored: wanted)

    def _claim(self, ref: Ref, found: Obj | None, payload: Payload) -> Change:
        obstacle = why_not_writable(ref, found, self.request.sync_set, self.rule, payload) if found else ""
        if found is None or not obstacle:
            return self._copy(ref, found, payload)
        difference = adoption_effects(found, wanted_copy(ref, self.rule, payload, self.request.sync_set, found))
        on_conflict = self.rule.on_conflict
        if on_conflict == "adopt_if_equal":
            on_conflict = "fail" if difference else "adopt"
        detail = f"Its data differs: adopting it would {difference}." if difference else _EQUAL_DATA
        if refusal := refuse_foreign(ref, found, marks.MODULE, on_conflict, detail):
            return refusal
        if on_conflict != "adopt":
            return conflict(ref, found, on_conflict, f"{obstacle}; use another destination, or set on_conflict. {detail}")
        change = self._copy(ref, found, payload)
        message = f"Taken over from {owner}." if (owner := owner_of(found)) else "Taken over."
        message += f" The adoption had to {difference}." if difference else " Its data was equal."
        return replace(change, reason="Adopted", message=message) if change.writes else change

    def _remove(self, ref: Ref, found: Obj | None) -> Change:
        source = self.rule.source
        if found and source and ref._replace(cluster=source.cluster) == source and marks.source_of(ref, found) != source:
            message = "It may be the rule's source under another cluster name. To delete it, drop the source from the rule."
            return conflict(ref, found, self.rule.on_conflict, message)
        # A pattern must never reach objects that nobody has looked at.
        adopts = self.rule.on_conflict == "adopt" and self.rule.selection.is_plain
        if found and (module := owning_module(found)) not in ("", marks.MODULE):
            return conflict(ref, found, self.rule.on_conflict, f"Owned by the module {module}; remove it through that module.")
        if found and not adopts and (obstacle := why_not_deletable(ref, found, self.request.sync_set, self.rule)):
            advice = "Only on_conflict: adopt with plain namespace names deletes such an object."
            return conflict(ref, found, self.rule.on_conflict, f"{obstacle}. {advice}")
        return deletion(ref, found)

    def _without_source(self, ref: Ref, found: Obj | None, failure: Failure) -> Change:
        if not self.tolerates_missing_source:
            return failed(ref, failure, found)
        message = failure.message
        if self.mirrors_deletion:
            obstacle = why_not_deletable(ref, found, self.request.sync_set, self.rule) if found else ""
            if found is None or (not obstacle and marks.source_of(ref, found) == self.rule.source):
                change = deletion(ref, found)
                return replace(change, reason=failure.reason, message=message) if change.writes else change
            message += f" {obstacle or 'Not a copy of that source'}, so it stays."
        return Change(SKIPPED, ref, found, reason=failure.reason, message=message)

    def _copy(self, ref: Ref, found: Obj | None, payload: Payload) -> Change:
        if found and is_terminating(found):
            return failed(ref, Failure("Terminating", f"It is being deleted, and waits for {_finalizers(found)}."), found)
        if contested := would_fight(ref, self.rule, payload, found):
            return failed(ref, contested, found)
        wanted = wanted_copy(ref, self.rule, payload, self.request.sync_set, found)
        expected = self.admission.expected(wanted, found) if self.admission else wanted
        keys = changed_keys(found, expected)
        if keys and (emptied := would_empty(self.rule, payload, found)):
            return failed(ref, emptied, found)
        # What a webhook derives from a changed key may change with it.
        kept = self._kept_marks(ref, found, keys and changed_keys(found, wanted) + keys)
        for copy in (wanted, expected):
            copy["metadata"]["annotations"].update(kept)
        secret = payload.from_secret or marks.is_from_secret(found)
        if found is None:
            return Change(CREATED, ref, after=wanted, secret=secret, whole_answer=True)
        retyped = found.get("type") != expected.get("type")
        same_metadata = (labels_of(found), annotations_of(found)) == (labels_of(expected), annotations_of(expected))
        if same_metadata and not (keys or retyped):
            # `after` is what any later update of this copy must send.
            return Change(UNCHANGED, ref, found, wanted if must_resend(found) else None)
        recreate = retyped or bool(keys and found.get("immutable"))
        if recreate and found["metadata"].get("finalizers"):
            message = f"Only a new object can take this change, and its deletion would wait for {_finalizers(found)}."
            return failed(ref, Failure("RecreateBlocked", message), found)
        if self.admission:
            wanted = self.admission.to_send(wanted, found, data_changes=bool(keys), recreate=recreate)
        return Change(UPDATED, ref, found, wanted, changed_keys=keys, recreate=recreate, secret=secret, whole_answer=True)

    def _kept_marks(self, ref: Ref, found: Obj | None, keys: tuple[str, ...]) -> dict[str, str]:
        """The annotations that follow from the copy's history, and not from the rule."""
        admitted = {key: value for key, value in annotations_of(found).items() if key == ADMITTED}
        return {**admitted, **self._restart_marks(ref, found, keys)}

    def _restart_marks(self, ref: Ref, found: Obj | None, keys: tuple[str, ...]) -> dict[str, str]:
        """The annotations for this write's restarts, together with those that an earlier run left unfinished."""
        if not self.rule.restart_consumers:
            return {}
        pending = marks.restart_keys(found)
        due = None if found is None or pending is None else pending.union(keys)
        if keys and (mark := self.restart_mark(ref, found, due)):
            return marks.restart_annotations(mark, due)
        return {key: value for key, value in annotations_of(found).items() if key in (marks.RESTART_PENDING, marks.RESTART_KEYS)}


def deletion(ref: Ref, found: Obj | None) -> Change:
    if found is None:
        return Change(UNCHANGED, ref)
    if is_terminating(found):
        return Change(SKIPPED, ref, found, reason="Terminating", message=f"Its deletion waits for {_finalizers(found)}.")
    return Change(DELETED, ref, found, secret=marks.is_from_secret(found))


def _finalizers(obj: Obj) -> str:
    return "the finalizer " + ", ".join(obj["metadata"].get("finalizers") or ["of the API server"])
