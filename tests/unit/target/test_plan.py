from dataclasses import replace

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.change import guarded
from ansible_collections.reconcile.kube.plugins.module_utils._engine.ownership import owner_labels
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.options import EtcdOptions
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.quorum import Member, count_voters
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import CONFIG_MAP, Ref
from ansible_collections.reconcile.kube.plugins.module_utils._target_config.plan import (
    Guards,
    Snapshot,
    batches,
    plan,
    through_gate,
)
from ansible_collections.reconcile.kube.plugins.module_utils._target_config.plan_configmap import (
    plan_configmap,
    plan_owner_removal,
)
from ansible_collections.reconcile.kube.plugins.module_utils._target_config.spec import Spec
from hypothesis import given, settings
from hypothesis import strategies as st

REF = Ref(CONFIG_MAP, "etcd", "etcd-pod")
OURS, SYNCED = owner_labels("target_config"), owner_labels("resource_sync")
DATA = st.dictionaries(st.sampled_from("abc"), st.sampled_from("xy"))
METADATA = st.fixed_dictionaries(
    {"labels": st.sampled_from([{}, {"team": "a"}, OURS, {**OURS, "team": "a"}, SYNCED])},
    optional={
        "annotations": st.just({"note": "n"}),
        "ownerReferences": st.just([{"uid": "1"}]),
        "deletionTimestamp": st.just("t"),
    },
)
OBSERVED = st.none() | st.fixed_dictionaries(
    {"metadata": METADATA},
    optional={"data": DATA, "binaryData": st.just({"z": "eA=="}), "immutable": st.booleans()},
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@seeded
@given(st.none() | DATA, st.sampled_from(["fail", "skip", "adopt"]), OBSERVED)
def test_applying_a_plan_leaves_nothing_to_do_and_harms_nothing_foreign(data, on_conflict, observed):
    change = plan_configmap(REF, data, on_conflict, observed)
    result = change.current

    assert not plan_configmap(REF, data, on_conflict, result).writes
    if change.action in ("created", "updated", "unchanged") and data is not None:
        assert (result.get("data", {}), "binaryData" in result) == (data, False)
    if change.writes and observed:
        labels = observed["metadata"]["labels"]
        assert OURS.items() <= labels.items() or (on_conflict == "adopt" and labels != SYNCED)
    if change.action == "updated":
        assert result["metadata"] == {
            **observed["metadata"],
            "labels": {**observed["metadata"]["labels"], **OURS},
        }


@seeded
@given(OBSERVED)
def test_an_owner_removal_takes_only_the_owners_and_only_from_what_is_ours(observed):
    change = plan_owner_removal(REF, None, observed)

    metadata = observed["metadata"] if observed else {}
    assert change.writes == ("ownerReferences" in metadata and OURS.items() <= metadata["labels"].items())
    assert not plan_owner_removal(REF, None, change.current).writes
    if change.writes:
        assert {
            **change.after,
            "metadata": {**change.after["metadata"], "ownerReferences": [{"uid": "1"}]},
        } == observed


@pytest.mark.parametrize(("voters", "action", "next_run_at"), [(3, "created", None), (2, "failed", 1030)])
def test_a_group_waits_for_its_turn_and_a_closed_gate_asks_for_another_run(voters, action, next_run_at):
    spec = Spec("etcd", (), [REF], {REF: "pod"}, "always", EtcdOptions(), False, "fail", False)
    snapshot = Snapshot({REF: {"a": "x"}}, {REF: None}, spec.restart_groups)
    verdict = count_voters(tuple(Member(str(n), str(n), False, True) for n in range(voters)))
    guards = Guards(gate=lambda change: through_gate(change, verdict), turn=lambda change: change)
    _ungated, group = batches(spec, snapshot)

    waiting = plan(spec, group, guards, replace(snapshot, turn_in=5), 1000)
    (outcome,) = map(guarded, plan(spec, group, guards, snapshot, 1000).changes)
    last = plan(spec, group, guards, replace(snapshot, rounds=[[outcome]]), 1000)

    assert (list(waiting.changes), waiting.again_at) == ([], 1005)
    assert (outcome.action, last.again_at, last.next_run_at) == (action, None, next_run_at)
