"""What a planner decides about one object. Applying a change gives another change, which is its outcome."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Callable

from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref

CREATED = "created"
UPDATED = "updated"
DELETED = "deleted"
UNCHANGED = "unchanged"
SKIPPED = "skipped"
FAILED = "failed"
ACTIONS = (CREATED, UPDATED, DELETED, UNCHANGED, SKIPPED, FAILED)
WRITES = (CREATED, UPDATED, DELETED)


@dataclass(frozen=True, eq=False)
class Change:
    action: str
    ref: Ref
    # As observed. Its uid and resourceVersion guard the write.
    before: Obj | None = field(default=None, repr=False)
    after: Obj | None = field(default=None, repr=False)  # The whole object to create or to update to.
    reason: Reason = Reason.NONE
    # Best without the object's name: the report groups like messages and names the objects.
    message: str = ""
    changed_keys: tuple[str, ...] = ()

    # Update with this merge patch; `after` then serves the diff alone.
    patch: Obj | None = field(default=None, repr=False)
    subresource: str = ""
    recreate: bool = False  # Update by deleting and creating, once a dry run has accepted `after`.
    stage: int = 0  # Starts when all lower stages have ended.
    needs: Set[Ref] = frozenset()  # Not written if one of these has failed in an earlier stage.
    secret: bool = False  # Its data stays out of diffs and messages. Always so for a Secret.
    public_diff: bool = False  # With `secret`: messages leave the data out, but the diff shows it.
    diff: tuple[str, str] | None = field(default=None, repr=False)  # Shown in place of the object.
    whole_answer: bool = False  # `stored` has the data of a Secret or ConfigMap too, as admission left it.
    bookkeeping: bool = False  # Reported only if it fails, and never counts as `changed`.
    # The reason to report if the write fails. The request's own reason then becomes the `cause`.
    fails_as: Reason = Reason.NONE
    # Decides again from a fresh read, when someone else wrote the object first.
    replan: Callable[[Obj | None], Change] | None = field(default=None, repr=False)
    # Asked before each attempt to write, in check mode too. It returns the change, or a refusal.
    guard: Callable[[Change], Change] | None = field(default=None, repr=False)

    # Set on outcomes.
    # The server's answer; metadata alone for Secrets and ConfigMaps.
    stored: Obj | None = field(default=None, repr=False)
    touched: bool = False  # It failed, but the cluster may have changed.
    gone: bool = False  # It failed after the old object was deleted.
    cause: Reason = Reason.NONE  # The request's own reason, if `fails_as` has replaced it.

    @property
    def writes(self) -> bool:
        return self.action in WRITES

    @property
    def current(self) -> Obj | None:
        """The object as it stands once this change is made (or, in check mode, would stand)."""
        if self.action == DELETED or self.gone:
            return None
        if not self.writes:
            return self.before
        if self.stored and self.after and self.stored.get("kind") == "PartialObjectMetadata":
            return {**self.after, "metadata": self.stored["metadata"]}
        return self.stored or self.after

    def instead(self, action: str, reason: Reason, message: str) -> Change:
        """This change, not made."""
        cause = Reason.NONE
        if action == FAILED and self.fails_as and reason not in (self.fails_as, Reason.CONFLICT):
            reason, cause = self.fails_as, reason
        return replace(self, action=action, reason=reason, cause=cause, message=message, changed_keys=())


@dataclass(frozen=True)
class Plan:
    """What a planner returns. Times are seconds since the epoch."""

    changes: Sequence[Change] = ()
    # Set while the job is unfinished: when to observe and plan again. `now` means right after the changes.
    again_at: float | None = None
    waiting_for: str = ""  # For the progress line, such as "waiting for 3 catalogs".
    # Set once the job is finished: when another run is due even if nothing changes, as for a catalog's poll.
    next_run_at: float | None = None


def guarded(change: Change) -> Change:
    return change.guard(change) if change.guard and change.writes else change


def failed(ref: Ref, failure: Failure, before: Obj | None = None) -> Change:
    return Change(FAILED, ref, before, reason=failure.reason, message=failure.message)


def decide(planner: Callable[[Obj | None], Change], observed: Obj | None) -> Change:
    """The planner's change for the observed object, able to plan itself again after a conflict."""
    change = planner(observed)
    return replace(change, replan=planner) if change.writes else change


DATA_FIELDS = ("data", "binaryData")


def changed_keys(before: Obj | None, after: Obj | None) -> tuple[str, ...]:
    """The keys that were added, removed, altered, or moved between `data` and `binaryData`."""
    keys: set[str] = set()
    for part in DATA_FIELDS:
        old, new = (before or {}).get(part) or {}, (after or {}).get(part) or {}
        if old != new:
            keys.update(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
    return tuple(sorted(keys))
