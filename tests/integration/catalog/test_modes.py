"""Who runs the registry: choosing, remembering and changing the mode, with and without OLM's API."""

import json
import socket

import pytest

from integration.catalog.helpers import (
    CONFIGMAP_OBJECTS,
    IMAGE_OBJECTS,
    VERSIONS,
    Place,
    actions,
    content,
    failures,
    run_as_olm_would,
    source,
)
from testbed import definitions
from testbed.manifests import rule
from testbed.namespaces import Namespaces

pytestmark = pytest.mark.one_way
FROM_CONTENT = source(configMap="content")


def catalog_operator():
    labels = {"app": "catalog-operator"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "olm", "image": "olm"}]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "olm", "namespace": "default", "labels": labels},
        "spec": spec,
    }


def test_the_mode_follows_the_cluster_as_olm_arrives(fresh_cluster, module):
    cluster = fresh_cluster()
    place = Place(cluster.api, Namespaces(cluster.api)(), module, wait=False, kubeconfig=cluster.kubeconfig)

    def mode(name):
        return place.ensure(source(name), check=True)["catalogs"][0]["mode"]

    # With no CatalogSource API, the registry's own objects remember the catalog.
    labelled = source(configMap="content", labels={"tier": "a"})
    place.ensure(labelled, content(), source("dog"))
    assert {name for name in place.objects() if "dog" not in name} == CONFIGMAP_OBJECTS | {
        "ConfigMap/content",
        VERSIONS,
    }
    place.delete("Deployment/cat")
    assert place.verdict(label_selector="tier=a")["reason"] == "ObjectMissing"
    assert actions(place.ensure()) == {"Deployment/cat": "created"}
    assert "no CatalogSource API" in failures(place.ensure(source(), mode="olm", fails=True))["cat"][1]
    assert place.ensure(name="dog", state="absent")["summary"]["deleted"] == 5

    definitions.install(cluster.api, "catalogsources.operators.coreos.com")
    place.ensure()
    assert place["CatalogSource/cat"]["spec"] == labelled["spec"]
    assert place["Service/cat"]["metadata"]["ownerReferences"][0]["kind"] == "CatalogSource"
    assert mode("new") == "standalone"

    operator = cluster.api.add(catalog_operator())
    assert mode("new") == "olm"
    assert "beside_olm" in failures(place.ensure(fails=True))["cat"][1]
    cluster.api.delete(cluster.api.path(operator))

    cluster.api.install_crd(definitions.CLUSTER_VERSIONS)
    assert mode("new") == "standalone"
    cluster.api.add(
        {"apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion", "metadata": {"name": "version"}}
    )
    assert mode("new") == "olm"
    assert "ClusterVersion" in failures(place.ensure(source("new"), mode="standalone", fails=True))["new"][1]


def test_a_user_who_cannot_look_for_olm_is_asked_for_the_mode_once(cluster, place):
    user = cluster.user(roles={place.name: [rule("*", "*", "*")]})
    assert failures(place.ensure(source(), kubeconfig=user.kubeconfig, fails=True))["cat"][1].startswith(
        "mode: set it"
    )
    place.ensure(source(), kubeconfig=user.kubeconfig, mode="standalone")
    assert not place.ensure(source(), kubeconfig=user.kubeconfig)["changed"]


@pytest.mark.core
def test_beside_olm_stores_an_address_and_remembers_the_rest(cluster, place):
    icon = {"base64data": "aWNvbg==", "mediatype": "image/png"}
    original = source(
        displayName="Cat", icon=icon, priority=3, updateStrategy={"registryPoll": {"interval": "1h"}}
    )
    place.ensure(original, mode="beside_olm")
    stored = place["CatalogSource/cat"]
    address = f"cat.{place.name}.svc:50051"
    assert stored["spec"] == {
        "sourceType": "grpc",
        "address": address,
        "displayName": "Cat",
        "icon": icon,
        "priority": 3,
    }
    assert "status" not in stored and place.objects() == IMAGE_OBJECTS | {"CatalogSource/cat"}
    with cluster.requests() as seen:
        for definition in ([], [original], [json.dumps(stored)]):
            assert place.ensure(*definition)["catalogs"][0]["mode"] == "beside_olm"
    assert seen.writes == []
    place.ensure(mode="standalone")
    assert place["CatalogSource/cat"]["spec"] == original["spec"]


def test_a_registry_stays_while_its_catalog_has_only_its_address(place):
    place.ensure(source(), mode="beside_olm")
    place.patch("CatalogSource/cat", {"metadata": {"annotations": {"reconcile.kube/original-spec": None}}})
    assert "spec.address" in failures(place.ensure(fails=True))["cat"][1]
    assert actions(place.ensure(source())) == {"CatalogSource/cat": "updated"}


