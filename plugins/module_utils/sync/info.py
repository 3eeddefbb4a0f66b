"""resource_sync_info: the state of each copy, from the very plan that resource_sync would carry out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..engine.change import CREATED, DELETED, FAILED, SKIPPED, UNCHANGED, UPDATED, Change, failed
from ..engine.content import changed_keys
from ..engine.entry import Run
from ..kube.errors import Failure
from ..kube.resources import SECRET, Obj, Ref, annotations_of
from . import marks
from .clusters import no_copies_warning, read_clusters
from .observe import Observed, observe, read_objects
from .payload import take, wanted_copy
from .plan import plan_copies
from .prune import plan_prunes
from .restarts import pending_mark
from .rules import Request, Rule, Selection, parse_request

STATES = ("synced", "drifted", "missing", "conflict", "orphaned", "source_missing", "unknown")
_BY_ACTION = {UNCHANGED: "synced", UPDATED: "drifted", CREATED: "missing", DELETED: "orphaned"}
_BY_REASON = {
    "Conflict": "conflict",
    "DestinationIsSource": "conflict",
    "InjectionConflict": "conflict",
    "KeyCollision": "conflict",
    "KeyMissing": "source_missing",
    "NamespaceMissing": "missing",
    "PruneHeld": "orphaned",
    "RecreateBlocked": "drifted",
    "SourceEmpty": "source_missing",
    "SourceMissing": "source_missing",
    "SourceUnknown": "unknown",
    "Terminating": "drifted",
    "TokenNotIssued": "source_missing",
}


class Finding(NamedTuple):
    source: Ref | None
    change: Change


def inspect(run: Run) -> None:
    request = parse_request(run.options)
    listing = run.options["rules"] is None
    request = request._replace(prune=listing or (bool(request.sync_set) and run.options["prune"] is not False))
    observed = read_clusters(run, request, every_set=listing and not request.sync_set)
    if listing and request.sync_set and not (observed.inventory or run.failures):
        run.warnings.append(no_copies_warning(request, observe(request, run.client_for, every_set=True)))
    findings = list(_from_marks(run, request, observed) if listing else _from_rules(run, request, observed))
    findings.sort(key=lambda found: (_order(found.source), _order(found.change.ref)))
    # Drift is an answer. Only what could not be read fails the task.
    run.outcomes += [change for _source, change in findings if change.action == FAILED and change.reason not in _BY_REASON]
    entries = [(found.change.ref.resource == SECRET, _entry(found)) for found in findings]
    counts = Counter(entry["state"] for _is_secret, entry in entries)
    settled = not (run.failures or any(change.writes or change.action == FAILED for _source, change in findings))
    run.result.update(
        in_sync=settled and _compared_enough(request, observed) and run.result.get("in_sync", True),
        summary={state: counts[state] for state in STATES},
        secrets=[entry for is_secret, entry in entries if is_secret],
        configs=[entry for is_secret, entry in entries if not is_secret],
    )


def _compared_enough(request: Request, observed: Observed) -> bool:
    """Finding nothing to compare is no proof of being in sync: the copies may all be deleted, or a pattern mistyped."""
    if not request.rules:
        return bool(observed.inventory)
    unmatched = {rule for (rule, _cluster), parts in observed.targets.unmatched.items() if any(part.text for part in parts)}
    idle = {rule for rule in request.rules if not rule.absent} - set(observed.targets.rule_for.values())
    return idle.isdisjoint(unmatched) and len(idle) < len(request.rules)


def _from_rules(run: Run, request: Request, observed: Observed) -> Iterator[Finding]:
    plan = plan_copies(request, observed)
    for failure in plan.failures:
        if failure.reason in _BY_REASON:
            run.warnings.append(failure.message)
            run.result["in_sync"] = False
        else:
            run.failures.append(failure)
    for ref, change in plan.changes.items():
        if change.action == UNCHANGED and pending_mark(change):
            change = replace(change, action=UPDATED, reason="RestartPending", message="Its consumers have yet to be restarted.")
        if change.reason != "NamespaceTerminating" and (change.action != UNCHANGED or change.before):
            yield Finding(observed.targets.rule_for[ref].reads or marks.source_of(ref, change.before), change)
    for change in plan_prunes(request, observed, plan):
        yield Finding(marks.source_of(change.ref, change.before), change)


def _from_marks(run: Run, request: Request, observed: Observed) -> Iterator[Finding]:
    """With no rules, each copy's data is compared with the source and keys that its marks name."""
    sources = {ref: marks.source_of(ref, copy) for ref, copy in observed.inventory.items()}
    reachable = {"", *request.clusters}
    readable = {
        source for source in sources.values() if source and source.cluster in reachable and request.allows(source.namespace)
    }
    found = read_objects(sorted(readable), run.client_for)
    for ref, copy in observed.inventory.items():
        source, keys = sources[ref], marks.key_choice_of(copy)
        if source is None or keys is None or source not in found:
            message = "Its source is not recorded, or lies outside clusters and allowed_namespaces."
            yield Finding(source, failed(ref, Failure("SourceUnknown", message), copy))
            continue
        rule = Rule("", source, ref.resource, ref.name, Selection(None), include_keys=keys[0], rename_keys=keys[1])
        try:
            yield Finding(source, _compare(ref, copy, rule, source, found[source]))
        except Failure as failure:
            yield Finding(source, failed(ref, failure, copy))


def _compare(ref: Ref, copy: Obj, rule: Rule, source_ref: Ref, source: Obj | Failure | None) -> Change:
    # The copy's own labels and annotations stand in for the rule's, as they may mark an injected key.
    payload = replace(take(rule, source_ref, source), labels=copy["metadata"]["labels"], annotations=annotations_of(copy))
    wanted = wanted_copy(ref, rule, payload, "", copy)
    if isinstance(source, dict):
        wanted = payload.admission(source).expected(wanted, copy)
    keys = changed_keys(copy, wanted)
    drifted = keys or copy.get("type") != wanted.get("type")
    return Change(UPDATED if drifted else UNCHANGED, ref, copy, changed_keys=keys)


def _entry(found: Finding) -> Obj:
    change = found.change
    state = _BY_REASON.get(change.reason) or _BY_ACTION.get(change.action, "unknown")
    if (change.action, change.reason) == (SKIPPED, "Terminating"):
        state = "orphaned"
    entry: Obj = {"source": found.source.describe() if found.source else {}, "destination": change.ref.describe(), "state": state}
    details = {"changed_keys": list(change.changed_keys), "reason": change.reason, "message": change.message}
    return {**entry, **{key: value for key, value in details.items() if value}}


def _order(ref: Ref | None) -> tuple[str, ...]:
    return (ref.namespace, ref.name, ref.cluster, ref.resource.kind) if ref else ()
