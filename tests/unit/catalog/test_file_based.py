"""Reading, validating and rendering file-based catalogs, against what opm made of the same files."""

import base64
import json
import os
import random
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.bundles import SUBFOLDERS
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.fbc import load_catalog, stored_packages
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.packages import (
    package_changes,
    stranded,
)
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.semantic_versions import in_range
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure
from ansible_collections.reconcile.kube.plugins.module_utils._kube.files import MAX_TREE_BYTES, read_tree

from integration.catalog.file_catalogs import bundle, package, write
from testbed.paths import ROOT

RECORDED = json.loads((ROOT / "tests/recorded/file-based-catalogs.json").read_text())
# Only opm's parser refuses these, and it is given our JSON.
WE_ACCEPT = {
    "json-array",
    "json-stream-after-a-comment",
    "comment-before-first-separator",
    "channel-named-y-unquoted",
}
# opm serves these as a catalog with no package.
WE_REFUSE = {"mistyped-schemas-only", "template-instead-of-catalog", "empty-folder"}


def texts(path, subfolders=()):
    return read_tree("src", str(path), subfolders, lambda file: Path(file).read_text())


def load(folder, files=None, bundles=()):
    folders = [write(folder / f"bundle-{number}", one) for number, one in enumerate(bundles)]
    given = {} if files is None else texts(write(folder / "src", files))
    return load_catalog("content[0]", given, {one: texts(one, SUBFOLDERS) for one in folders})


def refusal(*arguments, **options):
    with pytest.raises(Failure) as caught:
        load(*arguments, **options)
    return caught.value.message


def heads(catalog, name="widget"):
    return {channel: one.head for channel, one in catalog.packages[name].channels.items()}


@pytest.mark.parametrize("case", RECORDED["serve"])
def test_the_verdict_is_opms(tmp_path, case):
    recorded = RECORDED["serve"][case]
    if case in WE_REFUSE:
        assert recorded["accepted"] and "has no package" in refusal(tmp_path, recorded["files"])
    elif case in WE_ACCEPT:
        assert not recorded["accepted"] and list(load(tmp_path, recorded["files"]).packages) == ["widget"]
    elif recorded["accepted"]:
        catalog = load(tmp_path, recorded["files"])
        served = [
            {"name": name, "defaultChannel": one.default_channel, "channels": heads(catalog, name)}
            for name, one in catalog.packages.items()
        ]
        assert served == recorded["packages"]
        assert package_changes(catalog.packages, stored_packages(catalog.text))["heads"] == []
    else:
        message = refusal(tmp_path, recorded["files"])
        assert any(f"src/{name}" in message for name in recorded["files"]), message


def comparable(blob):
    def decoded(one):
        is_object = one["type"] == "olm.bundle.object"
        return json.dumps(
            json.loads(base64.b64decode(one["value"]["data"])) if is_object else one, sort_keys=True
        )

    images = sorted((one["name"], one["image"]) for one in blob["relatedImages"])
    return {**blob, "properties": sorted(map(decoded, blob["properties"])), "relatedImages": images}


@pytest.mark.parametrize("case", RECORDED["render"])
def test_a_bundle_is_rendered_as_opm_renders_it(tmp_path, case):
    recorded = RECORDED["render"][case]
    if recorded["rendered"] is None:
        assert "bundle-0" in refusal(tmp_path, bundles=[recorded["files"]])
        return
    blobs = map(json.loads, load(tmp_path, bundles=[recorded["files"]]).text.splitlines())
    (rendered,) = [blob for blob in blobs if blob["schema"] == "olm.bundle"]
    assert comparable(rendered) == comparable(recorded["rendered"])


def test_bundles_get_their_channels_and_edges(tmp_path):
    bundles = [
        bundle("1.10.0", "stable, fast", "fast", skip_range=">=1.0.0 <1.10.0"),
        bundle("1.0.0", default="stable"),
        bundle("1.1.0", "beta", replaces="widget.v1.0.0"),
        bundle("1.2.0", replaces="widget.v1.1.0"),
    ]
    catalog = load(tmp_path, bundles=bundles)
    assert heads(catalog) == {"stable": "widget.v1.10.0", "fast": "widget.v1.10.0", "beta": "widget.v1.1.0"}
    assert catalog.packages["widget"].default_channel == "fast"
    assert load(tmp_path / "again", bundles=bundles[::-1]).digest == catalog.digest


def test_a_bundle_that_olm_could_not_receive_is_refused(tmp_path):
    assert not load(tmp_path, bundles=[bundle("1.0.0", description="x" * 1_200_000)]).warnings
    (warning,) = load(tmp_path, bundles=[bundle("1.0.0", description="x" * 2_000_000)]).warnings
    assert "bundle 'widget.v1.0.0'" in warning and "InstallPlan" in warning
    assert "bundle 'widget.v1.0.0': its manifests" in refusal(
        tmp_path, bundles=[bundle("1.0.0", description="x" * 2_100_000)]
    )


