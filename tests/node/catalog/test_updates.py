"""Real pods: updates lose no call, and a bad version never replaces a good one."""

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._catalog import observe

from integration.catalog.helpers import IMAGE_OBJECTS, actions, conditions, content, failures, source
from testbed.node import registry
from testbed.node.traffic import Traffic, list_packages
from testbed.processes import wait_for

pytestmark = pytest.mark.one_way


def packages(place):
    return {
        entry["name"]: entry["packages"] for entry in place.info(query=True)["catalogs"] if entry["healthy"]
    }


def pod_ids(place):
    return {
        pod["metadata"]["uid"] for pod in place["Pod"]["items"] if "deletionTimestamp" not in pod["metadata"]
    }


def test_no_call_is_lost_through_good_and_bad_updates(cluster, place):
    first, digest = cluster.push_catalog(f"{place.name}:v1", ["one"])
    second, _ = cluster.push_catalog(f"{place.name}:v2", ["two"])
    broken, _ = cluster.push_catalog(f"{place.name}:v3", behaviour="crash")
    from_content = source(configMap="content")

    result = place.ensure(from_content, content("one"), source("img", image=first))
    assert conditions(result) == {"Available": "True", "Progressing": "False", "Degraded": "False"}
    assert result["catalogs"][1]["image_id"].endswith(digest)
    assert place.status()["connectionState"]["lastObservedState"] == "READY"
    addresses = [cluster.service_address(place.name, name) for name in ("cat", "img")]

    with Traffic(addresses[0]) as to_content, Traffic(addresses[1]) as to_image:
        updated = [from_content, content("two"), source("img", image=second)]
        place.ensure(*updated)
        assert [list_packages(address) for address in addresses * 10] == [["two"]] * 20
        assert packages(place) == {"cat": ["two"], "img": ["two"]}
        with cluster.requests() as seen:
            assert not place.ensure(*updated)["changed"]
        assert seen.writes == []

        # One catalog changes its type while the other gets a version that never starts.
        result = place.ensure(source(image=first), source("img", image=broken), fails=True)
        ((reason, message),) = failures(result).values()
        assert (
            reason == "CrashLooping" and "fatal: told to crash" in message and "wait_timeout" not in message
        )
        assert conditions(result) == {"Available": "True", "Progressing": "False", "Degraded": "True"}
        assert {name for name in place.objects() if "img" not in name} == IMAGE_OBJECTS | {
            "CatalogSource/cat"
        }
        assert [list_packages(address) for address in addresses] == [["one"], ["two"]]
        assert place.verdict(name="img")["reason"] == "CrashLooping"
        assert place.ensure(source("img", image=second))["catalogs"][0]["healthy"]
    for traffic in (to_content, to_image):
        assert traffic.failures == [] and ["one"] in traffic.answers and ["two"] in traffic.answers

    by_address = source("via", address=f"cat.{place.name}.svc:50051")
    assert place.ensure(by_address)["catalogs"][0]["healthy"]
    assert place.verdict(name="via", query=True)["packages"] == ["one"]
    place.ensure(source(), source("img"), state="absent")
    assert place.objects() == {"CatalogSource/via"}
    assert place.verdict()["reason"] == "ObjectMissing"


def test_a_poll_follows_the_tag_and_leaves_an_unchanged_registry_alone(cluster, api, place):
    api.patch(
        f"/api/v1/namespaces/{place.name}",
        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}},
    )
    image, _ = cluster.push_catalog(f"{place.name}:latest", ["one"])
    cluster.add_pull_secret(place.name, "login")
    hourly = {"updateStrategy": {"registryPoll": {"interval": "1h"}}}
    extraction = {"extractContent": {"catalogDir": "/configs", "cacheDir": "/tmp/cache"}}
    private = image.replace(registry.HOST, registry.PRIVATE_HOST)
    place.ensure(source("beside", image=private, secrets=["login"], **hourly), mode="beside_olm", wait=False)
    place.ensure(source(image=image, grpcPodConfig=extraction, **hourly), wait=False)
    place.ensure()
    long_ago = "2020-01-01T00:00:00Z"

    def make_due():
        place.patch("CatalogSource/cat/status", {"status": {"latestImageRegistryPoll": long_ago}})
        place.patch(
            "Deployment/beside", {"metadata": {"annotations": {"reconcile.kube/polled-at": long_ago}}}
        )

    serving = pod_ids(place)
    make_due()
    assert not place.ensure()["changed"]
    assert pod_ids(place) == serving and place.status()["latestImageRegistryPoll"] > long_ago

    _, digest = cluster.push_catalog(f"{place.name}:latest", ["two"])
    with cluster.requests() as seen:
        place.ensure()
        make_due()
        assert "poll is due" in place.ensure(check=True)["warnings"][0]
    assert seen.writes == []
    result = place.ensure()
    assert actions(result) == {"Deployment/beside": "updated", "Deployment/cat": "updated"}
    assert [entry["image_id"].rpartition("@")[2] for entry in result["catalogs"]] == [digest, digest]
    assert packages(place) == {"beside": ["two"], "cat": ["two"]}

    api.delete(f"/api/v1/namespaces/{place.name}/secrets/login")
    make_due()
    result = place.ensure(fails=True)
    assert failures(result).keys() == {"beside"} and failures(result)["beside"][0] == "ImagePullFailed"
    assert conditions(result)["Available"] == "True"
    wait_for(lambda: not place.pods(""), "the polling pods to go")


def test_a_damaged_pod_is_replaced_without_waiting_out_its_back_off(cluster, place):
    image, _ = cluster.push_catalog(f"{place.name}:v1", ["one"])
    other, _ = cluster.push_catalog(f"{place.name}:other", ["other"])
    manifests = [source(configMap="content"), content("one"), source("img", image=image)]
    place.ensure(*manifests)
    place.delete("Role/cat-configmap-reader")
    place.delete(f"Pod/{place.pods()[0]['metadata']['name']}")
    edit = [{"op": "replace", "path": "/spec/containers/0/image", "value": other}]
    place.patch(f"Pod/{place.serving_pods('img')[0]}", edit)
    wait_for(
        lambda: "CrashLooping" in place.verdict(name="cat")["message"],
        "the new pod to be refused its content",
    )
    assert place.verdict(name="img")["reason"] == "Drifted"

    place.ensure(*manifests)
    assert packages(place) == {"cat": ["one"], "img": ["one"]}


@pytest.mark.one_way("in-process")
def test_no_call_is_lost_on_a_cluster_without_the_sleep_action(cluster, place, monkeypatch):
    monkeypatch.setattr(observe, "can_sleep_before_stop", lambda _version: False)
    place.ensure(source(configMap="content"), content("one"))
    assert "exec" in place.template()["spec"]["containers"][0]["lifecycle"]["preStop"]
    with Traffic(cluster.service_address(place.name, "cat")) as traffic:
        place.ensure(source(configMap="content"), content("two"))
    assert traffic.failures == [] and ["two"] in traffic.answers
