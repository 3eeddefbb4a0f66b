"""Decides what happens at each destination. Pure: the same spec and snapshot give the same changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from .._engine.admission import Admission, must_resend
from .._engine.change import (
    CREATED,
    DATA_FIELDS,
    DELETED,
    FAILED,
    SKIPPED,
    UNCHANGED,
    UPDATED,
    Change,
    changed_keys,
    failed,
)
from .._engine.ownership import conflict, owner_of, owning_module, refuse_foreign
from .._engine.parallel import attempt
from .._engine.read import Found
from .._kube.errors import NAMESPACE_MISSING, NAMESPACE_TERMINATING, Failure
from .._kube.reasons import Reason
from .._kube.resources import ADMITTED, SECRET, Obj, Ref, annotations_of, is_terminating, labels_of
from . import metadata
from .ownership import adoption_effects, owner_annotations, why_not_deletable, why_not_writable
from .payload import Payload, build_payload, injection_conflict, wanted_copy, would_empty, would_spoil
from .plan_restarts import restart_token
from .snapshot import Snapshot
from .spec import Rule, Spec

_EQUAL_DATA = "Its data is equal, so adopt_if_equal would take it over."


@dataclass
class CopyPlan:
    changes: dict[Ref, Change] = field(default_factory=dict)
    planners: dict[Rule, RulePlanner] = field(default_factory=dict, repr=False)
    # Rules that cannot say what they want. No copy that may be theirs is pruned.
    blocked: set[Rule] = field(default_factory=set)

    @property
    def deferred(self) -> dict[Ref, Change]:
        """The copies whose new data waits for its turn in a rollout."""
        return {ref: one for ref, one in self.changes.items() if one.reason == Reason.ROLLOUT_WAITING}

    @property
    def next_run_at(self) -> float | None:
        """When a bundle loses a certificate that expires."""
        payloads = (one.payload for one in self.planners.values() if isinstance(one.payload, Payload))
        return min((payload.changes_at for payload in payloads if payload.changes_at), default=None)


def plan_copies(
    spec: Spec, snapshot: Snapshot, nonce: str = "", released: Set[Ref] | None = None
) -> CopyPlan:
    """`nonce` makes this run's restart tokens unlike any other's. Without one, no restart is planned.

    With `released`, a rollout defers the new data of all other copies.
    """
    destinations = snapshot.destinations
    plan = CopyPlan(blocked={rule for rule, _cluster in destinations.unexpanded})
    if spec.remove_set:
        return plan
    refs_of = destinations.by_rule()
    sources = {
        obj["metadata"]["uid"]: source
        for rule in spec.rules
        for source in rule.reads
        if isinstance(obj := snapshot.objects.get(source), dict)
    }
    for rule in sorted(destinations.rules, key=destinations.depth.__getitem__):
        found = {source: _source(source, snapshot, plan) for source in rule.reads}
        planner = RulePlanner(spec, snapshot, rule, sources, nonce, released).with_sources(found)
        plan.planners[rule] = planner
        if isinstance(planner.payload, Failure) and not planner.mirrors_deletion:
            plan.blocked.add(rule)
        for ref in refs_of.get(rule, ()):
            plan.changes[ref] = planner.plan(ref, snapshot.objects.get(ref))
    return plan


def merge_plans(parts: Sequence[CopyPlan]) -> CopyPlan:
    return CopyPlan(
        {ref: change for part in parts for ref, change in part.changes.items()},
        {rule: planner for part in parts for rule, planner in part.planners.items()},
        {rule for part in parts for rule in part.blocked},
    )


def _source(ref: Ref, snapshot: Snapshot, plan: CopyPlan) -> Found:
    """A source as it will stand once the rules before it in a chain have run."""
    earlier = plan.changes.get(ref)
    return earlier.current if earlier and earlier.writes else snapshot.objects[ref]


class RulePlanner(NamedTuple):
    """Decides the copies of one rule, from one version of its sources."""

    spec: Spec
    snapshot: Snapshot
    rule: Rule
    sources: dict[str, Ref]  # By uid.
    nonce: str
    released: Set[Ref] | None
    found: Mapping[Ref, Found] | None = None  # The rule's own sources.
    payload: Payload | Failure | None = None  # None for `state: absent`.
    # The copy that this run deleted in order to create it again, where another run then created it first.
    replaced: Obj | None = None

    def with_sources(self, newer: Mapping[Ref, Found]) -> RulePlanner:
        known = {**(self.found or {}), **{ref: newer[ref] for ref in self.rule.reads if ref in newer}}
        if self.rule.absent or known == self.found:
            return self
        payload = attempt(build_payload, self.rule, known, self.snapshot.now)
        return self._replace(found=known, payload=payload)

    @property
    def admission(self) -> Admission | None:
        return self.payload.admission if isinstance(self.payload, Payload) else None

    @property
    def tolerates_missing_source(self) -> bool:
        return (
            isinstance(self.payload, Failure)
            and self.payload.reason == Reason.SOURCE_MISSING
            and self.rule.on_missing_source != "fail"
        )

    @property
    def mirrors_deletion(self) -> bool:
        only_source = len(self.rule.sources) == 1
        return self.tolerates_missing_source and self.rule.on_missing_source == "delete" and only_source

    def plan(self, ref: Ref, found: Found) -> Change:
        namespaces = self.snapshot.namespaces[ref.cluster]
        if not namespaces.exists(ref.namespace):
            if self.rule.absent or self.mirrors_deletion:
                return Change(UNCHANGED, ref)
            return failed(ref, Failure(*NAMESPACE_MISSING))
        if namespaces.is_terminating(ref.namespace):
            reason, message = NAMESPACE_TERMINATING
            return Change(SKIPPED, ref, reason=reason, message=message)
        if isinstance(found, Failure):
            source_unread = any(
                isinstance(self.snapshot.objects.get(one), Failure) for one in self.rule.reads
            )
            return failed(ref, self.payload if source_unread and isinstance(self.payload, Failure) else found)
        change = self.decide(ref, found)
        if change.writes and (links := self.snapshot.destinations.rule_for.keys() & self.rule.reads):
            return replace(change, stage=self.snapshot.destinations.depth[self.rule], needs=links)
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
        source = self.sources[found["metadata"]["uid"]]
        message = f"This is the source {source} itself: both names lead to one cluster."
        action = FAILED if ref.namespace in self.rule.selection.names else SKIPPED
        return Change(action, ref, found, reason=Reason.DESTINATION_IS_SOURCE, message=message)

    def record_admission(self, outcome: Change) -> Change | None:
        """After a write that a webhook changed, the write that records the change as no drift."""
        ref, sent, stored = outcome.ref, outcome.after, outcome.current
        if not (outcome.writes and sent and stored and self.admission and isinstance(self.payload, Payload)):
            return None
        if _is_stored_as_sent(sent, stored):
            return None
        if lost := metadata.lost_identity(sent, stored):
            advice = "Later runs would not know it as this copy; exempt that key from the webhook."
            return failed(
                ref,
                Failure(Reason.WEBHOOK_CONFLICT, f"It was written, but a webhook changed {lost}. {advice}"),
                stored,
            )
        if self._digest_would_tell(sent, stored):
            cause = "It was written, but a webhook changed an inline value, so each run would write it again."
            advice = "Exempt it from the webhook, or keep the value in a source Secret."
            return failed(ref, Failure(Reason.WEBHOOK_CONFLICT, f"{cause} {advice}"), stored)
        return self.admission.record(outcome, partial(self._wanted_again, ref, self.payload))

    def _digest_would_tell(self, sent: Obj, stored: Obj) -> bool:
        """An inline value has no uid to key its digest, so a reader of the copy could test guesses."""
        secret = any(source.inline and source.resource == SECRET for source in self.rule.sources)
        sent_keys = (key for part in DATA_FIELDS for key in sent.get(part) or ())
        return secret and not set(changed_keys(sent, stored)).isdisjoint(sent_keys)

    def _wanted_again(self, ref: Ref, payload: Payload, stored: Obj) -> Obj:
        wanted = wanted_copy(ref, self.rule, payload, self.spec.sync_set, stored)
        wanted["metadata"]["annotations"].update(self._kept_annotations(ref, stored, ()))
        return wanted

    def _claim(self, ref: Ref, found: Obj | None, payload: Payload) -> Change:
        obstacle = why_not_writable(ref, found, self.spec, self.rule, payload) if found else ""
        if found is None or not obstacle:
            return self._copy(ref, found, payload)
        difference = adoption_effects(found, wanted_copy(ref, self.rule, payload, self.spec.sync_set, found))
        on_conflict = self.rule.on_conflict
        if on_conflict == "adopt_if_equal":
            on_conflict = "fail" if difference else "adopt"
        detail = f"Its data differs: adopting it would {difference}." if difference else _EQUAL_DATA
        if refusal := refuse_foreign(ref, found, metadata.MODULE, on_conflict, detail):
            return refusal
        if on_conflict != "adopt":
            return conflict(
                ref, found, on_conflict, f"{obstacle}; use another destination, or set on_conflict. {detail}"
            )
        change = self._copy(ref, found, payload)
        message = f"Taken over from {owner}." if (owner := owner_of(found)) else "Taken over."
        message += f" The adoption had to {difference}." if difference else " Its data was equal."
        return replace(change, reason=Reason.ADOPTED, message=message) if change.writes else change

    def _remove(self, ref: Ref, found: Obj | None) -> Change:
        alike = {source for source in self.rule.objects if ref._replace(cluster=source.cluster) == source}
        if found and alike.difference(metadata.sources_of(ref, found)):
            message = (
                "It may be the rule's source under another cluster name."
                " To delete it, drop the source from the rule."
            )
            return conflict(ref, found, self.rule.on_conflict, message)
        # A pattern must never reach objects that nobody has looked at.
        adopts = self.rule.on_conflict == "adopt" and self.rule.selection.is_plain
        if found and (module := owning_module(found)) not in ("", metadata.MODULE):
            return conflict(
                ref,
                found,
                self.rule.on_conflict,
                f"Owned by the module {module}; remove it through that module.",
            )
        if found and not adopts and (obstacle := why_not_deletable(ref, found, self.spec, self.rule)):
            advice = "Only on_conflict: adopt with plain namespace names deletes such an object."
            return conflict(ref, found, self.rule.on_conflict, f"{obstacle}. {advice}")
        return deletion(ref, found)

    def _without_source(self, ref: Ref, found: Obj | None, failure: Failure) -> Change:
        if not self.tolerates_missing_source:
            return failed(ref, failure, found)
        message = failure.message
        if self.mirrors_deletion:
            obstacle = why_not_deletable(ref, found, self.spec, self.rule) if found else ""
            if found is None or (not obstacle and metadata.sources_of(ref, found) == self.rule.origins):
                change = deletion(ref, found)
                return replace(change, reason=failure.reason, message=message) if change.writes else change
            message += f" {obstacle or 'Not a copy of that source'}, so it stays."
        return Change(SKIPPED, ref, found, reason=failure.reason, message=message)

    def _copy(self, ref: Ref, found: Obj | None, payload: Payload) -> Change:
        if found and is_terminating(found):
            return failed(
                ref,
                Failure(Reason.TERMINATING, f"It is being deleted, and waits for {_finalizers(found)}."),
                found,
            )
        if contested := injection_conflict(ref, self.rule, payload, found):
            return failed(ref, contested, found)
        wanted = wanted_copy(ref, self.rule, payload, self.spec.sync_set, found)
        if found and self.replaced:
            wanted = _inheriting(
                wanted, wanted_copy(ref, self.rule, payload, self.spec.sync_set, self.replaced)
            )
        expected = self.admission.expected(wanted, found) if self.admission else wanted
        keys = changed_keys(found, expected)
        if keys and (emptied := would_empty(self.rule, payload, found)):
            return failed(ref, emptied, found)
        if keys and (spoilt := would_spoil(self.rule, payload, found, keys, self.snapshot.now)):
            return failed(ref, spoilt, found)
        if (keys or found is None) and self._is_deferred(ref, found):
            return Change(
                SKIPPED, ref, found, reason=Reason.ROLLOUT_WAITING, changed_keys=keys, bookkeeping=True
            )
        # What a webhook derives from a changed key may change with it.
        kept = self._kept_annotations(ref, found, keys and changed_keys(found, wanted) + keys)
        for copy in (wanted, expected):
            copy["metadata"]["annotations"].update(kept)
        secret = payload.from_secret or metadata.is_from_secret(found)
        if found is None:
            return Change(CREATED, ref, after=wanted, secret=secret, whole_answer=True)
        retyped = found.get("type") != expected.get("type")
        finalizers = found["metadata"].get("finalizers")
        # A webhook may change the data on any update, which the server refuses for an immutable object.
        frozen = bool(found.get("immutable") and (keys or (ADMITTED in kept and not finalizers)))
        recreate = retyped or frozen
        if self.admission:
            wanted = self.admission.to_send(wanted, found, data_changes=bool(keys), recreate=recreate)
        if not (keys or retyped) and _apart_from_data(found) == _apart_from_data(expected):
            # `after` and `recreate` say how the restart annotations must be taken off this copy.
            return Change(
                UNCHANGED, ref, found, wanted if recreate or must_resend(found) else None, recreate=recreate
            )
        if recreate and finalizers:
            cause = f"its deletion would wait for {_finalizers(found)}"
            return failed(
                ref,
                Failure(Reason.RECREATE_BLOCKED, f"Only a new object can take this change, and {cause}."),
                found,
            )
        return Change(
            UPDATED,
            ref,
            found,
            wanted,
            changed_keys=keys,
            recreate=recreate,
            secret=secret,
            whole_answer=True,
        )

    def _is_deferred(self, ref: Ref, found: Obj | None) -> bool:
        """Asked again after a conflict, so no path writes a later wave's copy before its turn."""
        if self.released is None or not (self.spec.rollout and self.rule.restart_consumers):
            return False
        if found is None:  # The rules further along a chain would take a missing link for a deleted source.
            return ref not in self.released and ref not in self.snapshot.destinations.links
        seen = self.snapshot.objects.get(ref)
        return ref not in self.released or bool(changed_keys(found, seen if isinstance(seen, dict) else None))

    def _kept_annotations(self, ref: Ref, found: Obj | None, keys: tuple[str, ...]) -> dict[str, str]:
        """The annotations that follow from the copy's history, and not from the rule."""
        admitted = {key: value for key, value in annotations_of(found).items() if key == ADMITTED}
        owner = owner_annotations(ref, found, self.spec, self.rule, writes=bool(keys) or found is None)
        return {**admitted, **owner, **self._restart_annotations(ref, found, keys)}

    def _restart_annotations(self, ref: Ref, found: Obj | None, keys: tuple[str, ...]) -> dict[str, str]:
        """The annotations for this write's restarts, and for those that an earlier run left unfinished."""
        if not self.rule.restart_consumers:
            return {}
        # Without a nonce the plan only compares, and may not have been given `rollout`.
        governed = self.spec.rollout or not self.nonce
        in_rollout = {metadata.IN_ROLLOUT: "true"} if governed else {}
        pending = metadata.restart_keys(found)
        due = None if found is None or pending is None else pending.union(keys)
        if keys and self.nonce and (token := restart_token(self.snapshot, self.nonce, ref, found, due)):
            return {**metadata.restart_annotations(token, due), **in_rollout}
        return {
            key: value
            for key, value in annotations_of(found).items()
            if key in (metadata.RESTART_PENDING, metadata.RESTART_KEYS, *in_rollout)
        }


