"""Carries out changes: stage by stage, and in parallel within a stage."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Callable

from .._kube.reasons import Reason
from .._kube.resources import Ref
from .change import FAILED, Change
from .interrupts import delaying_signals
from .parallel import parallel

# Given a cluster, some changes in it, and a function to call with each one's position and outcome.
Writer = Callable[[str, Sequence[Change], Callable[[int, Change], None]], None]


def apply_changes(
    changes: Sequence[Change], writer: Writer, record: Callable[[Change], None]
) -> list[Change]:
    """The outcomes, in the order of `changes`. `record` sees each one as it happens."""
    outcomes = list(changes)
    broken: set[Ref] = set()
    stages: dict[int, dict[str, list[int]]] = {}

    def settle(index: int, outcome: Change) -> None:
        outcomes[index] = outcome
        if outcome.action == FAILED:
            broken.add(outcome.ref)
        record(outcome)

    def apply_in_cluster(indexes: list[int]) -> None:
        ready = []
        for index in indexes:
            change = unless_dependency_failed(changes[index], broken)
            if change.writes:
                ready.append(index)
            else:
                settle(index, change)
        cluster = changes[indexes[0]].ref.cluster
        writer(
            cluster,
            [changes[index] for index in ready],
            lambda position, outcome: settle(ready[position], outcome),
        )

    for index, change in enumerate(changes):
        if change.writes:
            stages.setdefault(change.stage, {}).setdefault(change.ref.cluster, []).append(index)
        else:
            settle(index, change)
    with delaying_signals() if stages else nullcontext():
        for _stage, by_cluster in sorted(stages.items()):
            parallel(apply_in_cluster, by_cluster.values(), len(by_cluster))
    return outcomes


def unless_dependency_failed(change: Change, failed: set[Ref]) -> Change:
    if not change.writes or failed.isdisjoint(change.needs):
        return change
    first = min(failed.intersection(change.needs), key=Ref.sort_key)
    return change.instead(FAILED, Reason.DEPENDENCY_FAILED, f"Left as it is, because {first} failed.")
