"""Turns a seed into a world and its faults.

A fault aims at a request that a run without faults sends, and not at the nth request, which threads would
reorder.
"""

import itertools
import json
import random
from dataclasses import dataclass
from typing import NamedTuple

from testbed import faults

from .questions import BLIND_SPOTS, READ_FAULTS, Doubt
from .scenarios import catalog, status, sync, target
from .state import is_ours, without_random_names
from .typos import Typo, typos_in

# Seeds take these in turn. Those with more ways to go wrong stand here more often.
ROTATION = (
    sync.PRUNING,
    sync.RESTARTS,
    sync.CHAIN,
    target.OPEN,
    catalog.FIRST,
    status.FIRST,
    sync.FLEET,
    target.CLOSED,
    catalog.UPDATE,
    sync.CROWDED,
    sync.PRUNING,
    sync.RESTARTS,
    status.DEGRADED,
    catalog.BESIDE_OLM,
    sync.REMOVAL,
    target.ABSENT,
    catalog.REMOVAL,
    catalog.WAITING,
    catalog.POLLING,
    catalog.STUCK,
    catalog.POLLING_BESIDE_OLM,
    sync.SELECTING,
    sync.MUTATED,
    catalog.MUTATED,
    target.MUTATED,
    catalog.FOLDER,
)
SCENARIOS = {scenario.name: scenario for scenario in ROTATION}

# What can befall a request, once or many times.
BREAKAGES = {
    "drop-before": faults.drop_before,
    "drop-after": faults.drop_after,
    "cut-answer": faults.cut_answer,
    "429": faults.refuse(429),
    "429-retry-after": faults.refuse(429, retry_after=1),
    "500": faults.tactless_webhook,
    "500-after": faults.refuse_after(500),
    "503": faults.refuse(503),
    "502-page": faults.gateway_page(502),
    "403": faults.refuse(403),
    "hang-before": faults.hang_before,
    "hang-after": faults.hang_after,
    "land-late": faults.land_late,
}
PAGE_FAULTS = {"expired-continue": faults.expired_continue, "second-page": faults.refuse(500)}
RIVALS = ("rival-touches", "rival-edits", "rival-deletes", "rival-takes")
WEIGHTS = {
    **dict.fromkeys(BREAKAGES, 3),
    **dict.fromkeys(PAGE_FAULTS, 6),
    **dict.fromkeys(RIVALS, 4),
    "token-renewed": 3,
    "token-expired": 2,
    "operator-cache": 9,
    "unmarked-cache": 4,
    "terminating": 5,
    "kill-before": 6,
    "kill-after": 8,
    "restart": 0.8,
}
# While the run waits for a request or for its answer, the sources rotate and a second run does the whole job.
OVERLAPS = ("overtaken-before", "overtaken-after")
ONCE, TWICE, ALWAYS, FROM_THEN_ON = SPANS = ("once", "twice", "always", "and all that follows")


class Aim(NamedTuple):
    cluster: str
    method: str
    path: str

    @classmethod
    def of(cls, cluster, request):
        named = request.method == "POST" and request.resource != "events"
        dry_run = "?dryRun" if request.dry_run else ""
        return cls(
            cluster,
            request.method,
            without_random_names(request.object_path if named else request.path) + dry_run,
        )

    def __repr__(self):
        return " ".join(self)


@dataclass(frozen=True)
class Fault:
    kind: str
    aim: Aim
    span: str = ONCE
    detail: object = (
        None  # The size of a page, the namespace that terminates, or the moment at which a cache is stuck.
    )
    spared: int = 0  # How many such requests pass first. A run that waits sends the same ones in each round.

    def __repr__(self):
        spared = f" after {self.spared} like it" if self.spared else ""
        return f"{self.kind} at {self.aim}{spared}, {self.span}" + (
            "" if self.detail is None else f" ({self.detail})"
        )