def _inheriting(wanted: Obj, old: Obj) -> Obj:
    """`wanted`, with what others had put on the `old` copy: labels, annotations, owners and immutability."""
    ours, theirs = wanted["metadata"], old["metadata"]
    inherited = {part: {**theirs[part], **ours[part]} for part in ("labels", "annotations")}
    if owners := ours.get("ownerReferences") or theirs.get("ownerReferences"):
        inherited["ownerReferences"] = owners
    return {
        **wanted,
        "metadata": {**ours, **inherited},
        **({"immutable": True} if old.get("immutable") else {}),
    }


def _is_stored_as_sent(sent: Obj, stored: Obj) -> bool:
    same_body = all(sent.get(part) == stored.get(part) for part in (*DATA_FIELDS, "type"))
    return same_body and _apart_from_data(sent) == _apart_from_data(stored)


def _apart_from_data(obj: Obj) -> tuple[object, ...]:
    owners = obj["metadata"].get("ownerReferences")
    return labels_of(obj), annotations_of(obj), owners, bool(obj.get("immutable"))


def deletion(ref: Ref, found: Obj | None) -> Change:
    if found is None:
        return Change(UNCHANGED, ref)
    if is_terminating(found):
        return Change(
            SKIPPED,
            ref,
            found,
            reason=Reason.TERMINATING,
            message=f"Its deletion waits for {_finalizers(found)}.",
        )
    return Change(DELETED, ref, found, secret=metadata.is_from_secret(found))


def _finalizers(obj: Obj) -> str:
    return "the finalizer " + ", ".join(obj["metadata"].get("finalizers") or ["of the API server"])
