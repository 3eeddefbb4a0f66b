"""What is someone else's stays as it is, also through `state: absent`."""

import pytest

from integration.catalog.helpers import IMAGE_OBJECTS, actions, conditions, content, failures, source
from testbed.manifests import rule
from testbed.processes import wait_for

pytestmark = pytest.mark.one_way
FROM_CONTENT = source(configMap="content")
THEIR_SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "cat"},
    "spec": {"ports": [{"port": 80}]},
}


def tie_as_olm_does(place, name, catalogs=("cat",)):
    uids = {catalog: place[f"CatalogSource/{catalog}"]["metadata"]["uid"] for catalog in catalogs}
    kind = {"apiVersion": FROM_CONTENT["apiVersion"], "kind": "CatalogSource"}
    owners = [{**kind, "name": catalog, "uid": uid} for catalog, uid in uids.items()]
    place.patch(f"ConfigMap/{name}", {"metadata": {"ownerReferences": owners}})


@pytest.mark.parametrize(
    "theirs", [THEIR_SERVICE, content("theirs"), source(image="theirs:v1")], ids=lambda theirs: theirs["kind"]
)
def test_a_conflict_stops_the_whole_catalog_until_it_is_adopted(cluster, place, theirs):
    place.add(theirs)
    with cluster.requests() as seen:
        assert (
            failures(place.ensure(FROM_CONTENT, content(), fails=True))[theirs["metadata"]["name"]][0]
            == "Conflict"
        )
        assert place.ensure(FROM_CONTENT, content(), on_conflict="skip")["summary"]["skipped"] == 1
    assert seen.writes == []
    changes = place.ensure(FROM_CONTENT, content(), on_conflict="adopt")["changes"]
    assert [change["kind"] for change in changes if change.get("reason") == "Adopted"] == [theirs["kind"]]
    assert not place.ensure(FROM_CONTENT, content())["changed"]


def test_another_modules_object_is_never_adopted(place):
    theirs = content()
    theirs["metadata"]["labels"] = {
        "app.kubernetes.io/managed-by": "reconcile.kube",
        "reconcile.kube/module": "resource_sync",
    }
    place.add(theirs)
    assert (
        "resource_sync"
        in failures(place.ensure(FROM_CONTENT, content(), on_conflict="adopt", fails=True))["content"][1]
    )
    assert place.ensure(FROM_CONTENT)["changed"]


@pytest.mark.parametrize("check", [True, False])
def test_two_catalogs_cannot_share_a_service(place, check):
    result = place.ensure(source("my-cat"), source("my.cat"), on_conflict="adopt", fails=True, check=check)
    assert failures(result) == {
        "my-cat": ("Conflict", "It serves the catalog my-cat; rename one of the two.")
    }
    assert "Deployment/my.cat" not in actions(result)


def test_stored_catalogs_are_served_without_touching_them(place):
    stored = place.add(source(labels={"tier": "a"}, updateStrategy={}))
    place.add(source("other"))
    assert actions(place.ensure(label_selector="tier=a")) == dict.fromkeys(IMAGE_OBJECTS, "created")
    now = place["CatalogSource/cat"]
    assert (now["spec"], now["metadata"]["labels"], now["metadata"].get("annotations")) == (
        stored["spec"],
        {"tier": "a"},
        None,
    )
    assert failures(place.ensure(name="nope", fails=True))["nope"][0] == "ObjectMissing"

    assert failures(place.ensure(name="cat", state="absent", fails=True))["cat"][0] == "Conflict"
    assert place.objects() == {"CatalogSource/cat", "CatalogSource/other"} and not place.status()
    place.ensure(name="cat", state="absent", on_conflict="adopt")
    assert place.objects() == {"CatalogSource/other"}


@pytest.mark.core
def test_absent_removes_what_we_made_and_then_has_nothing_to_do(cluster, place):
    place.ensure(FROM_CONTENT, content(), source("stays"))
    assert place.ensure(FROM_CONTENT, state="absent")["summary"]["deleted"] == 10
    assert {name.partition("/")[2].partition("-")[0] for name in place.objects()} == {"stays"}
    with cluster.requests() as seen:
        assert not place.ensure(FROM_CONTENT, state="absent")["changed"]
        assert not place.ensure(name="cat", namespace="never-existed", state="absent")["changed"]
        assert (
            "needs src, definition, content, name or label_selector"
            in place.ensure(state="absent", fails=True)["msg"]
        )
    assert seen.writes == []


def test_a_backup_made_from_our_configmap_is_not_ours(place):
    place.ensure(FROM_CONTENT, content())
    ours = place["ConfigMap/content"]
    place.add(
        {
            **ours,
            "metadata": {
                "name": "backup",
                **{part: ours["metadata"][part] for part in ("labels", "annotations")},
            },
        }
    )
    assert not place.ensure(FROM_CONTENT, content())["changed"]
    assert (
        failures(place.ensure(source(configMap="backup"), content(name="backup"), fails=True))["backup"][0]
        == "Conflict"
    )
    place.ensure(source(configMap="backup"), content(name="backup"), on_conflict="adopt")
    place.ensure(FROM_CONTENT, state="absent")
    assert place.objects() == {"ConfigMap/backup"}


def test_a_shared_configmap_goes_with_its_last_catalog(place):
    place.ensure(FROM_CONTENT, source("dog", configMap="content"), content())
    place.ensure(name="cat", state="absent")
    assert "ConfigMap/content" in place.objects()
    place.ensure(name="dog", state="absent")
    assert place.objects() == set()