@dataclass(frozen=True)
class Schedule:
    scenario: object
    runs: tuple[tuple[Fault, ...], ...]  # The faults of each run that comes before the clean one.
    concurrency: int = 4
    typos: tuple[Typo, ...] = ()  # Once the job is done, it is run with each of these.
    doubt: Doubt | None = None  # What is spoilt and hidden before the last questions.


def draw(seed, reference_of):
    """`reference_of(scenario)` tells how that world fares without faults."""
    chance, scenario = random.Random(seed), ROTATION[seed % len(ROTATION)]
    reference = reference_of(scenario)
    drawn = filter(None, (_draw_fault(chance, scenario, reference) for _ in itertools.count()))
    runs = tuple(
        tuple(itertools.islice(drawn, chance.choice((1, 2, 2, 3))))
        for _ in range(chance.choice((1, 1, 1, 2)))
    )
    if scenario.rotates and chance.random() < 0.4:
        aims = sorted(
            {
                Aim.of(cluster, request)
                for cluster, request in reference.requests
                if request.resource == "secrets"
            }
        )
        runs = ((Fault(chance.choice(OVERLAPS), chance.choice(aims)),), *runs[1:])
    typos = list(typos_in(reference.arguments))
    chance.shuffle(typos)
    return Schedule(
        scenario, runs, chance.choice((1, 4, 16)), tuple(typos[:2]), _draw_doubt(chance, scenario, reference)
    )


def _draw_doubt(chance, scenario, reference):
    """Any object of ours may be spoilt that the job leaves, or that it deletes."""
    bookkeeping = {
        key
        for key, request in reference.landed
        if scenario.is_bookkeeping(request) and not request.subresource
    }
    # Deleting what a removal had to leave, as behind a closed gate, would finish the job and not spoil it.
    left = set(reference.after) if reference.arguments.get("state") == "absent" else set()
    keys = sorted(
        key
        for key, obj in (reference.before | reference.after).items()
        if is_ours(obj) and key not in bookkeeping | left
    )
    fault = chance.choice(["403"] * 4 + list(READ_FAULTS))
    return Doubt(chance.choice(keys), chance.choice(list(BLIND_SPOTS)), fault, audit=chance.random() < 0.15)


def _draw_fault(chance, scenario, reference):
    """None where this world has no place for the kind that was drawn."""
    (kind,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
    requests = {Aim.of(cluster, request): request for cluster, request in reference.requests}
    aims = sorted(requests)
    if kind in PAGE_FAULTS:
        lists = (aim for aim in aims if requests[aim].is_list and requests[aim].stored.status == 200)
        sizes = {aim: len(json.loads(requests[aim].stored.body)["items"] or []) for aim in lists}
        aims = [aim for aim, size in sizes.items() if size > 1]
    elif kind in RIVALS or chance.random() < 0.4:
        aims = [
            aim
            for aim in aims
            if requests[aim].is_write and (kind not in RIVALS or requests[aim].resource != "events")
        ]
    if (
        not aims
        or (kind == "terminating" and not scenario.may_terminate)
        or (kind in RIVALS and not scenario.has_rivals)
    ):
        return None
    # Most of a run that waits is rounds of the same few reads, so those get half of the faults that can
    # strike a read.
    rounds = [aim for aim in aims if aim.path.endswith(scenario.watches) and aim.method == "GET"]
    in_round = bool(rounds) and kind not in PAGE_FAULTS and chance.random() < 0.5
    aim, spared = (chance.choice(rounds), chance.randint(1, 4)) if in_round else (chance.choice(aims), 0)
    if kind in PAGE_FAULTS:
        return Fault(kind, aim, chance.choice((ONCE, ALWAYS)), sizes[aim] // 2)
    if kind in BREAKAGES:
        return Fault(kind, aim, chance.choice(SPANS), spared=spared)
    if kind.endswith("-cache"):
        return Fault(kind, Aim(aim.cluster, "GET", "*"), ALWAYS, chance.randrange(reference.moments))
    return Fault(
        kind,
        aim,
        detail=chance.choice(scenario.may_terminate) if kind == "terminating" else None,
        spared=spared,
    )
