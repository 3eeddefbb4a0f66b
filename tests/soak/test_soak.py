"""A sample of `make soak`, and proof that each of its checks can fail."""

from dataclasses import replace
from functools import partial

import pytest

from soak import rollouts, watching
from soak.checks import Judge
from soak.defects import DEFECTS, ROLLOUT_DEFECTS, WATCH_DEFECTS
from soak.lab import HOME, RELAY, TEAMS, Lab
from soak.questions import Doubt
from soak.scenarios import catalog, sync
from soak.schedule import ROTATION, SCENARIOS, Aim, Fault, Schedule, draw
from soak.state import Key
from soak.trial import play, reference_of
from soak.typos import typos_in

# The first seed of some worlds. Those that need a second API server or three etcd members are left to `make
# soak`.
WORLDS = (
    "sync-prune",
    "sync-restart",
    "sync-chain",
    "catalog-update",
    "catalog-wait",
    "catalog-folder",
    "target-closed",
    "status-first",
)
SAMPLE = {name: ROTATION.index(SCENARIOS[name]) for name in WORLDS}


@pytest.fixture(scope="module")
def lab():
    with Lab() as started:
        yield started


@pytest.mark.parametrize("seed", SAMPLE.values(), ids=SAMPLE)
def test_a_schedule_breaks_no_guarantee(lab, seed):
    schedule = draw(seed, partial(reference_of, lab))
    # The audit is slow, and has a test of its own below.
    trial = play(lab, replace(schedule, doubt=replace(schedule.doubt, audit=False)))
    assert not trial.breaches, f"Seed {seed}: {trial.story(requests=True)}"


def test_a_registry_object_that_another_manager_takes_is_left_to_it(lab):
    """It still names the CatalogSource as its owner, as OLM's objects do."""
    policy = f"/apis/networking.k8s.io/v1/namespaces/{TEAMS[0]}/networkpolicies/mover-grpc-server"
    trial = play(
        lab,
        Schedule(catalog.UPDATE, ((Fault("rival-takes", Aim(HOME, "PUT", policy)),),)),
        request_timeout=30,
    )
    assert (trial.struck, trial.breaches) == ({"rival-takes"}, []), trial.story(requests=True)


def test_a_catalog_source_that_another_manager_takes_gets_no_status(lab):
    source = f"/apis/operators.coreos.com/v1alpha1/namespaces/{TEAMS[0]}/catalogsources/cat"
    trial = play(
        lab,
        Schedule(catalog.WAITING, ((Fault("rival-takes", Aim(HOME, "PUT", source)),),)),
        request_timeout=30,
    )
    assert "rival-takes" in trial.struck and not trial.breaches, trial.story(requests=True)


def test_a_catalog_fails_if_its_namespace_is_deleted_during_the_run(lab):
    """The first write that is refused is the trial pod, which a result does not list unless it fails."""
    deletion = Fault(
        "terminating", Aim(HOME, "POST", f"/api/v1/namespaces/{TEAMS[0]}/pods/cat-poll-*"), detail=TEAMS[0]
    )
    trial = play(lab, Schedule(catalog.STUCK, ((deletion,),)))
    assert "terminating" in trial.struck and not trial.breaches, trial.story(requests=True)
    result = trial.runs["faulty run 1"].result
    assert result["failed"] and "The namespace is being deleted." in result["msg"]


def test_a_poll_whose_pod_someone_else_holds_is_skipped(lab):
    pod = f"/api/v1/namespaces/{TEAMS[0]}/pods/cat-poll-*"
    trial = play(
        lab, Schedule(catalog.POLLING, ((Fault("rival-takes", Aim(HOME, "POST", pod)),),)), request_timeout=30
    )
    changes = trial.runs["faulty run 1"].result["changes"]
    assert ([(change["action"], change["name"]) for change in changes], trial.breaches) == (
        [("skipped", "cat")],
        [],
    )


@pytest.mark.parametrize("name", ["sync-webhook", "catalog-webhook", "target-webhook"])
def test_a_mutating_webhook_does_not_make_the_next_run_write(lab, name):
    trial = play(lab, Schedule(SCENARIOS[name], ()))
    assert not trial.breaches, trial.story(requests=True)


