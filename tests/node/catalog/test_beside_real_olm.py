"""Beside OLM's real catalog operator.

RECONCILE_KUBE_OLM_CATALOG names its binary, RECONCILE_KUBE_OLM_CRDS its folder of CRDs.
"""

import os
import time
from pathlib import Path

import pytest
import yaml

from integration.catalog.helpers import content, failures, source
from testbed import manifests
from testbed.node.traffic import Traffic, list_packages
from testbed.processes import Server, wait_for

BINARY, CRDS = (os.environ.get(f"RECONCILE_KUBE_OLM_{name}") for name in ("CATALOG", "CRDS"))
pytestmark = [
    pytest.mark.one_way,
    pytest.mark.skipif(
        not (BINARY and CRDS), reason="needs RECONCILE_KUBE_OLM_CATALOG and RECONCILE_KUBE_OLM_CRDS"
    ),
]
FROM_CONTENT = source(configMap="content")
QUIET_SECONDS = 5


@pytest.fixture
def olm(cluster, api, namespace):
    """The running operator, under an identity of its own so that the audit log shows its writes."""
    for path in Path(CRDS).glob("operators.coreos.com_*.yaml"):
        api.install_crd(yaml.load(path.read_bytes(), yaml.CSafeLoader))
    user = cluster.user(cluster_rules=[manifests.rule("*", "*", "*")])
    command = [
        BINARY,
        "--kubeconfig",
        user.kubeconfig,
        "--namespace",
        namespace("global"),
        "--set-workload-user-id",
    ]
    server = Server(command, cluster.directory / "olm.log").start()
    yield server, user.name
    server.stop()


def test_neither_side_rewrites_the_others_objects(cluster, olm, place):
    server, olm_user = olm
    image, _ = cluster.push_catalog(f"{place.name}:v1", ["image"])

    def connected(name):
        cluster.service_address(place.name, name)
        return place.status(name).get("connectionState", {}).get("lastObservedState") == "READY"

    def pod_owners():
        return {pod["metadata"]["ownerReferences"][0]["kind"] for pod in place["Pod"]["items"]}

    def olm_wrote(seen):
        return {(write.resource, write.subresource) for write in seen.writes if write.namespace == place.name}

    with cluster.requests(olm_user) as seen:
        place.ensure(FROM_CONTENT, content("one"), source("img", image=image), mode="beside_olm")
        wait_for(lambda: connected("cat") and connected("img"), "OLM to connect", timeout=180, interval=0.5)
        with Traffic(cluster.service_address(place.name, "cat")) as traffic:
            place.ensure(FROM_CONTENT, content("two"))
        server.stop()
        server.start()
        time.sleep(QUIET_SECONDS)  # That nothing happens cannot be waited for.
    assert traffic.failures == []
    assert olm_wrote(seen) == {("catalogsources", "status")}
    assert not place.ensure()["changed"] and place.info()["healthy"]

    place.ensure(mode="olm")
    assert not [name for name in place.objects() if name.startswith("Deployment")]
    wait_for(lambda: pod_owners() == {"CatalogSource"}, "only OLM's pods")
    place.ensure(FROM_CONTENT, content("three"))
    with cluster.requests("reconcile-kube") as seen:
        place.ensure(FROM_CONTENT, content("three"), source("img", image=image))
        checked = place.info(query=True)
    assert seen.writes == []
    assert [entry["packages"] for entry in checked["catalogs"]] == [["three"], ["image"]]
    broken, _ = cluster.push_catalog(f"{place.name}:broken", behaviour="crash")
    assert failures(place.ensure(source("img", image=broken), fails=True))["img"][0] == "CrashLooping"

    with Traffic(cluster.service_address(place.name, "cat")) as traffic:
        place.ensure(FROM_CONTENT, content("four"), source("img", image=image), mode="beside_olm")
    assert traffic.failures == []
    wait_for(lambda: pod_owners() == {"ReplicaSet"}, "only our pods")
    assert list_packages(cluster.service_address(place.name, "cat")) == ["four"]
    assert place.ensure()["changes"] == []

    place.add(content(name="theirs"))
    place.patch("ConfigMap/theirs", {"metadata": {"labels": {"olm.managed": "true"}}})
    place.ensure(source("dog", configMap="theirs"), mode="olm")
    assert place["ConfigMap/theirs"]["metadata"]["ownerReferences"]
    place.ensure(source("dog"), source("img"), FROM_CONTENT, state="absent")
    wait_for(lambda: place.objects() == {"ConfigMap/theirs"}, "garbage collection")
    assert "ownerReferences" not in place["ConfigMap/theirs"]["metadata"]
