import json
import random

import pytest
import yaml
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.content import (
    MAX_MESSAGES,
    check_content,
)
from kubernetes.utils import parse_quantity

from testbed.paths import ROOT

RECORDED = json.loads((ROOT / "tests/recorded/catalog-content.json").read_text())
BASE, CASES = RECORDED["base"], RECORDED["cases"]
CSVS = "clusterServiceVersions"


def data_of(case):
    return {key: text for key, text in {**BASE, **CASES[case]["changes"]}.items() if text is not None}


def with_container(container):
    csvs = yaml.safe_load(BASE[CSVS])
    csvs[0]["spec"]["install"]["spec"]["deployments"] = [
        {"spec": {"template": {"spec": {"containers": [container]}}}}
    ]
    return {**BASE, CSVS: json.dumps(csvs)}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict_is_the_real_servers(case):
    report = check_content(data_of(case))
    assert (None if report.errors else report.packages) == CASES[case]["serves"]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("csv-key-missing", f"key {CSVS} is missing"),
        ("yaml-syntax", "line 2"),
        ("crd-duplicate", "CRD 'widgets.example.com'"),
        ("owned-crd-absent", "CSV 'widget.v1.0.0': owned CRD 'widgets.example.com'"),
        ("csv-no-name", f"{CSVS}[0]: metadata.name"),
        ("csv-version-number", "CSV 'widget.v1.0.0': spec.version must be text, but YAML reads it as 1.5"),
        (
            "replaces-absent",
            "package 'widget', channel 'stable': CSV 'widget.v1.0.0' replaces 'widget.v0.9.0'",
        ),
        ("head-absent", "channel 'stable': currentCSV 'widget.v9.0.0'"),
        ("channel named 4.1", "package 'widget': channels[0].name"),
    ],
)
def test_an_error_names_what_is_at_fault(case, words):
    assert words in check_content(data_of(case)).errors[0]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("crd-no-kind", "CRD 'widgets.example.com'"),
        ("csv-no-install", "spec.install"),
        ("csv-no-version", "spec.version"),
        ("csv-version-not-semver", "spec.version"),
        ("csv-bad-skiprange", "olm.skipRange"),
        ("csv-unreferenced", "CSV 'widget.v2.0.0'"),
        ("package-no-name", "packageName"),
        ("csv-in-two-packages", "'widget' and 'second'"),
    ],
)
def test_what_serves_but_is_hardly_meant_gets_one_warning(case, words):
    (warning,) = check_content(data_of(case)).warnings
    assert words in warning


@pytest.mark.parametrize(
    ("case", "words"),
    [("multi-document", "more than one YAML document"), ("package-duplicate", "more than once")],
)
def test_what_the_server_would_drop_is_a_loss(case, words):
    (loss,) = check_content(data_of(case)).losses
    assert words in loss


@pytest.mark.parametrize(
    "case", ["valid", "packages: bom", "packages: crlf", "packages: json", "packages: trailing marker"]
)
def test_clean_content_gets_no_warning(case):
    report = check_content(data_of(case))
    assert report.warnings == report.losses == []


@pytest.mark.parametrize(
    ("good", "bad", "path"),
    [
        ({"env": [{"value": "80"}]}, {"env": [{"value": 80}]}, "env[0].value"),
        (
            {"resources": {"limits": {"cpu": 0.5, "memory": "1Gi"}}},
            {"resources": {"limits": {"memory": "1GB"}}},
            "limits.memory",
        ),
        (
            {"livenessProbe": {"httpGet": {"port": "web"}}},
            {"livenessProbe": {"httpGet": {"port": True}}},
            "httpGet.port",
        ),
    ],
)
def test_a_csvs_deployment_is_held_to_its_types(good, bad, path):
    assert check_content(with_container(good)).errors == []
    (error,) = check_content(with_container(bad)).errors
    assert path in error


def test_the_kubernetes_package_would_pass_a_quantity_that_go_refuses():
    assert parse_quantity("64K") == 64_000
    (error,) = check_content(with_container({"resources": {"limits": {"memory": "64K"}}})).errors
    assert "must be a quantity" in error


def test_a_long_chain_shared_by_many_channels_is_accepted():
    names = [f"w.v{number}" for number in range(3000)]
    csvs = [
        {"kind": "ClusterServiceVersion", "metadata": {"name": name}, "spec": {"replaces": older}}
        for name, older in zip(names, ["", *names[:-1]], strict=True)
    ]
    package = {
        "packageName": "w",
        "defaultChannel": names[0],
        "channels": [{"name": name, "currentCSV": name} for name in names],
    }
    report = check_content({**BASE, CSVS: json.dumps(csvs), "packages": json.dumps([package])})
    assert (report.errors, report.packages, len(report.warnings)) == ([], ["w"], MAX_MESSAGES + 1)


ALIAS_BOMB = "- &a0 x\n" + "".join(f"- &a{level + 1} [{f'*a{level}, ' * 10}]\n" for level in range(12))
ALIAS_TOWER = "- &a0 x\n" + "".join(f"- &a{level + 1} [*a{level}]\n" for level in range(1200))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[" * 500_000, "nest"),
        (ALIAS_TOWER, "100 levels"),
        (ALIAS_BOMB, "values"),
        (f"[[{'a,' * 300_000}]]", "300,000 values"),
        (f"[&a {'x' * 500_000}{', *a' * 70}]", "32 MiB"),
        (f"[{'{},' * 10_001}]", "10,000 entries"),
        ("#" * 2**21, "1 MiB"),
        ([], "text"),
    ],
    ids=["nesting", "nesting by alias", "aliases", "values", "text by alias", "entries", "size", "not text"],
)
def test_runaway_content_is_refused(text, words):
    (error,) = check_content({**BASE, "packages": text}).errors
    assert words in error


def test_the_keys_share_what_a_configmap_holds():
    (error,) = check_content(dict.fromkeys(BASE, "#" * 400_000)).errors
    assert "1 MiB" in error


def test_damaged_content_never_raises():
    rng = random.Random(3)
    pieces = [
        *"[]{}:,-#&*!|>'\"?%\\\n\t\0\ud800\ufeff",
        "",
        "null",
        "<<: ",
        "!!int ",
        "&a ",
        "*a ",
        ": 1e3",
        "\n- ",
        "\n---\n",
    ]
    values = [None, "", "x", 1, 1.5, True, [], {}, [None], [[]], [{}], {"name": []}]
    verdicts = set()
    for _ in range(1500):
        data = data_of(rng.choice(list(CASES)))
        key = rng.choice(list(data))
        start = rng.randrange(len(data[key]) + 1)
        data[key] = data[key][:start] + rng.choice(pieces) + data[key][start + rng.randrange(4) :]
        verdicts.add(bool(check_content(data).errors))
    parsed = json.dumps({key: yaml.safe_load(text) for key, text in BASE.items()})
    for _ in range(1000):
        tree = json.loads(parsed)
        parent, slot = tree, rng.choice(list(tree))
        while parent[slot] and isinstance(parent[slot], (list, dict)) and rng.random() < 0.8:
            parent = parent[slot]
            slot = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        parent[slot] = rng.choice(values)
        verdicts.add(bool(check_content({key: json.dumps(value) for key, value in tree.items()}).errors))
    assert verdicts == {True, False}
