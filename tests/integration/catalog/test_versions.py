"""The option `content`, the stored versions of every source, and what an update does to Subscriptions."""

import shutil
from functools import partial

import pytest

from integration.catalog.file_catalogs import bundle, entry, noise, package, write
from integration.catalog.helpers import IMAGE_OBJECTS, VERSIONS, Place, actions, content, failures, source
from testbed import definitions, manifests
from testbed.examples import page_examples
from testbed.guides import follow
from testbed.paths import ROOT
from testbed.processes import wait_for
from testbed.watching import Watcher

VERSION = "reconcile.kube/version"


def parts(place):
    return place.api.list(place.path("ConfigMap"), labelSelector=VERSION)


def stored(place):
    return {part["metadata"]["labels"][VERSION] for part in parts(place)}


def wanted(place):
    return place.template()["metadata"]["annotations"]["reconcile.kube/content"]


def changes(result):
    return result["catalogs"][0]["package_changes"]


def test_a_folder_is_stored_updated_and_removed(cluster, place, tmp_path):
    first = entry(tmp_path, package("widget"), package("old"))
    with cluster.requests() as seen:
        predicted = place.ensure(content=first, check=True)
    assert [write for write in seen.writes if "dryRun" not in write.uri] == []
    result = place.ensure(content=first)
    assert actions(result) == actions(predicted)
    assert changes(result) == {"added": ["old", "widget"], "removed": [], "heads": []}
    (part,) = parts(place)
    assert part["immutable"] is True
    assert place.objects() == {*IMAGE_OBJECTS, "CatalogSource/cat", VERSIONS}
    assert place["CatalogSource/cat"]["spec"] == {
        "sourceType": "grpc",
        "address": f"cat.{place.name}.svc:50051",
    }

    place.report_ready()
    place.ensure()
    reformatted = write(tmp_path / "other", {"a/b.yaml": package("old")[::-1], "c.yml": package("widget")})
    with cluster.requests() as seen:
        assert not place.ensure(content=[{"name": "cat", "src": reformatted}])["changed"]
        assert not place.ensure()["changed"]
    assert seen.writes == []
    assert [
        request for request in seen.all if request.resource == "configmaps" and request.verb == "get"
    ] == []
    assert place.verdict()["healthy"]

    second = entry(tmp_path / "second", package("widget", "1.0.0", "1.1.0"), package("new"))
    assert place.verdict(content=second)["reason"] == "StaleContent"
    result = place.ensure(content=second, diff=True)
    moved = {"package": "widget", "channel": "stable", "before": "widget.v1.0.0", "after": "widget.v1.1.0"}
    assert changes(result) == {"added": ["new"], "removed": ["old"], "heads": [moved]}
    assert "widget/stable: widget.v1.1.0" in str(result["diff"]) and "olm.bundle" not in str(result["diff"])

    place.ensure(content=[{"name": "cat", "src": str(tmp_path / "gone")}], state="absent")
    assert place.objects() == set()


@pytest.mark.one_way
def test_a_catalog_source_gives_the_other_fields(place, tmp_path):
    described = {"kind": "CatalogSource", "metadata": {"name": "cat"}}
    described["spec"] = {"priority": 7, "grpcPodConfig": {"nodeSelector": {"role": "infra"}}}
    place.ensure(described, content=entry(tmp_path, package("widget")), mode="beside_olm")
    assert place["CatalogSource/cat"]["spec"]["priority"] == 7
    assert place.template()["spec"]["nodeSelector"] == {"role": "infra"}
    assert not place.ensure()["changed"]
    assert "mode" in place.ensure(content=entry(tmp_path, package("widget")), mode="olm", fails=True)["msg"]


@pytest.mark.one_way
def test_bad_content_is_refused_before_any_write(cluster, place, tmp_path):
    with cluster.requests() as seen:
        result = place.ensure(source("other"), content=entry(tmp_path, package("widget")[:2]), fails=True)
    assert "catalog.json, package 'widget', channel 'stable'" in result["msg"] and seen.writes == []


