"""Derives a task's result from its outcomes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from .._kube.errors import Failure
from .._kube.resources import Obj, Ref
from .change import ACTIONS, CREATED, DELETED, FAILED, UNCHANGED, UPDATED, Change
from .diff import diffs
from .names import at_most, cut_short, first_few

_MAX_GROUPS = 8
_MAX_SENTENCE = 1500


def report(outcomes: Iterable[Change], failures: Sequence[Failure], *, check_mode: bool, diff: bool) -> Obj:
    changes = _merged(outcomes)
    counts = Counter(change.action for change in changes)
    summary = {action: counts[action] for action in ACTIONS}
    listed = sorted(
        (change for change in changes if change.action != UNCHANGED), key=lambda change: change.ref.sort_key()
    )
    result: Obj = {
        "changed": any(change.writes or (change.touched and not change.bookkeeping) for change in listed),
        "summary": summary,
        "changes": [describe(change) for change in listed],
    }
    if failures or counts[FAILED]:
        result.update(failed=True, msg=failure_message(listed, failures))
    else:
        done = ", ".join(f"{count} {action}" for action, count in summary.items() if count) or "Nothing to do"
        result["msg"] = done + (" (check mode)." if check_mode else ".")
    if diff:
        result["diff"] = diffs(listed)
    return result


def describe(change: Change) -> Obj:
    entry: dict[str, Any] = {"action": change.action, **change.ref.describe()}
    if change.changed_keys:
        entry["changed_keys"] = list(change.changed_keys)
    if change.recreate and change.writes:
        entry["recreated"] = True
    if change.reason:
        entry["reason"] = str(change.reason)
    if change.cause:
        entry["cause"] = str(change.cause)
    if change.message:
        entry["message"] = _clipped(change.message)
    return entry


def failure_message(changes: Iterable[Change], failures: Iterable[Failure] = ()) -> str:
    """A few lines, however much failed: like failures share a line that names the first objects."""
    groups: dict[tuple[str, str], list[Change]] = {}
    for change in changes:
        if change.action == FAILED:
            # The server's words name the object, which would make every failure unlike the others.
            gist = change.message.replace(f'"{change.ref.namespace}"', "").replace(f'"{change.ref.name}"', "")
            groups.setdefault((change.reason, gist), []).append(change)
    lines = list(dict.fromkeys(_clipped(failure.message) for failure in failures))
    lines += [_line(alike) for alike in groups.values()]
    return "\n".join(at_most(lines, _MAX_GROUPS, "... and {} more kinds of failure."))


def _line(alike: Sequence[Change]) -> str:
    names = first_few([change.ref for change in alike])
    reason, message = alike[0].reason, _clipped(alike[0].message)
    return f"{names}: {message}" if message.startswith(reason) else f"{names}: {reason}: {message}"


def _clipped(text: str) -> str:
    return cut_short(text, _MAX_SENTENCE)


def _merged(outcomes: Iterable[Change]) -> list[Change]:
    """The outcomes of all rounds, as the result lists them.

    An object has one entry for all its writes, and is "unchanged" only if nothing else happened to it. A
    deletion, a skip or a failure is an entry of its own, listed once. Bookkeeping is listed only if it fails.
    """
    entries: dict[tuple[object, ...], Change] = {}
    unchanged: dict[Ref, Change] = {}
    for change in outcomes:
        if change.bookkeeping and change.action != FAILED:
            continue
        if change.action == UNCHANGED:
            unchanged[change.ref] = change
        elif change.action in (CREATED, UPDATED):
            earlier = entries.get((change.ref,))
            entries[change.ref,] = _both_writes(earlier, change) if earlier else change
        else:
            entries[change.ref, change.action, change.reason, change.message] = change
        if change.gone:
            entries[change.ref, DELETED] = Change(DELETED, change.ref, change.before, secret=change.secret)
    for change in entries.values():
        unchanged.pop(change.ref, None)
    return [*entries.values(), *unchanged.values()]


def _both_writes(first: Change, second: Change) -> Change:
    """One write from the state before `first` to the state after `second`."""
    keys = () if first.action == CREATED else tuple(dict.fromkeys(first.changed_keys + second.changed_keys))
    after = second.after if first.after and second.after else first.after
    recreate = first.action == UPDATED and (first.recreate or second.recreate)
    told = first if first.reason or not second.reason else second
    return replace(
        first,
        reason=told.reason,
        message=told.message,
        after=after,
        changed_keys=keys,
        recreate=recreate,
        secret=first.secret or second.secret,
    )
