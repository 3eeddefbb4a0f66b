"""Real pods: registries that a release started lose no call when today's code takes them over."""

import contextlib

import pytest

from integration.catalog.helpers import Place, content, failures, source
from integration.upgrade.helpers import Release, assert_nothing_to_do
from testbed import definitions
from testbed.node.traffic import Traffic
from testbed.processes import wait_for
from testbed.releases import RELEASES

pytestmark = pytest.mark.one_way


@pytest.mark.parametrize("version", RELEASES)
def test_a_registry_rolls_once_and_answers_throughout(cluster, api, namespace, module, version):
    definitions.install(api, "catalogsources.operators.coreos.com")
    place = Place(api, namespace("olm"), module, wait_timeout=120)
    image, _ = cluster.push_catalog(f"{place.name}:v1", ["widget"])
    extraction = {"extractContent": {"catalogDir": "/configs", "cacheDir": "/tmp/cache"}}
    definition = [
        source(configMap="content"),
        content("widget"),
        source("extracted", image=image, grpcPodConfig=extraction),
        source("plain", image=image),
    ]
    names = ("cat", "extracted", "plain")
    task = {"namespace": place.name, "definition": definition, "wait_timeout": 120}
    Release(version, cluster.kubeconfig).module("catalog_registry", task)

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Traffic(cluster.service_address(place.name, name))) for name in names]
        place.ensure(*definition)
        with cluster.requests() as seen:
            result = place.ensure(*definition)
        assert_nothing_to_do(result, seen)
        assert [entry["packages"] for entry in place.info(query=True)["catalogs"] if entry["healthy"]] == [
            ["widget"]
        ] * 3

    for client in clients:
        assert (client.failures, {tuple(answer) for answer in client.answers}) == ([], {("widget",)})
    revisions = [
        int(place[f"Deployment/{name}"]["metadata"]["annotations"]["deployment.kubernetes.io/revision"])
        for name in names
    ]
    assert revisions == [2, 2, 2]
    assert "@sha256:" in place.template("plain")["spec"]["containers"][0]["image"]
    assert place[f"ConfigMap/{place.read_by_pod()}"]["immutable"]


@pytest.mark.parametrize("version", RELEASES)
def test_a_registry_outlasts_a_first_update_that_fails(cluster, api, namespace, module, version):
    definitions.install(api, "catalogsources.operators.coreos.com")
    place = Place(api, namespace("olm"), module, wait_timeout=120)
    good = {"namespace": place.name, "definition": [source(configMap="content"), content("good")]}
    Release(version, cluster.kubeconfig).module("catalog_registry", good)
    address = cluster.service_address(place.name, "cat")

    with Traffic(address) as traffic:
        result = place.ensure(source(configMap="content"), content("bad", standIn="crash"), fails=True)
    assert failures(result)["cat"][0] == "CrashLooping" and traffic.failures == []
    (old,) = place.serving_pods()
    place.delete(f"Pod/{old}")
    wait_for(lambda: not api.find(place.path(f"Pod/{old}")), "the old pod to go")
    with Traffic(address) as traffic:
        assert traffic.answers[0] == ["good"]
