"""Which images a registry runs: OLM's image template, the default servers, and the Secrets that pull them."""

import json

import pytest

from integration.catalog.helpers import IMAGE, actions, content, failures, run_as_olm_would, source
from testbed.manifests import rule, secret
from testbed.processes import wait_for

pytestmark = pytest.mark.one_way
TEMPLATE = "olm.catalogImageTemplate"
TEMPLATED = {TEMPLATE: "registry.example/catalog:v{kube_major_version}.{kube_minor_version}"}
EMPTY_ICON = {"base64data": "", "mediatype": ""}


@pytest.fixture
def filled(api):
    return "registry.example/catalog:v{major}.{minor}".format(**api.get("/version"))


def image_of(place):
    return place.template()["spec"]["containers"][0]["image"]


def test_in_olm_mode_the_image_is_olms(cluster, place, filled):
    manifest = source(annotations=TEMPLATED, priority=0, secrets=[], grpcPodConfig={"memoryTarget": "2048Mi"})
    place.ensure(manifest, mode="olm")
    # As after an upgrade of the cluster. OLM writes the whole spec, in its own spelling.
    edit = {"image": f"{filled}-next", "icon": EMPTY_ICON, "priority": None, "secrets": None}
    place.patch("CatalogSource/cat", {"spec": {**edit, "grpcPodConfig": {"memoryTarget": "2Gi"}}})
    run_as_olm_would(place, edit["image"])
    with cluster.requests() as seen:
        for definition in ([manifest], []):
            assert (
                place.ensure(*definition, wait=True, wait_timeout=5)["catalogs"][0]["image"] == edit["image"]
            )
            assert place.verdict(*definition)["healthy"]
    assert seen.writes == []
    place.ensure(source())
    assert place["CatalogSource/cat"]["spec"] == {**source()["spec"], "icon": EMPTY_ICON}


def test_a_template_that_someone_else_added_is_not_fought(place, filled):
    place.ensure(source(), mode="olm")
    place.patch("CatalogSource/cat", {"metadata": {"annotations": TEMPLATED}, "spec": {"image": filled}})
    assert TEMPLATE in failures(place.ensure(source(), fails=True))["cat"][1]
    assert not place.ensure()["changed"]


@pytest.mark.parametrize("mode", ["standalone", "beside_olm"])
@pytest.mark.parametrize("image", [IMAGE, None])
def test_elsewhere_we_fill_in_the_template(cluster, place, filled, mode, image):
    manifest = source(annotations=TEMPLATED, image=image)
    place.ensure(manifest, mode=mode)
    assert image_of(place) == filled
    assert (TEMPLATE in place["CatalogSource/cat"]["metadata"]["annotations"]) == (mode == "standalone")
    place.patch("CatalogSource/cat", {"spec": {"icon": EMPTY_ICON}})
    place.report_ready()
    assert not place.ensure(manifest)["changed"] and not place.ensure()["changed"]
    assert place.verdict()["healthy"]


def test_a_source_that_is_taken_from_olm_loses_its_template(place, filled):
    place.add(source(annotations=TEMPLATED))
    place.ensure(mode="beside_olm", on_conflict="adopt")
    assert TEMPLATE not in place["CatalogSource/cat"]["metadata"]["annotations"] and image_of(place) == filled
    place.ensure(mode="olm")
    assert place["CatalogSource/cat"]["metadata"]["annotations"].items() >= TEMPLATED.items()


def test_a_mistyped_template_is_named(place):
    message = failures(place.ensure(source(annotations={TEMPLATE: "catalog:{kube_minor}"}), fails=True))[
        "cat"
    ][1]
    assert "{kube_minor_version}" in message and place.objects() == set()


def test_the_default_servers_are_releases(place):
    place.ensure(
        source(configMap="content"),
        content(),
        source("dog", grpcPodConfig={"extractContent": {"catalogDir": "/c"}}),
    )
    extracting = place.template("dog")["spec"]
    assert [
        image_of(place),
        extracting["containers"][0]["image"],
        extracting["initContainers"][0]["image"],
    ] == [
        f"quay.io/operator-framework/{name}"
        for name in ("configmap-operator-registry:v1.73.0", "opm:v1.73.0", "olm:v0.46.0")
    ]


def test_a_repair_run_keeps_the_tag_latest_only_if_someone_chose_it(place):
    latest = "quay.io/operator-framework/configmap-operator-registry:latest"
    place.ensure(source(configMap="content"), content(), source("dog"), configmap_server_image=latest)
    assert not place.ensure()["changed"]
    for name in ("cat", "dog"):  # As release 0.1.0 stored its defaults.
        settings = json.loads(
            place[f"Deployment/{name}"]["metadata"]["annotations"]["reconcile.kube/settings"]
        )
        settings.pop("version", None)
        place.patch(
            f"Deployment/{name}",
            {"metadata": {"annotations": {"reconcile.kube/settings": json.dumps(settings)}}},
        )
    assert actions(place.ensure()) == {"Deployment/cat": "updated"}
    assert image_of(place).endswith(":v1.73.0")


def test_a_failed_pull_names_the_secrets_at_fault(cluster, place):
    place.add(secret(place.name, "opaque", {"password": "hunter2"}))
    place.add(
        secret(place.name, "good", {".dockerconfigjson": "{}"}) | {"type": "kubernetes.io/dockerconfigjson"}
    )
    place.ensure(source(secrets=["missing", "opaque", "good"]))
    (pod,) = wait_for(place.pods, "the pod")
    waiting = {"waiting": {"reason": "ErrImagePull", "message": "401 Unauthorized"}}
    status = {
        "name": "registry-server",
        "image": IMAGE,
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": waiting,
    }
    place.patch(f"Pod/{pod['metadata']['name']}/status", {"status": {"containerStatuses": [status]}})
    for message in (place.verdict()["message"], failures(place.ensure(wait=True, fails=True))["cat"][1]):
        assert "/missing does not exist" in message and "/opaque has the type Opaque" in message
        assert "401" in message and "/good" not in message and "hunter2" not in message
    groups = ("apps", "operators.coreos.com", "networking.k8s.io", "rbac.authorization.k8s.io")
    rules = [
        rule("get list", "namespaces pods services configmaps serviceaccounts"),
        *(rule("list", "*", one) for one in groups),
    ]
    reader = cluster.user(roles={place.name: rules})
    assert "/opaque exists and has the type" in place.verdict(kubeconfig=reader.kubeconfig)["message"]
