"""What a step of the plan is given and what it returns, and how its outcomes enter the next snapshot."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from .._engine.change import FAILED, Change, Plan, failed
from .._engine.times import format_time
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, EVENT, Ref, Resource
from .changes import is_obstacle
from .snapshot import Health, Read, Registry, Snapshot
from .spec import Spec

LOOK_AGAIN_SECONDS = 0.2


@dataclass(frozen=True, eq=False)
class Context:
    """The three arguments of `plan`."""

    spec: Spec
    snapshot: Snapshot
    now: float

    @property
    def registries(self) -> Sequence[Registry]:
        return self.snapshot.registries

    @cached_property
    def active(self) -> list[Registry]:
        """Those that nothing has stopped."""
        return [one for one in self.registries if not (one.problem or one.namespace.failure)]

    @property
    def outdated(self) -> list[Registry]:
        return [one for one in self.active if one.outdated]

    @cached_property
    def content_users(self) -> dict[Ref, set[str]]:
        """The names of the catalogs that will use each ConfigMap once the run is done."""
        existing = self.snapshot.existing.values()
        catalogs = {catalog.ref: [catalog] for named in existing for catalog in named.values()}
        for registry in self.registries:
            ref = registry.catalog.ref
            if registry.problem:  # It may be left in its old state or in its new one.
                catalogs[ref] = [*catalogs.get(ref, ()), registry.catalog]
            else:
                catalogs[ref] = [] if self.spec.removing else [registry.catalog]
        users: dict[Ref, set[str]] = {}
        for catalog in chain.from_iterable(catalogs.values()):
            users.setdefault(catalog.content, set()).add(catalog.name)
        return users

    @cached_property
    def timestamp(self) -> str:
        return format_time(datetime.fromtimestamp(self.now, timezone.utc))

    @property
    def waited(self) -> float:
        return 0 if self.snapshot.waiting_since is None else self.now - self.snapshot.waiting_since

    @property
    def timed_out(self) -> bool:
        return self.waited >= self.spec.wait_timeout


class Step(NamedTuple):
    """What to do next for one catalog, or for none in particular."""

    registry: Registry | None = None  # With its progress as it will be after this step.
    changes: Sequence[Change] = ()  # If one of them fails or is skipped, the work on the catalog ends.
    # Set where the changes could undo a newer run's: the sources to read again first. See overlap.py.
    confirm: Sequence[Ref] | None = None

    # For the result alone.
    notices: Sequence[Change] = ()
    warnings: Sequence[str] = ()
    failures: Sequence[Failure] = ()

    # After the changes: pause for these seconds, read these kinds again, and read an `Inspection`.
    pause: float = 0
    reads: Sequence[Read] = ()
    inspect: bool = False
    repeat: bool = False  # The same function is asked again in the next round.
    waiting_for: str = ""  # Set on a step that only waits. wait_timeout counts from the first of these.


@dataclass(frozen=True)
class StepPlan(Plan):
    steps: Sequence[Step] = ()
    position: int = 0  # Where the next round starts in the list of steps.

    def with_steps(self, steps: Iterable[Step]) -> StepPlan:
        """A ConfigMap that several catalogs share is written once, and all of them get that outcome."""
        shared: dict[Ref, Change] = {}

        def once(change: Change) -> Change:
            return shared.setdefault(change.ref, change) if change.ref.resource == CONFIG_MAP else change

        steps = [step._replace(changes=list(map(once, step.changes))) for step in steps]
        changes = dict.fromkeys(change for step in steps for change in (*step.changes, *step.notices))
        return replace(self, steps=steps, changes=list(changes))


def fail(registry: Registry, failure: Failure, cleanup: Sequence[Change] = ()) -> Step:
    return Step(registry.advance(problem=failure), cleanup, notices=[failed(registry.catalog.ref, failure)])


def fail_unread(registry: Registry, failure: Failure) -> Step:
    """After a failed read. The catalog fails with OLM's reason, and the request's own is the cause."""
    reason = Reason.REGISTRY_SERVER_ERROR
    notice = Change(
        FAILED, registry.catalog.ref, reason=reason, message=failure.message, cause=failure.reason
    )
    return Step(registry.advance(problem=Failure(reason, failure.message)), notices=[notice])


def look_again(registry: Registry, health: Health, kinds: Sequence[Resource], waiting_for: str) -> Step:
    """Waits a moment. Events are read only for a pod that shows a fault, since they may make it final."""
    troubled = health.pod and health.diagnosis and health.diagnosis.reason != Reason.STARTING
    return Step(
        registry.advance(health=health),
        pause=LOOK_AGAIN_SECONDS,
        reads=registry.reads(*kinds, *([EVENT] if troubled else [])),
        repeat=True,
        waiting_for=waiting_for,
    )


def inspect(registry: Registry, health: Health) -> Step:
    """Asks for what is worth reading only before a verdict: events, a log, pull secrets or an address.

    A pod that serves is asked for its packages. The answers are in the next round's `Inspection`.
    """
    reads = registry.reads(EVENT) if health.pod and health.diagnosis else ()
    return Step(registry.advance(health=health), reads=reads, inspect=True, repeat=True)


def remember(snapshot: Snapshot, plan: StepPlan, outcomes: Sequence[Change], now: float) -> Snapshot:
    """The snapshot after the plan was applied. What we wrote is known from the answers, with no new read."""
    steps, outcome_of = plan.steps, dict(zip(plan.changes, outcomes))
    if not steps:
        return snapshot
    advanced: dict[Ref, Registry] = {}
    by_namespace: dict[str, list[Change]] = {}
    for step in steps:
        own = [outcome_of[change] for change in step.changes]
        for outcome in own:
            by_namespace.setdefault(outcome.ref.namespace, []).append(outcome)
        if step.registry:
            advanced[step.registry.catalog.ref] = _with_outcomes(step.registry, own)
    pause = max(step.pause for step in steps)
    waiting = [step.waiting_for for step in steps if step.waiting_for]
    return replace(
        snapshot,
        registries=[advanced.get(one.catalog.ref, one) for one in snapshot.registries],
        position=plan.position,
        waiting_since=now if waiting and snapshot.waiting_since is None else snapshot.waiting_since,
        warnings=[*snapshot.warnings, *(text for step in steps for text in step.warnings)],
        failures=[*snapshot.failures, *(failure for step in steps for failure in step.failures)],
        resume_at=now + pause if pause else None,
        waiting_for=f"{waiting[0]}, {len(waiting)} left" if waiting else "",
        to_read=frozenset(read for step in steps for read in step.reads),
        to_inspect=frozenset(step.registry.catalog.ref for step in steps if step.registry and step.inspect),
    ).with_namespaces({name: snapshot.namespaces[name].after(own) for name, own in by_namespace.items()})


def _with_outcomes(registry: Registry, outcomes: Sequence[Change]) -> Registry:
    obstacles = (Failure(one.reason, f"{one.ref}: {one.message}") for one in outcomes if is_obstacle(one))
    return registry.advance(
        problem=registry.problem or next(obstacles, None),
        written=registry.written.union(one.ref for one in outcomes if one.writes and not one.bookkeeping),
        outcomes=outcomes,
        inspection=None,
    )
