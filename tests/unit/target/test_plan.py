from ansible_collections.reconcile.kube.plugins.module_utils.engine.ownership import owner_labels
from ansible_collections.reconcile.kube.plugins.module_utils.kube.resources import CONFIG_MAP, Ref
from ansible_collections.reconcile.kube.plugins.module_utils.target.plan import plan, plan_release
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
    {"metadata": METADATA}, optional={"data": DATA, "binaryData": st.just({"z": "eA=="}), "immutable": st.booleans()}
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@seeded
@given(st.none() | DATA, st.sampled_from(["fail", "skip", "adopt"]), OBSERVED)
def test_applying_a_plan_leaves_nothing_to_do_and_harms_nothing_foreign(data, on_conflict, observed):
    change = plan(REF, data, on_conflict, observed)
    result = change.current

    assert not plan(REF, data, on_conflict, result).writes
    if change.action in ("created", "updated", "unchanged") and data is not None:
        assert (result.get("data", {}), "binaryData" in result) == (data, False)
    if change.writes and observed:
        labels = observed["metadata"]["labels"]
        assert OURS.items() <= labels.items() or (on_conflict == "adopt" and labels != SYNCED)
    if change.action == "updated":
        assert result["metadata"] == {**observed["metadata"], "labels": {**observed["metadata"]["labels"], **OURS}}


@seeded
@given(OBSERVED)
def test_a_release_takes_only_the_owners_and_only_from_what_is_ours(observed):
    change = plan_release(REF, False, observed)

    metadata = observed["metadata"] if observed else {}
    assert change.writes == ("ownerReferences" in metadata and OURS.items() <= metadata["labels"].items())
    assert not plan_release(REF, False, change.current).writes
    if change.writes:
        assert {**change.after, "metadata": {**change.after["metadata"], "ownerReferences": [{"uid": "1"}]}} == observed