def test_a_run_that_is_overtaken_puts_no_older_value_back(lab):
    overlap = Fault("overtaken-before", Aim(HOME, "PUT", sync.path(RELAY, "root")))
    trial = play(lab, Schedule(sync.CHAIN, ((overlap,),)))
    assert (trial.struck, trial.breaches) == ({overlap.kind}, []), trial.story(requests=True)


def test_no_typo_in_a_pruned_set_loses_a_copy(lab):
    typos = tuple(typos_in(reference_of(lab, sync.SELECTING).arguments))
    trial = play(lab, Schedule(sync.SELECTING, (), typos=typos))
    assert len(typos) > 10 and not trial.breaches, trial.story(requests=False)


def test_nothing_calls_a_set_in_sync_while_one_copy_may_not_be_read(lab):
    doubt = Doubt(Key(HOME, sync.path(RELAY, "db")), "the object", "403", audit=True)
    trial = play(lab, Schedule(sync.SELECTING, (), doubt=doubt))
    assert "audit" in trial.runs and not trial.breaches, trial.story(requests=True)


def test_nothing_calls_a_catalog_healthy_while_its_service_account_may_not_be_read(lab):
    doubt = Doubt(Key(HOME, f"/api/v1/namespaces/{TEAMS[0]}/serviceaccounts/new"), "its kind", "403")
    trial = play(lab, Schedule(catalog.WAITING, (), doubt=doubt))
    assert "catalog_registry_info" in trial.runs and not trial.breaches, trial.story(requests=False)


def test_a_seed_gives_the_same_schedule_in_a_world_built_anew(lab):
    seeds = range(SAMPLE["sync-prune"], 200, len(ROTATION))
    first = [draw(seed, partial(reference_of, lab)) for seed in seeds]
    del lab.references["sync-prune"]
    assert [draw(seed, partial(reference_of, lab)) for seed in seeds] == first
    assert len({schedule.runs for schedule in first}) == len(seeds)


@pytest.mark.parametrize("name", DEFECTS)
def test_a_planted_defect_is_caught(lab, name):
    defect = DEFECTS[name]
    # The run that never ends need not be waited out, and the others must reach their fault on a busy machine
    # too.
    limits = {"time_limit": 2} if defect.check == "ends_in_time" else {"request_timeout": 3}
    trial = play(lab, defect.schedule, defect=name, **limits)
    assert defect.check in {check for _run, check, _words in trial.breaches}, trial.story(requests=True)


@pytest.mark.parametrize("seed", range(5), ids=lambda seed: watching.ROTATION[seed].name)
def test_a_schedule_against_watch_breaks_no_guarantee(lab, seed):
    trial = watching.play(lab, watching.draw(seed, partial(reference_of, lab)))
    assert not trial.breaches, f"Seed {seed}: {trial.story(requests=True)}"


@pytest.mark.parametrize("name", WATCH_DEFECTS)
def test_a_defect_planted_in_watch_is_caught(lab, name):
    defect = WATCH_DEFECTS[name]
    trial = watching.play(lab, watching.Schedule(defect.scenario, defect.moves), defect=name, patience=2)
    assert defect.check in {check for _run, check, _words in trial.breaches}, trial.story(requests=True)


def test_a_rollout_that_meets_faults_is_finished_by_the_next_run(lab):
    trial = rollouts.play(lab, rollouts.draw(1, partial(reference_of, lab)))
    assert trial.struck & rollouts.WEIGHTS.keys() and not trial.breaches, trial.story(requests=True)


@pytest.mark.parametrize("name", ROLLOUT_DEFECTS)
def test_a_killed_rollout_is_finished_unless_a_defect_is_planted(lab, name):
    defect = ROLLOUT_DEFECTS[name]
    sound, broken = (rollouts.play(lab, defect.schedule, defect=planted) for planted in (None, name))
    assert sound.runs["faulty run 1"].ending.killed and not sound.breaches, sound.story(requests=True)
    assert defect.check in {check for _run, check, _words in broken.breaches}, broken.story(requests=True)


def test_each_check_has_a_defect():
    checks = {name for name in vars(Judge) | vars(watching.WatchJudge) if not name.startswith("_")}
    assert {defect.check for defect in (DEFECTS | WATCH_DEFECTS).values()} == checks
