"""resource_sync from options to outcomes."""

from __future__ import annotations

import secrets
from functools import partial

from ..engine.change import CREATED, FAILED, Change
from ..engine.entry import Run
from ..engine.operator import follow_operator
from ..kube.errors import Failure, InvalidInput
from ..kube.resources import Ref
from .clusters import read_clusters
from .consumers import Consumers
from .observe import Observed
from .plan import plan_copies
from .prune import plan_prunes, within_limit
from .restarts import pending_mark, plan_rolls, plan_unmarking, restart_mark
from .rules import parse_request
from .writer import CopyWriter, reread_sources


def sync(run: Run) -> None:
    operator = follow_operator(run)
    if operator and not operator.managed:
        return
    request = parse_request(run.options)
    if run.options["rules"] is None and not request.remove_set:
        raise InvalidInput("rules", "is required, unless state is absent.")

    observed = read_clusters(run, request)
    consumers = Consumers()
    make_plan = partial(plan_copies, request, observed, partial(restart_mark, consumers, secrets.token_hex()))
    plan = make_plan()
    if not run.check_mode and reread_sources(run, observed, plan):
        plan = make_plan()
    if rotating := [ref for ref, change in plan.changes.items() if _changes_data(change) and _restarts(observed, ref)]:
        consumers.look_up(rotating, run.client_for)
        plan = make_plan()
    run.failures += plan.failures

    changes = within_limit(request, list(plan.changes.values()), plan_prunes(request, observed, plan))
    refused = {change.ref.cluster for change in changes if change.reason == "PruneLimitExceeded"}
    writer = CopyWriter(run, observed, plan, refused)
    writer.write(changes)
    outcomes = {ref: outcome for ref, outcome in writer.outcomes.items() if ref.cluster not in refused}
    if marked := {ref: outcome for ref, outcome in outcomes.items() if _restarts(observed, ref) and pending_mark(outcome)}:
        failed_refs = {ref for ref, outcome in outcomes.items() if outcome.action == FAILED}
        unwritten = {ref for ref, change in plan.changes.items() if ref in failed_refs and _changes_data(change)}
        # A copy that could not be read, or whose source could not, may be due to change as well.
        unwritten.update(ref for ref in failed_refs if _restarts(observed, ref) and _was_unread(observed, ref))
        consumers.look_up(marked, run.client_for)
        rolls = run.apply(plan_rolls(marked, unwritten, consumers))
        run.apply(plan_unmarking(marked, rolls, consumers, lambda ref, copy: writer.planner_of(ref).decide(ref, copy)))


def _was_unread(observed: Observed, ref: Ref) -> bool:
    return any(isinstance(observed.objects.get(one), Failure) for one in (ref, observed.targets.rule_for[ref].reads or ref))


def _changes_data(change: Change) -> bool:
    return change.action == CREATED or bool(change.changed_keys)


def _restarts(observed: Observed, ref: Ref) -> bool:
    rule = observed.targets.rule_for.get(ref)
    return rule is not None and rule.restart_consumers
