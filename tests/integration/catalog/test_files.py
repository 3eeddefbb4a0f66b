"""Manifests as people keep them: beside other kinds, in folders, and with slips that would drop a part."""

import json

import pytest
import yaml

from integration.catalog.helpers import content, failures, source
from testbed.manifests import secret

pytestmark = pytest.mark.one_way
FROM_CONTENT = source(configMap="content")
SUBSCRIPTION = {
    "apiVersion": "operators.coreos.com/v1alpha1",
    "kind": "Subscription",
    "metadata": {"name": "widget"},
}


def names(result):
    return [entry["name"] for entry in result["catalogs"]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (yaml.safe_dump(source()) + yaml.safe_dump(source("dog")), "duplicate key 'apiVersion' at line 8"),
        (
            json.dumps(source()).replace('"image"', '"image": "other:v1",\n"image"'),
            "duplicate key 'image' at line 2",
        ),
    ],
    ids=["missing separator", "json"],
)
def test_a_duplicate_key_is_refused_with_its_line(place, tmp_path, text, words):
    (tmp_path / "catalogs").write_text(text)
    assert words in place.ensure(src=tmp_path / "catalogs", fails=True)["msg"]
    assert words in place.ensure(text, fails=True)["msg"]
    assert place.objects() == set()


@pytest.mark.parametrize(
    ("packages", "reason", "words"),
    [
        (
            "- packageName: a\n  CHANNELS\n  packageName: b\n  CHANNELS",
            "ConfigMapError",
            "duplicate key 'packageName' at line 3",
        ),
        (
            "- packageName: a\n  CHANNELS\n---\n- packageName: b\n  CHANNELS",
            "ConfigMapError",
            "more than one YAML document",
        ),
        ("# - packageName: a", "Empty", "no package to serve"),
        ("- name: a\n  CHANNELS", "Empty", "packageName is missing"),
    ],
    ids=["duplicate key", "second document", "commented out", "mistyped field"],
)
def test_content_that_would_lose_its_packages_never_replaces_what_serves(place, packages, reason, words):
    place.ensure(FROM_CONTENT, content())
    before = place["ConfigMap/content"], place.template()
    lossy = content()
    lossy["data"]["packages"] = packages.replace(
        "CHANNELS", "channels: [{name: stable, currentCSV: widget.v1.0.0}]"
    )
    found = failures(place.ensure(FROM_CONTENT, lossy, fails=True))["cat"]
    assert found[0] == reason and words in found[1]
    assert (place["ConfigMap/content"], place.template()) == before
    place.patch("ConfigMap/content", {"data": lossy["data"]})
    assert place.verdict()["reason"] == reason


def test_other_kinds_are_passed_over_with_one_warning_and_no_secret(place):
    login = secret(place.name, "login", {}) | {"stringData": {"password": "hunter2"}}
    text = yaml.safe_dump_all(
        [{"kind": "Namespace", "metadata": {"name": place.name}}, source(), SUBSCRIPTION, login]
    )
    result = place.ensure(text, diff=True)
    (warning,) = result["warnings"]
    assert (
        names(result) == ["cat"] and f"Namespace {place.name}, Subscription widget, Secret login" in warning
    )
    damaged = place.ensure('{"kind":"Secret", "data": {"password": !hunter2 x}}', fails=True)
    assert "hunter2" not in json.dumps([result, damaged])
    assert (
        "CatalogSorce" in place.ensure(source(), {**source("dog"), "kind": "CatalogSorce"}, fails=True)["msg"]
    )


@pytest.mark.parametrize("in_process", [True, False])
def test_src_may_be_a_folder_with_json_objects_that_follow_each_other(place, playbook, tmp_path, in_process):
    folder = tmp_path / "files/catalogs"
    folder.mkdir(parents=True)
    (folder / "cat.yaml").write_text(yaml.safe_dump(FROM_CONTENT))
    (folder / "more.json").write_text(
        "\n".join(json.dumps(one, indent=2) for one in (content(), source("dog")))
    )
    (folder / "README.md").write_text("Not: a: manifest")
    task = {"reconcile.kube.catalog_registry": {"src": "catalogs", "namespace": place.name, "wait": False}}
    run = playbook([task], in_process=in_process)
    assert run.rc == 0 and names(run.results[0]) == ["cat", "dog"], run.output
    (folder / "slip.yml").write_text("kind: A\nkind: B\n")
    assert "slip.yml: has the duplicate key 'kind' at line 2" in place.ensure(src=folder, fails=True)["msg"]
