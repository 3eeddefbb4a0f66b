"""After a failed update the old pod is deleted, as a drain does, and its version must come back."""

import pytest

from integration.catalog.file_catalogs import entry, noise, package
from integration.catalog.helpers import content, failures, source
from testbed import definitions
from testbed.node.traffic import Traffic, list_packages
from testbed.processes import wait_for

pytestmark = pytest.mark.one_way
LONG_AGO = "2020-01-01T00:00:00Z"
CRASH = [{"schema": "stand-in", "name": "crash"}]


def test_the_old_version_comes_back(cluster, place, tmp_path):
    image, _ = cluster.push_catalog(f"{place.name}:latest", ["good"])
    polled = source("polled", image=image, updateStrategy={"registryPoll": {"interval": "1h"}})
    others = [
        polled,
        source("edited", configMap="edited"),
        content("good", name="edited"),
        source(configMap="content"),
    ]
    place.ensure(*others, content("good"), content=entry(tmp_path, package("good"), name="files"))
    names = ("polled", "edited", "cat", "files")

    cluster.push_catalog(f"{place.name}:latest", behaviour="crash")
    place.patch("CatalogSource/polled/status", {"status": {"latestImageRegistryPoll": LONG_AGO}})
    crashing = entry(tmp_path, package("bad"), CRASH, name="files")
    result = place.ensure(*others, content("bad", standIn="crash"), content=crashing, fails=True)
    assert {name: reason for name, (reason, _message) in failures(result).items()} == dict.fromkeys(
        ("polled", "cat", "files"), "CrashLooping"
    )
    place.patch("ConfigMap/edited", {"data": {"packages": "]["}})

    lost = [pod for name in names for pod in place.serving_pods(name)]
    assert len(lost) == len(names)
    for pod in lost:
        place.delete(f"Pod/{pod}")
    # A scheduled run while the pods start must not take away what they need.
    place.ensure(wait=False, fails=True)
    wait_for(lambda: not any(place.api.find(place.path(f"Pod/{pod}")) for pod in lost), "the old pods to go")
    wait_for(lambda: all(map(place.serving_pods, names)), "the old versions to start again")
    for name in names:
        with Traffic(cluster.service_address(place.name, name)) as traffic:
            assert traffic.answers[0] == ["good"]
            assert place.ensure(name=name, rollback=True)["catalogs"][0]["healthy"]
        assert traffic.failures == [] and {tuple(answer) for answer in traffic.answers} == {("good",)}
    assert place.info()["healthy"]


def test_no_call_is_lost_through_updates_of_files_and_a_rollback(cluster, api, place, tmp_path):
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.patch(f"/api/v1/namespaces/{place.name}", {"metadata": {"labels": restricted}})
    large = package("large")
    large[0]["description"] = noise(1_500_000)
    place.ensure(content=entry(tmp_path, package("small")), keep_versions=2)
    address = cluster.service_address(place.name, "cat")
    with Traffic(address) as traffic:
        place.ensure(content=entry(tmp_path, large), keep_versions=2)
        assert list_packages(address) == ["large"]
        place.ensure(content=entry(tmp_path, package("bad"), CRASH), keep_versions=2, fails=True)
        place.ensure(content=entry(tmp_path, package("next")), keep_versions=2)
        place.ensure(name="cat", rollback=True)
        assert list_packages(address) == ["large"]
    assert traffic.failures == [] and ["bad"] not in traffic.answers and ["next"] in traffic.answers
    # The two parts of the large version.
    assert len(api.list(place.path("ConfigMap"), labelSelector="reconcile.kube/version")) == 2
    with cluster.requests() as seen:
        place.ensure()
    assert seen.writes == []


def test_an_image_without_packages_is_never_served(cluster, place):
    image, _ = cluster.push_catalog(f"{place.name}:latest", ["good"])
    empty, _ = cluster.push_catalog(f"{place.name}:empty", [])
    hourly = {"updateStrategy": {"registryPoll": {"interval": "1h"}}}
    result = place.ensure(source(image=image, **hourly), source("new", image=empty), fails=True)
    assert {name: reason for name, (reason, _message) in failures(result).items()} == {"new": "Empty"}
    assert failures(place.ensure(name="new", fails=True))["new"][0] == "Empty"

    template = place.template()
    with Traffic(cluster.service_address(place.name, "cat")) as traffic:
        assert failures(place.ensure(source(image=empty), fails=True))["cat"][0] == "Empty"
        assert place["CatalogSource/cat"]["spec"]["image"] == image
        cluster.push_catalog(f"{place.name}:latest", [])
        place.patch("CatalogSource/cat/status", {"status": {"latestImageRegistryPoll": LONG_AGO}})
        assert failures(place.ensure(name="cat", fails=True))["cat"][0] == "Empty"
    assert place.template() == template
    assert traffic.failures == [] and {tuple(answer) for answer in traffic.answers} == {("good",)}


def test_an_image_that_drops_a_subscribed_package_is_refused(cluster, api, place):
    definitions.install(api, "subscriptions.operators.coreos.com")
    for name in ("widget", "never-served"):
        spec = {"name": name, "source": "cat", "sourceNamespace": place.name}
        manifest = {"apiVersion": "operators.coreos.com/v1alpha1", "kind": "Subscription", "spec": spec}
        path = f"/apis/operators.coreos.com/v1alpha1/namespaces/{place.name}/subscriptions"
        api.create(path, {**manifest, "metadata": {"name": name}})
    both, _ = cluster.push_catalog(f"{place.name}:both", ["gadget", "widget"])
    one, _ = cluster.push_catalog(f"{place.name}:one", ["gadget"])
    place.ensure(source(image=both))

    template = place.template()
    reason, message = failures(place.ensure(source(image=one), fails=True))["cat"]
    assert reason == "WouldStrand" and "lose the package widget" in message and "never-served" not in message
    assert place.template() == template
    (warning,) = place.ensure(source(image=one), on_stranded="warn")["warnings"]
    assert "lose the package widget" in warning and place.template() != template
