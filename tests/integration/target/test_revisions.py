from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.manifests import configmap


@pytest.fixture
def place(namespace):
    return namespace("etcd")


@pytest.fixture
def store(module, place):
    def run(text, *, check=False, **options):
        entries = [
            {"name": "pod", "template": f"a: {text}"},
            {"name": "spare", "template": "a: b", "gated": False},
        ]
        arguments = {"namespace": place, "configmaps": entries, "revisions": 2, "quorum_gate": "never"}
        return module("target_config", {**arguments, **options}, check=check)

    return run


@pytest.fixture
def stored(api, place):
    def read():
        listed = api.list(f"/api/v1/namespaces/{place}/configmaps?labelSelector=reconcile.kube/revision-of")
        assert all(one["immutable"] for one in listed)
        return {one["metadata"]["name"]: one["data"]["pod.yaml"] for one in listed}

    return read


def test_each_new_content_gets_the_next_number_and_old_ones_are_pruned(cluster, store, stored):
    for number, text in enumerate(["one", "two", "one"], 1):
        before = stored()
        predicted = store(text, check=True)
        assert stored() == before
        result = store(text)
        assert result["revision"] == predicted["revision"] == {"pod": number}
        assert result["changes"] == predicted["changes"]
    assert stored() == {"pod-2": "a: two", "pod-3": "a: one"}

    with cluster.requests() as seen:
        again = store("one")
    assert (again["changed"], again["revision"], seen.writes) == (False, {"pod": 3}, [])


@pytest.mark.one_way
def test_a_revision_that_a_node_uses_outlives_pruning_and_removal(api, place, store, stored):
    store("one")
    used = {"metadata": {"annotations": {"reconcile.kube/used-by": "kube-system/etcd-a"}}}
    api.patch(f"/api/v1/namespaces/{place}/configmaps/pod-1", used)

    for text in ("two", "three"):
        store(text, revisions=1)
    assert stored() == {"pod-1": "a: one", "pod-3": "a: three"}

    assert not store("", state="absent")["failed"]
    assert stored() == {"pod-1": "a: one"}


@pytest.mark.one_way
def test_what_was_deleted_or_edited_is_mended_under_the_same_number(api, place, store, stored):
    store("one", revisions=0)
    assert store("one")["revision"] == {"pod": 1}
    path = f"/api/v1/namespaces/{place}/configmaps/pod"
    for disturb in (
        lambda: api.delete(f"{path}-1"),
        lambda: api.delete(path),
        lambda: api.patch(path, {"data": {"pod.yaml": "a: edited"}}),
    ):
        disturb()
        result = store("one")
        assert (result["changed"], result["revision"], stored()) == (True, {"pod": 1}, {"pod-1": "a: one"})


@pytest.mark.one_way
def test_runs_at_once_never_give_one_number_two_contents(store, stored):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda at: store(at, revisions=1), range(24)))

    numbers = {at: result["revision"]["pod"] for at, result in enumerate(results) if not result["failed"]}
    assert len(set(numbers.values())) == len(numbers) > 1
    assert all(numbers.get(int(text[3:])) in (None, int(name[4:])) for name, text in stored().items())


@pytest.mark.one_way
def test_someone_elses_configmap_of_that_name_stays_and_nothing_is_pruned(api, place, store, stored):
    store("one")
    api.add(configmap(place, "pod-2", {"theirs": "yes"}))

    result = store("two", revisions=1, on_conflict="adopt")

    assert result["failed"] and "another ConfigMap has it" in result["msg"]
    assert api.get(f"/api/v1/namespaces/{place}/configmaps/pod-2")["data"] == {"theirs": "yes"}
    assert (stored(), result["revision"]) == ({"pod-1": "a: one"}, {"pod": 1})


@pytest.mark.one_way
def test_a_closed_gate_makes_no_revision(store, stored):
    store("one")
    result = store("two", quorum_gate="always")
    assert (result["failed"], result["revision"], stored()) == (True, {"pod": 1}, {"pod-1": "a: one"})


@pytest.mark.one_way
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"revisions": -1}, "revisions: must be"),
        ({"configmaps": [{"name": "p" * 64, "template": "a: b"}]}, "at most 63"),
        (
            {"configmaps": [{"name": name, "template": "a: b"} for name in ("pod", "pod-7")]},
            "a revision of pod",
        ),
    ],
)
def test_bad_input_is_refused(store, options, cause):
    result = store("one", **options)
    assert result["failed"] and cause in result["msg"] and not result["changed"]
