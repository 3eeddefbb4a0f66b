"""Runs that overlap, and webhooks: nobody's newer work is undone, and nobody is fought."""

import threading

import pytest

from integration.catalog.helpers import content, source
from testbed import faults, webhooks
from testbed.fault_proxy import FaultProxy

pytestmark = pytest.mark.one_way
FROM_CONTENT = source(configMap="content")


def version(number):
    return source(image=f"registry.example/catalog:v{number}")


def stored(place):
    return (
        place["CatalogSource/cat"]["spec"],
        place.template(),
        [one.get("data") for one in place["ConfigMap"]["items"]],
    )


@pytest.mark.parametrize("mode", ["standalone", "beside_olm"])
@pytest.mark.parametrize(
    ("resource", "manifests"),
    [
        ("catalogsources", lambda number: [version(number)]),
        ("deployments", lambda number: [version(number)]),
        ("configmaps", lambda number: [FROM_CONTENT, content(f"package-{number}")]),
        ("deployments", lambda number: [FROM_CONTENT, content(f"package-{number}")]),
    ],
    ids=["source", "image's deployment", "content", "content's deployment"],
)
def test_a_run_that_is_overtaken_before_a_write_puts_nothing_back(cluster, place, mode, resource, manifests):
    place.ensure(*manifests(1), mode=mode)
    newest = []

    def overtake(_request):
        place.ensure(*manifests(3))
        newest.append(stored(place))

    with FaultProxy(cluster) as proxy:
        proxy.inject(
            faults.first(overtake), lambda request: request.is_write and request.resource == resource, times=1
        )
        assert (
            "during this run" in place.ensure(*manifests(2), kubeconfig=proxy.kubeconfig, fails=True)["msg"]
        )
    assert [stored(place)] == newest


def test_a_repair_run_that_read_an_old_source_and_a_new_deployment_puts_nothing_back(cluster, place):
    place.ensure(version(1))
    source_was_read = threading.Event()

    def read_source(request, forward):
        answer = forward(request)
        source_was_read.set()
        return answer

    def overtake(_request):
        assert source_was_read.wait(60)
        place.ensure(version(2))

    with FaultProxy(cluster) as proxy:
        proxy.inject(read_source, lambda request: request.resource == "catalogsources", times=1)
        proxy.inject(faults.first(overtake), lambda request: request.resource == "deployments", times=1)
        place.ensure(kubeconfig=proxy.kubeconfig, fails=True)
    assert place.template()["spec"]["containers"][0]["image"].endswith(":v2")


def test_two_runs_with_the_same_manifests_both_succeed(cluster, place):
    place.ensure(FROM_CONTENT, content("one"))
    manifests = [source(configMap="content", priority=1), content("two")]
    with FaultProxy(cluster) as proxy:
        proxy.inject(
            faults.first(lambda _request: place.ensure(*manifests)), lambda request: request.is_write, times=1
        )
        place.ensure(*manifests, kubeconfig=proxy.kubeconfig)
    assert not place.ensure(*manifests)["changed"]


def test_a_write_that_only_met_a_new_label_is_tried_again(cluster, place):
    place.ensure(version(1))
    place.patch("NetworkPolicy/cat-grpc-server", {"spec": {"ingress": None}})

    def label(request):
        cluster.api.patch(request.object_path, {"metadata": {"labels": {"seen": "yes"}}})

    with FaultProxy(cluster) as proxy:
        proxy.inject(faults.first(label), lambda request: request.method == "PUT")
        assert place.ensure(version(2), kubeconfig=proxy.kubeconfig)["summary"]["updated"] == 3


def test_content_that_a_webhook_rewrites_is_written_once(cluster, place):
    def stamp(config_map):
        if "packages" in config_map["data"] and "# seen" not in config_map["data"]["packages"]:
            config_map["data"]["packages"] += "\n# seen"

    with webhooks.mutating(cluster, [place.name], stamp):
        for package in ("one", "two"):
            assert place.ensure(FROM_CONTENT, content(package))["changed"]
            with cluster.requests() as seen:
                assert (
                    not place.ensure(FROM_CONTENT, content(package))["changed"]
                    and not place.ensure()["changed"]
                )
            assert seen.writes == [] and package in place["ConfigMap/content"]["data"]["packages"]