def test_the_check_sees_a_spec_that_differs_behind_many_labels(place):
    place.add(source(labels={"a": "b"}))
    run_as_olm_would(place)
    labels = dict.fromkeys("abcdefghijkl", "x")
    assert place.verdict(source(labels=labels))["healthy"]
    assert place.verdict(source(labels=labels, priority=5))["reason"] == "Drifted"


def test_olm_mode_stores_the_manifests_and_nothing_else(place):
    place.ensure(
        {**FROM_CONTENT, "spec": {**FROM_CONTENT["spec"], "updateStrategy": {}}}, content(), mode="olm"
    )
    assert place.objects() == {"CatalogSource/cat", "ConfigMap/content"}
    assert place["CatalogSource/cat"]["spec"] == FROM_CONTENT["spec"] and not place.status()
    assert place["ConfigMap/content"]["metadata"]["labels"]["olm.managed"] == "true"
    assert (
        "95Mi" in failures(place.ensure(source(grpcPodConfig={"memoryTarget": "100M"}), fails=True))["cat"][1]
    )


def test_a_handover_to_olm_and_back_keeps_a_server_until_the_other_is_ready(place):
    place.ensure(source(), mode="beside_olm")
    place.report_ready()
    assert actions(place.ensure(mode="olm"))["Deployment/cat"] == "skipped"
    assert place["CatalogSource/cat"]["spec"] == source()["spec"]
    assert place["Service/cat"]["metadata"]["labels"] == {"olm.managed": "true"}
    run_as_olm_would(place)
    assert actions(place.ensure(wait=True)) == {"Deployment/cat": "deleted"}
    assert [pod["metadata"]["name"] for pod in place.pods()] == ["cat-olm"]

    assert actions(place.ensure(mode="beside_olm"))["Pod/cat-olm"] == "skipped"
    place.report_ready()
    assert actions(place.ensure(wait=True)) == {"Pod/cat-olm": "deleted"}


def test_the_check_judges_olms_pod_of_the_wanted_version_with_read_rights_alone(cluster, place):
    place.add(source())
    run_as_olm_would(place)
    rules = [rule("get list", "namespaces pods services configmaps"), rule("list", "deployments", "apps")]
    reader = cluster.user(
        roles={place.name: [*rules, rule("list", "catalogsources", "operators.coreos.com")]}
    )
    assert place.verdict(source(), kubeconfig=reader.kubeconfig)["healthy"]

    place.patch("CatalogSource/cat/status", {"status": {"connectionState": {"lastObservedState": "READY"}}})
    place.patch("CatalogSource/cat", {"spec": {"image": "registry.example/catalog:v2"}})
    assert place.verdict()["reason"] == "Drifted"
    refusal = (
        'error creating new pod: cat-: pods "cat-" is forbidden: no PriorityClass with name nope was found'
    )
    place.patch("CatalogSource/cat/status", {"status": {"reason": "RegistryServerError", "message": refusal}})
    assert failures(place.ensure(wait=True, fails=True))["cat"] == ("PodRejected", f"OLM reports: {refusal}")


def test_the_check_says_when_olm_has_missed_an_edit_or_cannot_connect(place):
    version = place.add(content())["metadata"]["resourceVersion"]
    place.add(FROM_CONTENT)
    run_as_olm_would(place, **{"olm.configMapResourceVersion": version})
    assert place.verdict()["healthy"]
    connection = {
        "lastObservedState": "TRANSIENT_FAILURE",
        "lastConnect": "2020-01-01T00:00:00Z",
        "address": "cat.olm.svc:50051",
    }
    place.patch("CatalogSource/cat/status", {"status": {"connectionState": connection}})
    assert "is ready, but OLM cannot reach" in place.verdict()["message"]
    place.patch("ConfigMap/content", {"data": content("gadget")["data"]})
    verdict = place.verdict()
    assert verdict["reason"] == "StaleContent" and "olm.managed=true" in verdict["message"]


def test_an_address_is_healthy_only_while_it_answers(place):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        assert place.ensure(source(address=address), wait=True)["catalogs"][0]["healthy"]
        assert place.status()["connectionState"]["lastObservedState"] == "READY"
    assert place.verdict()["reason"] == "NotServing"
    assert "Connection refused" in failures(place.ensure(wait=True, fails=True))["cat"][1]
    assert place.status()["connectionState"]["lastObservedState"] == "TRANSIENT_FAILURE"