def test_a_default_channel_that_has_no_bundle_here_gives_way_to_the_first(tmp_path):
    catalog = load(tmp_path, bundles=[bundle("1.0.0", "fast,beta", default="stable")])
    assert catalog.packages["widget"].default_channel == "fast"


def test_no_upgrade_is_made_up_between_bundles(tmp_path):
    assert "several heads" in refusal(tmp_path, bundles=[bundle("1.0.0"), bundle("1.1.0")])


def test_a_bundle_joins_a_package_of_src(tmp_path):
    catalog = load(tmp_path, {"c.yaml": package("widget")}, [bundle("1.1.0", replaces="widget.v1.0.0")])
    assert heads(catalog) == {"stable": "widget.v1.1.0"}


def test_order_and_format_do_not_change_the_digest(tmp_path):
    blobs = [*package("widget", "1.0.0", "1.1.0"), *package("gadget")]
    digest = load(tmp_path, {"all.yaml": blobs}).digest
    blobs[1]["entries"].reverse()
    forms = [
        json.dumps,
        lambda blob: json.dumps(blob, indent=2),
        lambda blob: f"# A\n---\n{yaml.dump(blob)}---\n",
    ]
    for seed in range(6):
        chance, line_end = random.Random(seed), ("\n", "\r\n", "\r")[seed % 3]
        files = {
            f"{'deep/' * chance.randrange(3)}{number}": chance.choice(forms)(blob).replace("\n", line_end)
            for number, blob in enumerate(chance.sample(blobs, len(blobs)))
        }
        assert load(tmp_path / str(seed), files).digest == digest
    assert load(tmp_path / "other", {"all.yaml": package("widget")}).digest != digest


def test_a_refusal_names_the_place(tmp_path):
    blobs = package("widget", "1.0.0", "1.1")
    assert "a/b.yaml, package 'widget', bundle 'widget.v1.1': the version" in refusal(
        tmp_path, {"a/b.yaml": blobs}
    )
    assert "line 4" in refusal(tmp_path / "yaml", {"c.yaml": "schema: a\n---\nschema: b\n\tname: c\n"})
    assert "line 2" in refusal(tmp_path / "json", {"c.json": '{"schema": "a"}\n{"schema": }'})
    assert "nested" in refusal(tmp_path / "deep", {"c.json": "[" * 1_000_000})


def test_the_nearest_indexignore_decides(tmp_path):
    files = {".indexignore": "**/*\n!*.yaml\n", "a/.indexignore": "old.yaml\n!*.json\n"}
    files.update(dict.fromkeys(["old.yaml", "x.json", "a/old.yaml", "a/b/new.yaml", "a/b/x.json"], ""))
    found = {os.path.relpath(path, tmp_path) for path in texts(write(tmp_path, files))}
    assert found == {"old.yaml", "a/b/new.yaml", "a/b/x.json"}


@pytest.mark.parametrize("target", ["outside", "outside/c.yaml"])
def test_a_link_out_of_the_folder_is_not_followed(tmp_path, target):
    write(tmp_path, {"outside/c.yaml": package("gadget"), "src/c.yaml": package("widget")})
    (tmp_path / "src/link").symlink_to(tmp_path / target)
    (tmp_path / "src/loop").symlink_to(tmp_path / "src")
    assert "link is a symbolic link out of" in refusal(tmp_path, {})
    assert list(load(tmp_path, {".indexignore": "link"}).packages) == ["widget"]


def test_a_mounted_config_map_is_read_once(tmp_path):
    write(tmp_path / "src", {"..2027_01_01/c.yaml": package("widget")})
    (tmp_path / "src/..data").symlink_to("..2027_01_01")
    (tmp_path / "src/c.yaml").symlink_to("..data/c.yaml")
    assert list(load(tmp_path, {}).packages) == ["widget"]


def test_too_large_a_folder_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.yaml", "wb") as file:
        file.truncate(MAX_TREE_BYTES + 1)
    with pytest.raises(Failure, match="limit of 256 MiB"):
        read_tree("src", str(tmp_path), (), pytest.fail)


