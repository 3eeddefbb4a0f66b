"""OLM v1's ClusterCatalog. The tests write the conditions that catalogd gives it."""

import itertools

import pytest

from integration.catalog.helpers import actions, conditions, failures
from testbed import definitions, faults

PATH = "/apis/olm.operatorframework.io/v1/clustercatalogs"
IMAGE = "registry.example/catalog:v1"


def manifest(name, ref=IMAGE, **spec):
    source = {"type": "Image", "image": {"ref": ref}}
    return {
        "apiVersion": "olm.operatorframework.io/v1",
        "kind": "ClusterCatalog",
        "metadata": {"name": name},
        "spec": {"source": source, **spec},
    }


@pytest.fixture
def name(api, place):
    definitions.install(api, "clustercatalogs.olm.operatorframework.io")
    yield place.name
    if api.find(f"{PATH}/{place.name}"):
        api.patch(f"{PATH}/{place.name}", {"metadata": {"finalizers": None}})
    if api.find(f"{PATH}/{place.name}"):
        api.delete(f"{PATH}/{place.name}")


def report(api, name, serving, progressing, error=""):
    """`serving` and `progressing` are the generations that catalogd has observed."""
    common = {"status": "True", "message": error, "lastTransitionTime": "2020-01-01T00:00:00Z"}
    found = [
        {**common, "type": "Serving", "reason": "Available", "observedGeneration": serving},
        {
            **common,
            "type": "Progressing",
            "reason": "Retrying" if error else "Succeeded",
            "observedGeneration": progressing,
        },
    ]
    resolved = {"type": "Image", "image": {"ref": f"registry.example/catalog@sha256:{'a' * 64}"}}
    status = {"conditions": found, "resolvedSource": resolved, "urls": {"base": "https://catalogd.example/c"}}
    api.patch(f"{PATH}/{name}/status", {"status": status})


def test_it_is_stored_awaited_diagnosed_and_removed(cluster, api, module, place, name):
    assert actions(place.ensure(manifest(name), check=True, wait=True)) == {
        f"ClusterCatalog/{name}": "created"
    }
    assert api.find(f"{PATH}/{name}") is None
    assert (
        failures(place.ensure(manifest(name), wait=True, wait_timeout=1, fails=True))[name][0] == "Starting"
    )

    report(api, name, 1, 1)
    with cluster.requests() as seen:
        (entry,) = place.ensure(manifest(name), wait=True)["catalogs"]
    assert seen.writes == []
    assert (entry["healthy"], entry["kind"], entry["address"]) == (
        True,
        "ClusterCatalog",
        "https://catalogd.example/c",
    )
    assert entry["image_id"].endswith("a" * 64)
    assert place.verdict() == place.verdict(name=name, query=True) == entry
    assert module("catalog_registry_info", {"name": name})["catalogs"] == [entry]

    missing = manifest(name, "registry.example/catalog:missing")
    assert place.verdict(missing)["reason"] == "Drifted"
    assert place.ensure(missing)["catalogs"][0]["reason"] == "Starting"
    report(api, name, 1, 2, "source catalog content: reading manifest missing: manifest unknown")
    result = place.ensure(missing, wait=True, fails=True)
    assert failures(result)[name][0] == "ImagePullFailed" and "wait_timeout" not in result["msg"]
    assert conditions(result) == {"Available": "True", "Progressing": "False", "Degraded": "True"}

    api.patch(f"{PATH}/{name}", {"metadata": {"finalizers": ["example.com/hold"]}})
    assert (
        "example.com/hold"
        in place.ensure(missing, state="absent", wait=True, wait_timeout=1, fails=True)["msg"]
    )
    api.patch(f"{PATH}/{name}", {"metadata": {"finalizers": None}})
    assert "Not found" in place.ensure(missing, state="absent", wait=True)["warnings"][0]


@pytest.mark.one_way
def test_someone_elses_is_checked_but_not_written(api, module, place, name):
    api.create(PATH, manifest(name, availabilityMode="Unavailable"))
    assert module("catalog_registry_info", {})["healthy"]
    assert place.info()["catalogs"] == []
    for state in ("present", "absent"):
        assert failures(place.ensure(manifest(name), state=state, fails=True))[name][0] == "Conflict"
    assert place.ensure(manifest(name), on_conflict="adopt")["changed"]
    assert module("catalog_registry", {"name": name, "state": "absent"})["changed"]
    assert api.find(f"{PATH}/{name}") is None


@pytest.mark.one_way
def test_a_bad_image_is_refused_before_any_write(cluster, place, name):
    polled = manifest(name, f"registry.example/catalog@sha256:{'a' * 64}")
    polled["spec"]["source"]["image"]["pollIntervalMinutes"] = 5
    with cluster.requests() as seen:
        for bad, field in ((manifest(name, "catalog"), "ref"), (polled, "pollIntervalMinutes")):
            assert f"spec.source.image.{field}" in failures(place.ensure(bad, fails=True))[name][1]
    assert seen.writes == []


@pytest.mark.one_way
def test_without_the_right_to_list_them_nothing_is_written_or_called_healthy(cluster, module, name):
    args = {"definition": manifest(name), "kubeconfig": cluster.user().kubeconfig}
    with cluster.requests() as seen:
        for state in ("present", "absent"):
            assert failures(module("catalog_registry", {**args, "state": state}))[name][0] == "Forbidden"
        check = module("catalog_registry_info", args)
    assert (check["failed"], check["healthy"], seen.writes) == (True, False, [])


@pytest.mark.one_way
def test_a_removal_is_done_once_the_whole_api_has_gone(api, module, place, proxy, name):
    place.ensure(manifest(name))
    api.patch(f"{PATH}/{name}", {"metadata": {"finalizers": ["example.com/hold"]}})
    requests = itertools.count(1)
    # The first three are a list, the deletion, and a list that shows the finalizer.
    proxy.inject(faults.refuse(404), lambda request: next(requests) > 3)

    args = {"definition": manifest(name), "state": "absent", "wait": True, "wait_timeout": 10}
    result = module("catalog_registry", {**args, "kubeconfig": proxy.kubeconfig})
    assert result["changed"] and not result.get("failed"), result
