"""One restart group changes at a time: in one task, in successive runs, and in runs that overlap."""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._etcd import lock

from integration.target.helpers import RECORD, outcomes
from testbed import faults
from testbed.environment import RELEASE
from testbed.manifests import rule

pytestmark = pytest.mark.one_way
SETTLE = 2
NEVER_WAITED_OUT = 3600
MEMBERS = [{"name": f"member-{number}", "template": "image: ${IMAGE}\n"} for number in range(3)]


@pytest.fixture
def roll(target, etcd):
    """Changes the image of some members' ConfigMaps, which all start as `old`."""
    target(configmaps=MEMBERS, image="old")
    return lambda entries, settle=SETTLE, **options: target(
        configmaps=entries, etcd=etcd_option(etcd, settle), **options
    )


@pytest.fixture
def written_at(proxy):
    moments = []
    proxy.inject(faults.first(lambda _request: moments.append(time.monotonic())), writes_a_member)
    return moments


def etcd_option(etcd, settle):
    """0.1.0 has no `settle`, and would refuse the task before it could show the fault."""
    return {**etcd.options, "timeout": 60, **({} if RELEASE else {"settle": settle})}


def writes_a_member(request):
    return request.is_write and request.name.startswith("member-")


def assert_apart(moments, count):
    assert [later - earlier >= SETTLE for earlier, later in itertools.pairwise(sorted(moments))] == [True] * (
        count - 1
    )


def test_the_gate_is_asked_again_after_each_group(proxy, target, etcd):
    target(configmaps=MEMBERS, image="old")
    with contextlib.ExitStack() as outage:
        proxy.inject(
            faults.first(lambda _request: outage.enter_context(etcd.stopped(0))), writes_a_member, times=1
        )
        result = target(configmaps=MEMBERS, etcd=etcd_option(etcd, 0), kubeconfig=proxy.kubeconfig)

    assert outcomes(result) == {"member-0": "updated", "member-1": "QuorumUnsafe", "member-2": "QuorumUnsafe"}


def test_groups_settle_in_one_task_and_in_the_next(proxy, roll, written_at):
    for entries in (MEMBERS[:2], MEMBERS[2:]):
        assert not roll(entries, kubeconfig=proxy.kubeconfig)["failed"]

    assert_apart(written_at, 3)


def test_runs_at_once_take_turns_with_only_the_documented_rights(cluster, proxy, target, roll, written_at):
    user = cluster.user({target.namespace: [rule("get create update", "configmaps")]})

    with ThreadPoolExecutor() as pool:
        results = list(
            pool.map(lambda entry: roll([entry], kubeconfig=proxy.kubeconfig, api_key=user.token), MEMBERS)
        )

    assert [(result["changed"], result["failed"], result.get("warnings")) for result in results] == [
        (True, False, None)
    ] * 3
    assert_apart(written_at, 3)


def test_one_group_never_waits_for_itself_and_check_mode_for_nothing(cluster, roll):
    together = [{**entry, "restart_group": "all"} for entry in MEMBERS]

    for image in ("new", "newer"):
        assert roll(together, NEVER_WAITED_OUT, image=image)["summary"]["updated"] == 3
    with cluster.requests() as seen:
        predicted = roll(MEMBERS, NEVER_WAITED_OUT, check=True)

    assert (predicted["summary"]["updated"], seen.writes) == (3, [])


def test_a_run_with_nothing_to_do_only_reads_its_configmaps(cluster, roll):
    with cluster.requests() as seen:
        assert not roll(MEMBERS, image="old")["changed"]

    assert sorted((request.verb, request.name) for request in seen.all) == [
        ("get", entry["name"]) for entry in MEMBERS
    ]


@pytest.mark.parametrize("state", ["written", "writing"], ids=["finished", "killed"])
def test_an_old_turn_costs_no_wait(api, target, roll, state):
    roll(MEMBERS[:1])
    api.patch(
        target.path(RECORD), {"data": {"time": str(int(time.time()) - 2 * NEVER_WAITED_OUT), "state": state}}
    )

    assert outcomes(roll(MEMBERS[1:2], NEVER_WAITED_OUT)) == {"member-1": "updated"}


@pytest.mark.one_way("in-process")
def test_a_run_that_dies_after_its_write_has_left_its_turn_on_record(proxy, target, roll):
    records = []
    proxy.inject(
        faults.first(lambda _request: records.append(target.stored(RECORD)["data"])), writes_a_member
    )

    roll(MEMBERS[:1], kubeconfig=proxy.kubeconfig)

    assert [(record["group"], record["state"]) for record in records] == [("member-0", "writing")]
    assert target.stored(RECORD)["data"]["state"] == "written"


def test_a_time_in_the_future_costs_one_settle(api, proxy, target, roll, written_at):
    roll(MEMBERS[:1], kubeconfig=proxy.kubeconfig)
    api.patch(target.path(RECORD), {"data": {"time": str(2**40)}})
    roll(MEMBERS[1:2], kubeconfig=proxy.kubeconfig)

    assert_apart(written_at, 2)


def test_an_identity_that_may_not_record_waits_every_time(cluster, proxy, target, roll, written_at):
    names = [entry["name"] for entry in MEMBERS]
    user = cluster.user({target.namespace: [{**rule("get update", "configmaps"), "resourceNames": names}]})

    results = [roll([entry], kubeconfig=proxy.kubeconfig, api_key=user.token) for entry in MEMBERS[:2]]

    assert all(
        not result["failed"] and "cannot record restarts" in result["warnings"][0] for result in results
    )
    assert_apart(written_at, 2)


@pytest.mark.one_way("in-process")
@pytest.mark.parametrize("status", [409, 429, 503])
def test_a_write_that_is_held_up_does_not_land_in_another_groups_turn(
    api, proxy, target, roll, monkeypatch, status
):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0)

    def lose_the_turn(request, forward):
        api.patch(target.path(RECORD), {"data": {"group": "other"}})
        return faults.refuse(status)(request, forward)

    proxy.inject(lose_the_turn, writes_a_member, times=1)
    result = roll(MEMBERS[:1], kubeconfig=proxy.kubeconfig)

    assert outcomes(result) == {"member-0": "Contended"} and "took the turn" in result["msg"]
    assert target.stored("member-0")["data"]["pod.yaml"] == "image: old\n"
    assert target.stored(RECORD)["data"]["state"] == "writing"


@pytest.mark.one_way("in-process")
def test_a_write_that_is_held_up_renews_its_turn(api, proxy, target, roll, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0)
    times = []

    def age_the_turn(request, forward):
        times.append(int(target.stored(RECORD)["data"]["time"]))
        api.patch(target.path(RECORD), {"data": {"time": "1"}})
        return forward(request) if times[1:] else faults.refuse(409)(request, forward)

    proxy.inject(age_the_turn, writes_a_member)

    assert outcomes(roll(MEMBERS[:1], kubeconfig=proxy.kubeconfig)) == {"member-0": "updated"}
    assert times[1] >= times[0]
