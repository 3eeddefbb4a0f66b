"""Beside OLM's real catalog operator.

RECONCILE_KUBE_OLM_CATALOG names its binary, RECONCILE_KUBE_OLM_CRDS its folder of CRDs.
"""

import os
import time
from pathlib import Path

import pytest
import yaml

from integration.catalog.file_catalogs import bundle, write
from integration.catalog.helpers import content, failures, source
from testbed import manifests
from testbed.node.traffic import Traffic, list_packages
from testbed.paths import ROOT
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


@pytest.mark.skipif(
    "RECONCILE_KUBE_OPM" not in os.environ, reason="the stand-in cannot answer OLM's resolver"
)
def test_olm_installs_and_upgrades_from_bundle_folders(cluster, api, olm, place, tmp_path):
    root = f"/apis/operators.coreos.com/v1alpha1/namespaces/{place.name}"
    groups = f"/apis/operators.coreos.com/v1/namespaces/{place.name}/operatorgroups"
    first = str(ROOT / "examples/bundles/widget-1.2.0")
    install = {"strategy": "deployment", "spec": {"deployments": []}}
    second = write(tmp_path / "second", bundle("1.3.0", replaces="widget.v1.2.0", install=install))

    def serve(*bundles, **options):
        return place.ensure(content=[{"name": "cat", "bundles": bundles}], mode="beside_olm", **options)

    def installed(csv):
        plans = api.list(f"{root}/installplans")
        done = [plan for plan in plans if plan.get("status", {}).get("phase") == "Complete"]
        status = api.get(f"{root}/subscriptions/widget").get("status", {})
        named = any(csv in plan["spec"]["clusterServiceVersionNames"] for plan in done)
        return named and status.get("installedCSV") == csv

    serve(first)
    cluster.service_address(place.name, "cat")
    meta = {"metadata": {"name": "widget"}}
    api.create(groups, {"apiVersion": "operators.coreos.com/v1", "kind": "OperatorGroup", **meta, "spec": {}})
    # OLM's other operator, which does not run here, would write this status.
    api.patch(
        f"{groups}/widget/status", {"status": {"namespaces": [""], "lastUpdated": "2020-01-01T00:00:00Z"}}
    )
    spec = {"name": "widget", "channel": "stable", "source": "cat", "sourceNamespace": place.name}
    subscription = {
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "Subscription",
        **meta,
        "spec": spec,
    }
    api.create(f"{root}/subscriptions", subscription)
    wait_for(lambda: installed("widget.v1.2.0"), "OLM to install the bundle", timeout=240, interval=0.5)
    assert api.find("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com")

    unrelated = write(tmp_path / "unrelated", bundle("2.0.0"))
    assert failures(serve(unrelated, fails=True))["cat"][0] == "WouldStrand"
    serve(first, second)
    wait_for(lambda: installed("widget.v1.3.0"), "OLM to upgrade", timeout=420, interval=0.5)
