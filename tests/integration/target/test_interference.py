"""The gate holds when something stands between us and the API server, or writes at the same time."""

import contextlib
import json
import uuid

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._etcd import gate

from integration.target.helpers import ETCD, OPERATOR, PAIR, cluster_object, outcomes
from testbed import faults, webhooks

pytestmark = pytest.mark.one_way("in-process")
OWNER = {"apiVersion": "reconcile.kube/v1", "kind": "TargetConfig", "name": "etcd", "uid": "1"}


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
        proxy.inject(
            faults.drop_after, lambda request: (request.method, request.name) == ("POST", "etcd-pod"), times=1
        )
    proxy.inject(add_owner, lambda request: request.method == "POST")
    options = {"etcd": {**etcd.options, "timeout": 60}, "kubeconfig": proxy.kubeconfig}

    result = target(**options)

    assert [change["action"] for change in result["changes"]] == ["created", "created"]
    assert [target.stored(entry["name"])["metadata"].get("ownerReferences") for entry in PAIR] == [
        None,
        [OWNER],
    ]
    assert not target(**options)["changed"]


def test_a_write_that_is_planned_again_does_not_use_an_old_verdict(api, proxy, target, etcd, monkeypatch):
    target(image="old")
    monkeypatch.setattr(gate, "OPEN_FOR_SECONDS", 0)

    with contextlib.ExitStack() as outage:

        def overtake_and_stop_a_member(request):
            api.patch(target.path("etcd-pod"), {"metadata": {"labels": {"rival": "was-here"}}})
            outage.enter_context(etcd.stopped(2))

        proxy.inject(faults.first(overtake_and_stop_a_member), writes_the_pod, times=1)
        result = target(
            etcd={**etcd.options, "timeout": 60}, kubeconfig=proxy.kubeconfig, configmaps=PAIR[:1]
        )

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


def test_an_edit_to_a_key_that_a_webhook_changes_on_every_write_is_drift(cluster, api, target):
    def stamp(obj):
        obj["data"]["pod.yaml"] += f"# {uuid.uuid4().hex}\n"

    with webhooks.mutating(cluster, [target.namespace], stamp):
        assert not target()["failed"] and not target()["changed"]
        api.patch(target.path("etcd-pod"), {"data": {"pod.yaml": "image: edited\n"}})
        repaired, settled = target(), target()

    assert (outcomes(repaired), settled["changed"]) == ({"etcd-pod": "updated"}, False)
    assert target.images() == ("new", "new")


def test_removing_an_owner_does_not_run_a_webhook_over_its_own_change(cluster, api, target, etcd):
    def append(obj):
        if obj["metadata"]["name"] == "etcd-pod":
            MUTATIONS["appending"](obj["data"])

    options = {"etcd": {**etcd.options, "timeout": 60}, "configmaps": PAIR[:1]}
    with webhooks.mutating(cluster, [target.namespace], append):
        target(**options)
        api.patch(target.path("etcd-pod"), {"metadata": {"ownerReferences": [OWNER]}})
        results = target(**options), target(**options)

    stored = target.stored("etcd-pod")
    assert [outcomes(result) for result in results] == [{"etcd-pod": "updated"}, {}]
    assert (stored["data"]["pod.yaml"], stored["metadata"].get("ownerReferences")) == (
        "image: new\n# seen\n",
        None,
    )


@pytest.mark.parametrize("diff", [False, True])
def test_a_refusal_does_not_quote_a_variable(cluster, api, openshift, target, diff):
    def quote_it(request):
        return webhooks.Verdict(f"not allowed: {request['object']['data']}")

    openshift.add(cluster_object("Etcd"))
    options = {
        "configmaps": [{"name": "c", "template": "a: ${PASSWORD}"}],
        "variables": {"PASSWORD": "hunter2"},
    }
    with webhooks.validating(cluster, [target.namespace], quote_it):
        result = target(**options, operator=OPERATOR, diff=diff)

    status = str(api.get(ETCD)["status"])
    assert result["failed"] and "denied the request" in status
    assert "hunter2" not in str(result) + status


def test_a_diff_shows_the_rendering_with_its_variables(target):
    result = target(
        configmaps=[{"name": "c", "template": "a: ${ZONE}"}], variables={"ZONE": "east"}, diff=True
    )

    assert "a: east" in result["diff"][0]["after"]
