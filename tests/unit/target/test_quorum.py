from dataclasses import replace

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.client import (
    Identity,
    ListedMember,
    alarms_in,
)
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.gate import OVERRIDE, allow_exceptions
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.members import Probe, judge
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.quorum import (
    Alarm,
    Member,
    count_voters,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from unit.target.recordings import each_case, object_in

# Where we decide otherwise than upstream's HEAD, and why.
DIFFERENCES = {
    "unhealthy-learner": "learners do not count",
    "two-voters-and-learner": "learners do not count",
    "voter-down-two-learners": "learners do not count",
    "rollout-in-progress": "a rollout in progress does not open the gate",
    "bootstrap-member-present": "the seed's exception for a member named etcd-bootstrap holds",
    "topology-unset": "three healthy voters open the gate; the topology only matters for an exception",
}


def listed(name, learner=False):
    return ListedMember(name, name, learner, (f"https://{name}:2379",))


def probe(name, members, healthy=True, learner=False, cluster="c", label=None):
    return Probe(
        label or f"https://{name}:2379",
        identity=Identity(cluster, name),
        learner=learner,
        listed=() if learner else tuple(members),
        healthy=healthy,
        problem="" if healthy else "sick",
    )


THREE = [listed("a"), listed("b"), listed("c")]


@each_case("quorum")
def test_each_recorded_case_gives_upstreams_verdict_or_a_named_difference(case):
    members = case["members"] or []
    everyone = [listed(member["name"], member["learner"]) for member in members]
    seen = [probe(member["name"], everyone, member["healthy"], member["learner"]) for member in members]

    verdict = allow_exceptions(
        judge(seen or [Probe("nowhere")]),
        object_in(case, "Etcd"),
        object_in(case, "Infrastructure"),
        clusters_own=True,
    )

    assert verdict.safe == (case["head"] != (case["name"] in DIFFERENCES))


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.booleans(), max_size=9), st.lists(st.booleans(), max_size=4))
def test_safe_means_that_a_majority_outlives_any_one_voter_whatever_the_learners_do(voters, learners):
    members = [Member(str(n), f"v{n}", False, well) for n, well in enumerate(voters)]
    members += [Member(f"l{n}", f"l{n}", True, well) for n, well in enumerate(learners)]

    assert count_voters(tuple(members)).safe == (sum(voters) - 1 > len(voters) / 2)


@pytest.mark.parametrize(
    "etcd",
    [
        None,
        {"spec": {}},
        {"spec": {}, "status": {"conditions": []}},
        {"spec": {"unsupportedConfigOverrides": None}},
    ],
    ids=["no API", "no status", "only conditions", "null overrides"],
)
def test_objects_that_say_nothing_open_nothing(etcd):
    verdict = judge([probe("a", THREE), probe("b", THREE)])

    assert not allow_exceptions(verdict, etcd, None, clusters_own=True).safe


@pytest.mark.parametrize(
    ("etcd", "learner"), [(None, False), ({"spec": {}}, True)], ids=["not OpenShift", "a learner"]
)
def test_the_name_etcd_bootstrap_alone_opens_nothing(etcd, learner):
    members = [*THREE, listed("etcd-bootstrap", learner)]

    assert not allow_exceptions(
        judge([probe("a", members), probe("b", members)]), etcd, None, clusters_own=True
    ).safe


def test_three_ways_to_one_member_count_once():
    verdict = judge([probe("a", THREE, label=label) for label in "xyz"])

    assert (verdict.safe, verdict.healthy_voters) == (False, 1)


def test_the_list_of_a_member_that_is_cut_off_is_not_believed():
    five = [*THREE, listed("d"), listed("e")]
    before = [*five, listed("f"), listed("g")]

    verdict = judge([probe("e", before, healthy=False), *(probe(name, five) for name in "abcd")])

    assert (verdict.safe, len(verdict.voters)) == (True, 5)


def test_voters_that_disagree_on_the_membership_close_the_gate():
    verdict = judge([probe("a", THREE), probe("b", THREE), probe("c", [*THREE[:2], listed("d")])])

    assert (verdict.safe, verdict.reason) == (False, "MembershipChanging")


def test_a_learners_answer_proves_nothing_about_the_voter_it_became():
    assert not judge([probe("a", THREE), probe("b", THREE), probe("c", THREE, learner=True)]).safe


def test_a_member_of_another_cluster_never_counts():
    ours, stranger = [probe("a", THREE), probe("b", THREE)], probe("c", THREE, cluster="other")

    assert judge([*ours, stranger]).reason == "MixedClusters"
    assert judge([*ours, replace(stranger, advertised=True)]).reason == "NotFaultTolerant"


@pytest.mark.parametrize(
    ("reason", "spec", "status"),
    [
        ("UnsafeOverride", {"unsupportedConfigOverrides": {OVERRIDE: True}}, {}),
        ("RevisionZero", {}, {"latestAvailableRevision": 0}),
        ("Bootstrapping", {}, {}),
        ("SingleReplica", {}, {}),
        ("DualReplica", {}, {}),
    ],
)
def test_an_exception_is_for_openshifts_own_etcd_while_it_is_not_corrupt(reason, spec, status):
    members = tuple(Member(name, name, False, True) for name in ("etcd-bootstrap", "a"))
    objects = {"spec": spec, "status": status}, {"status": {"controlPlaneTopology": reason}}

    assert allow_exceptions(count_voters(members), *objects, clusters_own=True).reason == reason
    assert not allow_exceptions(count_voters(members), *objects, clusters_own=False).safe
    assert not allow_exceptions(
        count_voters(members, (Alarm("a", "CORRUPT"),)), *objects, clusters_own=True
    ).safe


def test_an_alarm_with_no_member_or_of_an_unknown_kind_closes_the_gate():
    alarms = alarms_in(["etcdserver: no leader", "alarm:CORRUPT ", "memberID:10 alarm:NOVEL "])

    verdict = judge([replace(probe(name, THREE), alarms=alarms) for name in "abc"])

    assert (verdict.reason, verdict.alarms) == ("Alarm", (("a", "NOVEL"), ("unknown", "CORRUPT")))


def test_quorum_is_not_called_lost_while_a_voter_completes_a_read():
    assert judge([probe("a", THREE)]).reason == "NotFaultTolerant"
    assert judge([probe("a", THREE, healthy=False)]).reason == "QuorumLost"
