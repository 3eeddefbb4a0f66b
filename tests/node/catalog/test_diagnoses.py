"""Each diagnosis of a pod, from a real failure."""

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._catalog import plan_wait

from integration.catalog.helpers import actions, conditions, failures, source
from testbed.examples import page_examples
from testbed.manifests import secret
from testbed.node import images, registry
from testbed.processes import wait_for

pytestmark = pytest.mark.one_way


def test_each_failure_is_named_long_before_the_timeout(cluster, namespace, place):
    def behaving(behaviour, **more):
        return source(
            behaviour, image=cluster.push_catalog(f"{place.name}:{behaviour}", behaviour=behaviour)[0], **more
        )

    limited = namespace("limited")
    cluster.limit_memory(limited)
    good = behaving("serve")
    image = good["spec"]["image"]
    cluster.registry.push(
        f"{place.name}:usage", images.busybox().plus({}, Cmd=["sh", "-c", "echo usage: opm COMMAND"])
    )
    expected = {
        "clean-exit": ("CrashLooping", "exited with code 0; last log lines:\nusage: opm COMMAND"),
        "crash": ("CrashLooping", "exited with code 1; last log lines:"),
        "out-of-memory": ("OutOfMemory", "OOMKilled at its limit of 128Mi"),
        "no-such-tag": ("ImagePullFailed", "not found"),
        "no-such-node": ("Unschedulable", "didn't match Pod's node affinity/selector"),
        "no-such-class": ("PodRejected", "no PriorityClass with name nope"),
    }
    manifests = [
        good,
        behaving("crash"),
        source("clean-exit", image=f"{registry.HOST}/{place.name}:usage"),
        behaving("out-of-memory", namespace=limited),
        source("no-such-tag", image=f"{registry.HOST}/{place.name}:nope"),
        source("no-such-node", image=image, grpcPodConfig={"nodeSelector": {"pool": "nope"}}),
        source("no-such-class", image=image, grpcPodConfig={"priorityClassName": "nope"}),
    ]
    place.ensure(behaving("never-listen"), behaving("not-serving"), wait=False)
    impatient = source("impatient", image=f"{registry.HOST}/{place.name}:never-listen")
    place.ensure(impatient, startup_timeout=2, wait=False)

    result = place.ensure(*manifests, fails=True)
    checked = {
        entry["name"]: (entry["reason"], entry["message"]) for entry in place.info(*manifests)["catalogs"]
    }
    assert checked.pop("serve") == ("", "")
    for found in (failures(result), checked):
        assert found.keys() == expected.keys()
        for name, (reason, words) in expected.items():
            assert (
                found[name][0] == reason and words in found[name][1] and "wait_timeout" not in found[name][1]
            ), found[name]
    assert place.status("no-such-tag")["message"].startswith("ImagePullFailed: ")
    with cluster.requests() as seen:
        assert conditions(place.ensure(*manifests, wait=False))["Degraded"] == "True"
    assert seen.writes == []

    reason, message = failures(place.ensure(impatient, startup_timeout=2, fails=True))["impatient"]
    assert reason == "NotServing" and "failed startup probe" in message
    wait_for(lambda: "NOT_SERVING" in place.verdict(name="not-serving")["message"], "the probe's verdict")
    assert place.verdict(name="not-serving")["reason"] == "NotServing"
    assert place.verdict(name="never-listen")["reason"] == "Starting"


@pytest.mark.one_way("in-process")
def test_a_run_after_the_fix_does_not_report_the_old_cause(cluster, api, place, monkeypatch):
    image, _ = cluster.push_catalog(f"{place.name}:v1")
    late_class = source("class", image=image, grpcPodConfig={"priorityClassName": place.name})
    manifests = [source(image=f"{registry.HOST}/{place.name}:late"), late_class]
    assert len(failures(place.ensure(*manifests, fails=True))) == 2
    cluster.push_catalog(f"{place.name}:late")
    api.create("/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": place.name}, "value": 1})
    monkeypatch.setattr(plan_wait, "RETRY_SECONDS", 0)
    # Its only writes pin the two tags.
    assert actions(place.ensure(*manifests)) == {"Deployment/cat": "updated", "Deployment/class": "updated"}


def test_a_lost_node_is_named(cluster, place):
    place.ensure(source(image=cluster.push_catalog(f"{place.name}:v1")[0]))
    with cluster.node_lost():
        wait_for(lambda: not place.verdict()["healthy"], "the pod to lose its readiness", interval=0.5)
        reason, message = failures(place.ensure(fails=True))["cat"]
        assert reason == place.verdict()["reason"] == "NodeLost" and "testbed-node" in message
        assert place.status()["connectionState"]["lastObservedState"] == "TRANSIENT_FAILURE"


def test_a_registry_without_a_package_is_not_healthy(cluster, place):
    result = place.ensure(source(image=cluster.push_catalog(f"{place.name}:v1", [])[0]), fails=True)
    assert (failures(result)["cat"][0], conditions(result)["Available"]) == ("Empty", "False")
    verdict = place.verdict(query=True)
    assert (verdict["healthy"], verdict["reason"], verdict["packages"]) == (False, "Empty", [])


def test_a_refused_login_names_the_secret_even_to_a_user_who_may_not_read_it(cluster, place):
    private = cluster.push_catalog(f"{place.name}:v1")[0].replace(registry.HOST, registry.PRIVATE_HOST)
    place.add(secret(place.name, "opaque", {"password": "x"}))
    reason, message = failures(
        place.ensure(source(image=private, secrets=["missing", "opaque"]), fails=True)
    )["cat"]
    assert (
        reason == "ImagePullFailed"
        and "/missing does not exist" in message
        and "/opaque has the type Opaque" in message
    )
    user = cluster.user(
        roles={place.name: page_examples("docs/rbac.md", "catalog_registry")[0].data["rules"]}
    )
    wait_for(
        lambda: "/missing does not exist" in place.verdict(kubeconfig=user.kubeconfig)["message"],
        "the kubelet's event",
    )
