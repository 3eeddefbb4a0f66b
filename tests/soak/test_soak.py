"""A sample of `make soak`, and proof that each of its checks can fail."""

from functools import partial

import pytest

from soak.checks import EVERY_RUN
from soak.defects import DEFECTS
from soak.lab import Lab
from soak.schedule import ROTATION, draw
from soak.trial import play, reference_of

# The first seed of each world.
SAMPLE = {scenario.name: ROTATION.index(scenario) for scenario in ROTATION}


@pytest.fixture(scope="module")
def lab():
    with Lab() as started:
        yield started


@pytest.mark.parametrize("seed", SAMPLE.values(), ids=SAMPLE)
def test_a_schedule_breaks_no_guarantee(lab, seed):
    trial = play(lab, draw(seed, partial(reference_of, lab)))
    assert not trial.breaches, f"Seed {seed}: {trial.story(requests=True)}"


def test_a_seed_gives_the_same_schedule_in_a_world_built_anew(lab):
    seeds = range(SAMPLE["sync-prune"], 200, len(ROTATION))
    first = [draw(seed, partial(reference_of, lab)) for seed in seeds]
    del lab.references["sync-prune"]
    assert [draw(seed, partial(reference_of, lab)) for seed in seeds] == first
    assert len({schedule.runs for schedule in first}) == len(seeds)


@pytest.mark.parametrize("name", DEFECTS)
def test_a_planted_defect_is_caught(lab, name):
    defect = DEFECTS[name]
    # The run that never ends need not be waited out, and the others must reach their fault on a busy machine too.
    limits = {"time_limit": 2} if defect.check == "ends_in_time" else {"request_timeout": 10}
    trial = play(lab, defect.schedule, defect=name, **limits)
    assert defect.check in {check for _run, check, _words in trial.breaches}, trial.story(requests=True)


def test_each_check_has_a_defect():
    checks = {"converges", "then_writes_nothing", *(check.__name__ for check in EVERY_RUN)}
    assert {defect.check for defect in DEFECTS.values()} == checks
