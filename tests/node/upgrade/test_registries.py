"""Real pods: registries that a release started lose no call when today's code takes them over."""

import contextlib

import pytest

from integration.catalog.helpers import Place, content, source
from integration.upgrade.helpers import Release, assert_nothing_to_do
from testbed import definitions
from testbed.node import images
from testbed.node.traffic import Traffic
from testbed.releases import RELEASES

pytestmark = pytest.mark.one_way


@pytest.mark.parametrize("version", RELEASES)
def test_a_registry_rolls_at_most_once_and_answers_throughout(cluster, api, namespace, module, version):
    definitions.install(api, "catalogsources.operators.coreos.com")
    # The default images of 0.1.0.
    cluster.registry.push("operator-framework/configmap-operator-registry:latest", images.configmap_server())
    for name in ("opm", "olm"):
        cluster.registry.push(f"operator-framework/{name}:latest", images.stand_in())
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
    (plain_pod,) = place.pods("plain")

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
    assert max(revisions) <= 2
    assert [pod["metadata"]["uid"] for pod in place.pods("plain")] == [plain_pod["metadata"]["uid"]]
