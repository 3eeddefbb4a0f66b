"""The gate holds when something stands between us and the API server, or writes at the same time."""

import contextlib
import json
import uuid

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils.target import gate

from integration.target.helpers import PAIR, outcomes
from testbed import faults, webhooks
from testbed.fault_proxy import FaultProxy

pytestmark = pytest.mark.one_way("in-process")
OWNER = {"apiVersion": "reconcile.kube/v1", "kind": "TargetConfig", "name": "etcd", "uid": "1"}


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster) as started:
        yield started


def writes_the_pod(request):
    return request.is_write and request.name == "etcd-pod"


def add_owner(request, forward):
    """What the Ansible Operator's proxy does to a POST."""
    created = json.loads(request.body)
    created["metadata"]["ownerReferences"] = [OWNER]
    request.body = json.dumps(created).encode()
    return forward(request)


@pytest.mark.parametrize("answer_lost", [False, True])
def test_an_injected_owner_is_taken_off_the_gated_configmap_alone(proxy, target, etcd, answer_lost):
    if answer_lost:
        proxy.inject(faults.drop_after, lambda request: (request.method, request.name) == ("POST", "etcd-pod"), times=1)
    proxy.inject(add_owner, lambda request: request.method == "POST")
    options = {"etcd": {**etcd.options, "timeout": 60}, "kubeconfig": proxy.kubeconfig}

    result = target(**options)

    assert [change["action"] for change in result["changes"]] == ["created", "created"]
    assert [target.stored(entry["name"])["metadata"].get("ownerReferences") for entry in PAIR] == [None, [OWNER]]
    assert not target(**options)["changed"]


def test_a_write_that_is_planned_again_does_not_use_an_old_verdict(api, proxy, target, etcd, monkeypatch):
    target(image="old")
    monkeypatch.setattr(gate, "OPEN_FOR_SECONDS", 0)

    with contextlib.ExitStack() as outage:

        def overtake_and_stop_a_member(request):
            api.patch(target.path("etcd-pod"), {"metadata": {"labels": {"rival": "was-here"}}})
            outage.enter_context(etcd.stopped(2))

        proxy.inject(faults.first(overtake_and_stop_a_member), writes_the_pod, times=1)
        result = target(etcd={**etcd.options, "timeout": 60}, kubeconfig=proxy.kubeconfig, configmaps=PAIR[:1])

    assert [request.stored.status for request in proxy.log if writes_the_pod(request)] == [409]
    assert (outcomes(result), target.images()) == ({"etcd-pod": "QuorumUnsafe"}, ("old", "old"))


def test_a_cached_read_does_not_hide_drift(api, proxy, target):
    target()
    revision = api.get(f"/api/v1/namespaces/{target.namespace}/configmaps")["metadata"]["resourceVersion"]
    api.patch(target.path("etcd-pod"), {"data": {"pod.yaml": "image: edited"}})
    proxy.inject(faults.operator_cache(revision))

    assert outcomes(target(kubeconfig=proxy.kubeconfig)) == {"etcd-pod": "updated"}


def test_a_slow_run_does_not_put_older_content_back(proxy, target, etcd):
    target(image="old")
    gated = {**etcd.options, "timeout": 60}
    proxy.inject(faults.first(lambda _request: target(image="newest", etcd=gated)), writes_the_pod, times=1)

    result = target(etcd=gated, kubeconfig=proxy.kubeconfig, configmaps=PAIR[:1])

    assert (outcomes(result), target.images()[0]) == ({"etcd-pod": "Contended"}, "newest")


MUTATIONS = {
    "idempotent": lambda data: data.update(
        {"pod.yaml": data["pod.yaml"].replace("image: new", "image: mirror/new"), "added": "a"}
    ),
    "appending": lambda data: data.update({"pod.yaml": data["pod.yaml"] + "# seen\n"}),
    "stamping": lambda data: data.update(at=uuid.uuid4().hex),
}


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_what_a_webhook_changes_is_not_drift(cluster, api, target, mutation):
    with webhooks.mutating(cluster, [target.namespace], lambda obj: MUTATIONS[mutation](obj["data"])):
        assert not target()["failed"]
        with cluster.requests() as seen:
            assert not target()["changed"] and not target(check=True)["changed"]
        api.patch(target.path("etcd-pod"), {"data": {"version": "edited"}})
        repaired, settled, moved_on = target(), target(), target(image="other")

    assert seen.writes == []
    assert (outcomes(repaired), settled["changed"]) == ({"etcd-pod": "updated"}, False)
    assert moved_on["changed"] and target.images() == ("other", "other")


def test_a_refusal_does_not_quote_a_variable(cluster, target):
    def quote_it(request):
        return webhooks.Verdict(f"not allowed: {request['object']['data']}")

    with webhooks.validating(cluster, [target.namespace], quote_it):
        result = target(configmaps=[{"name": "c", "template": "a: ${PASSWORD}"}], variables={"PASSWORD": "hunter2"})

    assert result["failed"] and "hunter2" not in str(result)
