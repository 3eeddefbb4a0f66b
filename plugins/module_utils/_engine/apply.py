"""Carries out changes: stage by stage, and in parallel within a stage."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain
from typing import Callable

from .._kube.reasons import Reason
from .._kube.resources import Ref
from .change import FAILED, Change
from .interrupts import delaying_signals
from .parallel import parallel

# Is given a cluster and some writes in it. It records each outcome, and returns them in the same order.
Writer = Callable[[str, Sequence[Change]], Sequence[Change]]


def apply_changes(
    changes: Sequence[Change], writer: Writer, record: Callable[[Change], Change]
) -> list[Change]:
    """The outcomes, in the order of `changes`. `record` gets those that never reach the `writer`."""
    outcomes = {change: record(change) for change in changes if not change.writes}
    writes = [change for change in changes if change.writes]
    with delaying_signals() if writes else nullcontext():
        for stage in sorted({change.stage for change in writes}):
            failed = {outcome.ref for outcome in outcomes.values() if outcome.action == FAILED}
            by_cluster: dict[str, list[Change]] = {}
            for change in (change for change in writes if change.stage == stage):
                if (checked := unless_dependency_failed(change, failed)).writes:
                    by_cluster.setdefault(change.ref.cluster, []).append(change)
                else:
                    outcomes[change] = record(checked)
            written = parallel(lambda batch: writer(*batch), by_cluster.items(), len(by_cluster))
            outcomes.update(zip(chain(*by_cluster.values()), chain(*written)))
    return [outcomes[change] for change in changes]


def unless_dependency_failed(change: Change, failed: set[Ref]) -> Change:
    if not change.writes or failed.isdisjoint(change.needs):
        return change
    first = min(failed.intersection(change.needs), key=Ref.sort_key)
    return change.instead(FAILED, Reason.DEPENDENCY_FAILED, f"Left as it is, because {first} failed.")