@pytest.mark.parametrize("library", ["semver", "pathspec"])
def test_a_missing_library_is_named(tmp_path, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    message = refusal(tmp_path, {"c.yaml": package("widget"), ".indexignore": "*.md"})
    assert f"Failed to import the required Python library ({library})" in message


@pytest.mark.parametrize(
    ("skip_range", "inside", "outside"),
    [
        (">= 1.0.0 <1.2.0", "1.2.0-rc.1", "1.2.0"),
        ("1.1.x || >2.x", "3.0.0", "2.9.0"),
        ("<=1.x !1.5.0", "1.9.0", "1.5.0"),
    ],
)
def test_skip_ranges(skip_range, inside, outside):
    assert in_range(inside, skip_range) and not in_range(outside, skip_range)


def test_only_what_an_update_takes_away_strands(tmp_path):
    before = load(tmp_path, {"c.yaml": package("widget", "1.0.0", "1.1.0")}).packages

    def losses(blobs, installed="widget.v1.0.0", **spec):
        subscription = {
            "metadata": {"name": "sub", "namespace": "team"},
            "spec": {"name": "widget", **spec},
            "status": {"installedCSV": installed},
        }
        return " ".join(stranded(before, load(tmp_path, {"c.yaml": blobs}).packages, [subscription]))

    assert losses(package("gadget")) == "Subscription team/sub would lose the package widget"
    assert "lose the channel stable" in losses(package("widget", channel="fast"), channel="stable")
    assert losses(package("widget", channel="fast")) == ""
    assert "no path from widget.v1.0.0" in losses(package("widget", "2.0.0"))
    assert losses(package("widget", "2.0.0"), installed="widget.v0.1.0") == ""
    for edge in ({"skipRange": "<2.0.0"}, {"skips": ["widget.v1.0.0"]}, {"replaces": "widget.v1.0.0"}):
        blobs = package("widget", "2.0.0")
        blobs[1]["entries"][0].update(edge)
        assert losses(blobs) == ""


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("olm.csv.metadata", {"installModes": [{"type": "AllNamespaces", "supported": "true"}]}),
        ("olm.csv.metadata", {"apiServiceDefinitions": {"owned": [{"containerPort": "443"}]}}),
        ("olm.channel", {"channelName": "stable", "priority": "1"}),
    ],
)
def test_quotes_that_would_stop_opm_are_refused(tmp_path, kind, value):
    blobs = package("widget")
    blobs[2]["properties"].append({"type": kind, "value": value})
    message = refusal(tmp_path, {"c.yaml": blobs})
    assert "bundle 'widget.v1.0.0'" in message and "without quotes" in message


def test_numbers_are_read_as_opm_reads_them(tmp_path):
    forms = {
        "c.yaml": "schema: x\nvalues: [1e-06, 1.5e3, 0o17, 2.0, '1e3', 1e999]",
        "c.json": '{"schema": "x", "values": [0.000001, 1500.0, 15, 2, "1e3", "1e999"]}',
    }
    for name, text in forms.items():
        stored = load(tmp_path / name, {name: text, "w.yaml": package("widget")}).text
        assert b'[1e-06,1500,15,2,"1e3","1e999"]' in stored


def test_the_order_of_skips_does_not_change_the_digest(tmp_path):
    blobs, digests = package("widget"), set()
    for skips in (["a", "b"], ["b", "a"]):
        blobs[1]["entries"][0]["skips"] = skips
        digests.add(load(tmp_path, {"c.yaml": blobs}).digest)
    assert len(digests) == 1


def test_stray_files_in_a_bundle_change_nothing(tmp_path):
    files = bundle("1.0.0")
    digest = load(tmp_path, bundles=[files]).digest
    write(tmp_path / "bundle-0", {"manifests/deeper/a.yaml": "]["})
    for name in ("manifests/.DS_Store", "metadata/icon.png"):
        (tmp_path / "bundle-0" / name).write_bytes(b"\xff")
    files["manifests/csv.yaml.orig"] = files["manifests/csv.yaml"]
    files["metadata/annotations.yaml.orig"] = bundle("1.0.0", "old")["metadata/annotations.yaml"]
    assert load(tmp_path, bundles=[files]).digest == digest


POD_WITH_A_NUMBER = {"template": {"spec": {"containers": [{"env": [{"name": "A", "value": 1}]}]}}}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (bundle("1.0.0", minKubeVersion=1.2), "csv.yaml: spec.minKubeVersion: must be text"),
        (
            bundle("1.0.0", install={"spec": {"deployments": [{"spec": POD_WITH_A_NUMBER}]}}),
            "env[0].value must be text",
        ),
        ({"manifests/a.yaml": "kind: Service\nmetadata: {name: a}"}, "a.yaml: apiVersion: is required"),
        (
            {"manifests/old.yaml": bundle("1.0.0", description="old")["manifests/csv.yaml"]},
            "csv.yaml has another ClusterServiceVersion 'widget.v1.0.0'",
        ),
    ],
)
def test_a_bundle_that_olm_could_not_install_is_refused(tmp_path, files, words):
    assert words in refusal(tmp_path, bundles=[{**bundle("1.0.0"), **files}])


def test_a_bundle_folder_in_src_is_pointed_to_bundles(tmp_path):
    assert "goes in bundles" in refusal(tmp_path, bundle("1.0.0"))