def test_a_configmap_that_we_did_not_create_survives_although_olm_owns_it(place):
    for name in ("content", "earlier"):
        place.add(content(name=name))
    place.ensure(FROM_CONTENT, content(), mode="olm", on_conflict="adopt")
    for name in ("content", "earlier"):
        tie_as_olm_does(place, name)
    stored = place["CatalogSource/cat"]
    witness = {
        "name": "witness",
        "ownerReferences": place["ConfigMap/content"]["metadata"]["ownerReferences"],
    }
    place.add({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": witness})

    place.ensure(stored, state="absent")
    wait_for(lambda: "ServiceAccount/witness" not in place.objects(), "garbage collection")
    assert place.objects() == {"ConfigMap/content", "ConfigMap/earlier"}
    assert place["ConfigMap/earlier"]["metadata"].keys().isdisjoint({"ownerReferences", "annotations"})


def test_a_shared_configmap_outlives_the_catalog_that_olm_tied_it_to(place):
    place.ensure(FROM_CONTENT, content(), mode="olm")
    place.ensure(source("dog", configMap="content"), mode="beside_olm")
    tie_as_olm_does(place, "content")
    place.ensure(name="cat", state="absent")
    assert "ownerReferences" not in place["ConfigMap/content"]["metadata"]


def test_our_configmap_goes_in_one_run_with_both_catalogs_that_own_it(place):
    dog = source("dog", configMap="content")
    place.ensure(dog, content(), mode="olm")
    place.ensure(FROM_CONTENT, mode="olm")
    tie_as_olm_does(place, "content", ("cat", "dog"))
    place.ensure(FROM_CONTENT, dog, state="absent")
    assert place.objects() == set()


def test_their_configmap_stays_protected_until_all_its_catalogs_have_gone(place):
    both = (FROM_CONTENT, source("dog", configMap="content"))
    place.add(content())
    place.ensure(*both, mode="olm")
    tie_as_olm_does(place, "content", ("cat", "dog"))
    place.patch("CatalogSource/dog", {"metadata": {"finalizers": ["example.com/slow"]}})
    place.ensure(*both, state="absent")
    assert "Namespace" in [
        owner["kind"] for owner in place["ConfigMap/content"]["metadata"]["ownerReferences"]
    ]
    place.patch("CatalogSource/dog", {"metadata": {"finalizers": None}})
    place.ensure(*both, state="absent")
    assert "ownerReferences" not in place["ConfigMap/content"]["metadata"]


def test_a_misspelt_namespace_removes_nothing_from_the_default_one(cluster, place):
    place.ensure(source())
    typo = {**source(), "metadata": {"name": "cat", "namepsace": "staging"}}
    with cluster.requests() as seen:
        assert "Did you mean namespace?" in place.ensure(typo, state="absent", fails=True)["msg"]
        assert "Did you mean namespace?" in place.ensure(typo, fails=True)["msg"]
    assert seen.writes == []


def test_nothing_is_deleted_after_a_failed_read(cluster, place):
    place.ensure(FROM_CONTENT, content())
    rules = [{**rule("*", "*", group)} for group in ("apps", "operators.coreos.com")] + [
        rule("*", "namespaces services pods")
    ]
    user = cluster.user(roles={place.name: rules})
    with cluster.requests() as seen:
        assert (
            "configmaps"
            in place.ensure(FROM_CONTENT, state="absent", kubeconfig=user.kubeconfig, fails=True)["msg"]
        )
    assert seen.writes == []


def give_controller(place, kind_and_name):
    owner = place.add({"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "boss-"}})[
        "metadata"
    ]
    reference = {
        "apiVersion": "v1",
        "kind": "Secret",
        "name": owner["name"],
        "uid": owner["uid"],
        "controller": True,
    }
    place.patch(kind_and_name, {"metadata": {"ownerReferences": [reference]}})


def test_what_has_since_got_a_controlling_owner_stays_and_is_named(place):
    place.ensure(FROM_CONTENT, content())
    give_controller(place, "ConfigMap/content")
    assert (
        "Controlled by Secret boss-"
        in failures(place.ensure(FROM_CONTENT, content("other"), fails=True))["content"][1]
    )
    assert actions(place.ensure(source()))["ConfigMap/content"] == "skipped"
    give_controller(place, "Service/cat")
    kept = [
        change
        for change in place.ensure(source(), state="absent")["changes"]
        if change["action"] == "skipped"
    ]
    assert len(kept) == 2 and all("Secret boss-" in change["message"] for change in kept)
    assert place.objects() == {"ConfigMap/content", "Service/cat"}

    place.ensure(source("dog"), mode="olm")
    give_controller(place, "CatalogSource/dog")
    assert failures(place.ensure(name="dog", state="absent", fails=True))["dog"][0] == "Conflict"
    assert "CatalogSource/dog" in place.objects()


def test_absent_says_when_it_found_nothing_to_remove(place):
    place.ensure(source())
    for typo in ({"name": "cta"}, {"label_selector": "teir=a"}, {"definition": source("cta")}):
        (warning,) = place.ensure(state="absent", **typo)["warnings"]
        assert f"The namespace {place.name} has cat." in warning
    assert (
        "namespace oml does not exist"
        in place.ensure(source(), namespace="oml", state="absent")["warnings"][0]
    )
    removed = place.ensure(source(), state="absent")
    assert "warnings" not in removed and "Available" not in conditions(removed)


@pytest.mark.parametrize(
    ("kind", "words"), [("Pod", "has not stopped"), ("CatalogSource", "example.com/slow")]
)
def test_absent_fails_if_something_outlasts_the_wait(place, kind, words):
    place.ensure(source())
    pod = place.report_ready()["metadata"]["name"]
    place.patch(
        f"{kind}/{pod if kind == 'Pod' else 'cat'}", {"metadata": {"finalizers": ["example.com/slow"]}}
    )
    for _again in range(2):
        assert words in place.ensure(name="cat", state="absent", wait=True, wait_timeout=1, fails=True)["msg"]
