"""catalog_registry meets the catalogs that a release runs. tests/node/upgrade has the same with real pods."""

import pytest

from integration.catalog.helpers import IMAGE, ROOTS, Place, actions, content, source
from integration.upgrade.helpers import assert_nothing_to_do, marks_in, stored
from soak.workloads import Workloads
from testbed import faults, webhooks
from testbed.fault_proxy import FaultProxy
from testbed.manifests import secret

pytestmark = pytest.mark.one_way
MODULE = "catalog_registry"
SERVER = "registry.example/server:v1"
IMAGES = dict.fromkeys(("configmap_server_image", "opm_image", "util_image"), SERVER)
COLLECTIONS = [root.replace("/namespaces/{}", "") for root in ROOTS.values()]
EXTRACTED = {"extractContent": {"catalogDir": "/configs", "cacheDir": "/tmp/cache"}}
LONG_AGO = "2020-01-01T00:00:00Z"


@pytest.mark.parametrize("mode", ["standalone", "beside_olm"])
def test_serving_registries_move_to_fixed_versions_once_and_can_be_removed(
    cluster, api, namespace, release, module, mode
):
    name = namespace()
    api.add(
        secret(name, "login", {".dockerconfigjson": '{"auths": {}}'}, type="kubernetes.io/dockerconfigjson")
    )
    polled = source(
        "polled",
        labels={"tier": "a"},
        annotations={"example.com/note": "b"},
        secrets=["login"],
        updateStrategy={"registryPoll": {"interval": "1h"}},
    )
    sources = [
        source(configMap="content", displayName="Cat"),
        polled,
        source("extracted", grpcPodConfig=EXTRACTED),
    ]
    workloads = Workloads(api, name, dict.fromkeys((SERVER, IMAGE), "sha256:old"))
    with FaultProxy(cluster) as proxy:
        proxy.inject(faults.first(workloads.step), workloads.is_watched)
        options = {"mode": mode, "startup_timeout": 99, "kubeconfig": proxy.kubeconfig, **IMAGES}
        place = Place(api, name, module, **options)
        release.module(MODULE, {"namespace": name, "definition": [*sources, content("widget")], **options})

        # New content, and a poll that finds a new digest, leave the marks of a registry that has been
        # updated.
        workloads.digests[IMAGE] = "sha256:new"
        if mode == "standalone":
            place.patch("CatalogSource/polled/status", {"status": {"latestImageRegistryPoll": LONG_AGO}})
        else:
            place.patch(
                "Deployment/polled", {"metadata": {"annotations": {"reconcile.kube/polled-at": LONG_AGO}}}
            )
        definition = [*sources, content("gadget")]
        release.module(MODULE, {"namespace": name, "definition": definition, **options})
        assert marks_in(stored(api, name, *COLLECTIONS)) == {
            *(
                "module",
                "catalog",
                "place",
                "manifest-keys",
                "mode",
                "settings",
                "pull-secrets",
                "created-for",
            ),
            *("replaced-version", "content", "restart"),
            *(("original-spec", "polled-at") if mode == "beside_olm" else ()),
        }

        # With no manifests and no options, all that the run knows is what the release stored.
        remembering = Place(api, name, module, kubeconfig=proxy.kubeconfig)
        assert actions(remembering.ensure()) == {
            **{f"Deployment/{catalog}": "updated" for catalog in ("cat", "polled", "extracted")},
            f"ConfigMap/{place.read_by_pod()}": "created",
            "Role/cat-configmap-reader": "updated",
        }
        assert place[f"ConfigMap/{place.read_by_pod()}"]["data"] == content("gadget")["data"]
        assert place.template("polled")["spec"]["containers"][0]["image"].endswith("@sha256:new")
        for run in (lambda: place.ensure(*definition), remembering.ensure):
            with cluster.requests() as seen:
                result = run()
            assert_nothing_to_do(result, seen)
            assert [(entry["mode"], entry["healthy"]) for entry in result["catalogs"]] == [(mode, True)] * 3
        assert remembering.info()["healthy"]

        for catalog in ("cat", "polled", "extracted"):
            remembering.ensure(name=catalog, state="absent")
    assert place.objects() == set()


def test_a_catalog_that_olm_runs_stays_as_it_is(cluster, api, namespace, release, module):
    place = Place(api, namespace(), module, wait=False)
    definition = [source(configMap="content"), content(), source("image")]
    release.module(MODULE, {"namespace": place.name, "definition": definition, "mode": "olm", "wait": False})
    for manifests in (definition, []):
        with cluster.requests() as seen:
            result = place.ensure(*manifests)
        assert_nothing_to_do(result, seen)
        assert [entry["mode"] for entry in result["catalogs"]] == ["olm", "olm"]
    place.ensure(*definition, state="absent")
    assert place.objects() == set()


def test_default_images_change_only_the_deployments_that_use_them_and_only_once(
    cluster, api, namespace, release, module
):
    place = Place(api, namespace(), module, wait=False)
    definition = [
        source(configMap="content"),
        content(),
        source("extracted", grpcPodConfig=EXTRACTED),
        source("plain"),
    ]
    release.module(MODULE, {"namespace": place.name, "definition": definition, "wait": False})
    plain = place.template("plain")

    changed = actions(place.ensure(*definition))
    assert {name for name in changed if name.startswith("Dep")} == {"Deployment/cat", "Deployment/extracted"}
    assert place.template("plain") == plain
    with cluster.requests() as seen:
        result = place.ensure(*definition)
    assert_nothing_to_do(result, seen)


def test_what_a_webhook_made_of_a_registry_is_still_not_drift(cluster, api, namespace, release, module):
    def to_mirror(deployment):
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "mirror.example/catalog:v1"

    place = Place(api, namespace(), module, wait=False, **IMAGES)
    with webhooks.mutating(cluster, [place.name], to_mirror, ["deployments"]):
        release.module(MODULE, {"namespace": place.name, "definition": [source()], "wait": False, **IMAGES})
        assert "admitted" in marks_in(place["Deployment/cat"])
        with cluster.requests() as seen:
            result = place.ensure(source())
    assert_nothing_to_do(result, seen)


def test_a_catalog_is_remembered_where_there_is_no_catalog_source_api(
    namespace, spare_clusters, release, module
):
    (bare,) = spare_clusters(1)
    options = {"kubeconfig": bare.kubeconfig, "wait": False}
    place = Place(bare.api, namespace.on(bare)(), module, **options)
    definition = [source(configMap="content", labels={"tier": "a"}), content()]
    release.module(MODULE, {"namespace": place.name, "definition": definition, **options, **IMAGES})
    assert "manifest" in marks_in(place["Deployment/cat"])

    assert actions(place.ensure(label_selector="tier=a"))["Deployment/cat"] == "updated"
    assert place[f"ConfigMap/{place.read_by_pod()}"]["data"] == content()["data"]
    with bare.requests() as seen:
        result = place.ensure(label_selector="tier=a")
    assert_nothing_to_do(result, seen)
    assert [entry["name"] for entry in result["catalogs"]] == ["cat"]
    place.ensure(name="cat", state="absent")
    assert place.objects() == set()