@pytest.mark.one_way
def test_old_versions_go_and_a_rollback_goes_back_one(place, tmp_path):
    digests = []
    for number in range(5):
        place.ensure(content=entry(tmp_path, package(f"p{number}")), keep_versions=4)
        digests.append(wanted(place))
    # The Deployment's controller lets go of a ReplicaSet a moment after the update.
    wait_for(lambda: place.ensure() and stored(place) == set(digests[1:]), "the oldest version to go")

    for number in (3, 2, 1):
        result = place.ensure(name="cat", rollback=True)
        assert (wanted(place), changes(result)["added"]) == (digests[number], [f"p{number}"])
        place.ensure()
        assert wanted(place) == digests[number]
        place.report_ready(chosen=lambda pod: wanted(place) in pod["metadata"]["annotations"].values())
    assert "no earlier version" in place.ensure(name="cat", rollback=True, fails=True)["msg"]
    assert "needs name" in place.ensure(rollback=True, fails=True)["msg"]


@pytest.mark.one_way
def test_the_version_that_serves_outlasts_failed_updates(place, tmp_path):
    place.ensure(content=entry(tmp_path, package("good")), keep_versions=1)
    good = wanted(place)
    place.report_ready()
    for name in ("bad", "worse", "worst"):
        result = place.ensure(content=entry(tmp_path, package(name)), keep_versions=1)
        assert changes(result)["removed"] == ["good"] and good in stored(place)
    place.ensure(name="cat", rollback=True)
    assert wanted(place) == good


@pytest.mark.one_way
def test_a_rollback_mends_a_config_map_that_was_broken_by_hand(place):
    place.ensure(source(configMap="content"), content("one", note="kept"))
    served = wanted(place)
    place.patch("ConfigMap/content", {"data": {"packages": "]["}})
    assert failures(place.ensure(fails=True))["cat"][0] == "ConfigMapError"
    assert actions(place.ensure(name="cat", rollback=True)) == {"ConfigMap/content": "updated"}
    assert (
        place["ConfigMap/content"]["data"] == content("one", note="kept")["data"] and wanted(place) == served
    )


@pytest.mark.one_way
def test_a_large_bundle_is_stored_in_parts_that_are_repaired(place, tmp_path):
    large = [{"name": "cat", "bundles": [write(tmp_path, bundle("1.0.0", description=noise(1_500_000)))]}]
    place.ensure(content=large)
    first, second = (f"ConfigMap/{part['metadata']['name']}" for part in parts(place))
    place.delete(second)
    place.patch(first, {"metadata": {"labels": {"app.kubernetes.io/managed-by": None}}})
    assert failures(place.ensure(fails=True))["cat"][0] == "ObjectMissing"
    assert actions(place.ensure(content=large)) == {first: "updated", second: "created"}
    assert changes(place.ensure(content=entry(tmp_path / "small", package("gadget"))))["removed"] == [
        "widget"
    ]


@pytest.mark.one_way
def test_content_that_a_killed_run_left_is_removed(place, tmp_path):
    place.ensure(content=entry(tmp_path, package("widget")))
    part = place[f"ConfigMap/{parts(place)[0]['metadata']['name']}"]
    meta = {"name": "cat-abc-0", "labels": {**part["metadata"]["labels"], VERSION: "abc"}}
    place.add({**part, "metadata": {**meta, "annotations": part["metadata"]["annotations"]}})
    place.add({**part, "metadata": {"name": "backup", "labels": meta["labels"]}})
    assert actions(place.ensure()) == {"ConfigMap/cat-abc-0": "deleted"}


@pytest.fixture
def subscription(api, namespace, place):
    definitions.install(api, "subscriptions.operators.coreos.com")
    team = namespace("team")
    path = f"/apis/operators.coreos.com/v1alpha1/namespaces/{team}/subscriptions"
    spec = {"name": "widget", "channel": "stable", "source": "cat", "sourceNamespace": place.name}
    manifest = {"apiVersion": "operators.coreos.com/v1alpha1", "kind": "Subscription", "spec": spec}
    api.create(path, {**manifest, "metadata": {"name": "sub"}})
    status = {"installedCSV": "widget.v1.0.0", "lastUpdated": "2020-01-01T00:00:00Z"}
    api.patch(f"{path}/sub/status", {"status": status})
    return f"Subscription {team}/sub"


@pytest.mark.one_way
def test_an_update_that_strands_a_subscription_is_refused(cluster, place, subscription, tmp_path):
    place.ensure(source(configMap="content"), content("widget"))
    with cluster.requests() as seen:
        refused = [
            place.ensure(source(configMap="content"), content("gadget"), fails=True),
            place.ensure(content=entry(tmp_path, package("widget", "2.0.0")), fails=True),
        ]
    assert seen.writes == []
    for reason, message in (failures(result)["cat"] for result in refused):
        assert reason == "WouldStrand" and subscription in message
    assert not place.ensure(content=entry(tmp_path, package("widget", "1.0.0", "2.0.0"))).get("warnings")
    result = place.ensure(content=entry(tmp_path, package("gadget")), on_stranded="warn")
    assert subscription in result["warnings"][0] and result["changed"]


@pytest.mark.one_way
def test_without_the_right_to_list_subscriptions_it_says_so(
    cluster, api, module, place, subscription, tmp_path
):
    (role,) = [block.data for block in page_examples("docs/rbac.md", "catalog_registry")]
    user = cluster.user(roles={place.name: role["rules"]})
    limited = Place(api, place.name, module, wait=False, mode="standalone", kubeconfig=str(user.kubeconfig))
    assert not limited.ensure(content=entry(tmp_path, package("widget"))).get("warnings")
    (warning,) = limited.ensure(content=entry(tmp_path, package("gadget")))["warnings"]
    assert "was not checked" in warning and f"outside {place.name}" in warning


@pytest.mark.parametrize("in_process", [True, False])
def test_a_playbook_finds_the_folders_beside_itself(place, playbook, tmp_path, in_process):
    write(
        tmp_path / "files/catalog", {"a/b.yaml": package("gadget"), "README.md": "A", ".indexignore": "*.md"}
    )
    write(tmp_path / "bundles/widget", bundle("1.0.0"))
    (tmp_path / "bundles/widget/logo.png").write_bytes(b"\xff")
    entries = [{"name": "cat", "src": "catalog/", "bundles": ["bundles/widget"]}]
    task = {"reconcile.kube.catalog_registry": {"namespace": place.name, "content": entries, "wait": False}}
    run = playbook([task], in_process=in_process)
    assert run.rc == 0, run.output
    assert changes(run.results[0])["added"] == ["gadget", "widget"]


def test_the_guide_runs_as_shown(api, playbook, tmp_path):
    definitions.install(api, "catalogsources.operators.coreos.com")
    api.add(manifests.namespace("olm"))
    for folder in ("catalog", "bundles"):
        shutil.copytree(ROOT / "examples" / folder, tmp_path / folder)
    for name, block in zip(("catalog.yml", "dev.yml"), page_examples("docs/catalog-folder.md"), strict=True):
        (tmp_path / name).write_text(block.text)
    without_a_node = partial(playbook, vars={"catalog_registry_wait": False})
    assert [run.rc for run in follow("docs/catalog-folder.md", without_a_node)] == [0, 0, 0]
    api.delete("/api/v1/namespaces/olm")


@pytest.mark.one_way
def test_watch_repairs_stored_content_and_refuses_a_rollback(cluster, place, tmp_path):
    variables = {"catalog_registry_namespace": place.name, "catalog_registry_wait": False}
    files = {"catalog_registry_content": entry(tmp_path, package("widget"))}
    with Watcher(cluster.kubeconfig, {**variables, **files}) as watcher:
        watcher.printed("created Deployment")
        (part,) = parts(place)
        place.delete(f"ConfigMap/{part['metadata']['name']}")
        assert [one["data"] for one in wait_for(lambda: parts(place), timeout=60)] == [part["data"]]
    back = {"catalog_registry_name": "cat", "catalog_registry_rollback": True}
    with Watcher(cluster.kubeconfig, {**variables, **back}) as watcher:
        assert watcher.process.wait(120) == 2 and "in each pass" in watcher.output


@pytest.mark.one_way
def test_files_that_replace_an_image_must_serve_its_subscriptions(place, subscription, tmp_path):
    place.ensure(source())
    for blobs in (package("gadget"), package("widget", channel="fast"), package("widget", "2.0.0")):
        reason, message = failures(place.ensure(content=entry(tmp_path, blobs), fails=True))["cat"]
        assert reason == "WouldStrand" and subscription in message
    assert place.ensure(content=entry(tmp_path, package("widget", "1.0.0", "2.0.0")))["changed"]
