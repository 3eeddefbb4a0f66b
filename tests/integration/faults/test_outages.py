"""The whole server goes wrong, or many objects do. The cost is counted in requests."""

import base64
import threading
import time

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import NAMESPACE, Ref

from integration.connection.clients import connect
from integration.faults.helpers import Job, is_write, writes
from testbed import faults
from testbed.fault_proxy import FaultProxy
from testbed.manifests import rule, secret
from testbed.namespaces import Namespaces
from testbed.processes import free_port

TEAMS = 200
FEW_WORKERS = {"concurrency": 4}
# Each with its reason, and a request_timeout that is short where the test has to sit it out.
OUTAGES = {
    "dropping": (faults.drop_before, "Unreachable", 1),
    "hanging": (faults.hang_before, "Unreachable", 1),
    "503": (faults.refuse(503, retry_after=3600), "ServerError", 30),
    "401": (faults.refuse(401), "Unauthorized", 30),
    "403": (faults.gateway_page(403), "Forbidden", 30),
}


@pytest.fixture(scope="module")
def teams(cluster):
    return Namespaces(cluster.api).many(TEAMS)


def reasons(result):
    return {change["reason"] for change in result["changes"]} | {result.get("reason")} - {None}


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_from_the_start_costs_a_few_requests(job, teams, proxy, outage):
    fault, reason, timeout = OUTAGES[outage]
    proxy.inject(fault)
    result = job(teams).run(request_timeout=timeout / 2, **FEW_WORKERS)
    assert (result["failed"], result["changed"], reasons(result)) == (True, False, {reason})
    assert len(proxy.log) <= 45
    assert len(result["msg"].splitlines()) <= 2


@pytest.mark.parametrize("outage", [name for name in OUTAGES if name != "hanging"])
def test_an_outage_from_the_first_write_costs_a_few_requests(job, teams, proxy, outage):
    fault, reason, timeout = OUTAGES[outage]
    proxy.inject(fault, lambda _request: writes(proxy))
    result = job(teams).run(request_timeout=timeout * 2, **FEW_WORKERS)
    assert (result["summary"]["failed"], reasons(result)) == (TEAMS, {reason})
    assert len(writes(proxy)) <= 30


def test_what_the_server_says_of_one_secret_is_not_repeated_for_another(api, job, proxy):
    one = job(1)
    api.add(secret(one.name, "other", {"token": "unlike"}))
    api.patch(one.source, {"stringData": {"token": "hush-hush"}})
    rules = one.arguments()["rules"]
    rules.append({**rules[0], "source": {"namespace": one.name, "name": "other"}})
    proxy.inject(faults.tactless_webhook, lambda _request: writes(proxy))
    result = one.run(rules=rules, concurrency=1, request_timeout=1)
    assert (result["summary"]["failed"], "kept answering 500" in result["msg"]) == (2, True)
    assert base64.b64encode(b"hush-hush").decode() not in str(result)


def test_a_closed_port_gives_one_sentence(cluster, job, teams):
    server = f"https://127.0.0.1:{free_port()}"
    result = job(teams).run(
        kubeconfig=cluster.write_kubeconfig("nobody", {"token": "x"}, server), request_timeout=0.5
    )
    assert result["msg"] == f"Cannot reach {server}: Connection refused."


def test_a_restart_of_the_only_api_server_is_waited_out(fresh_cluster):
    """The identity depends on RBAC, which a new process loads only after it has begun to answer."""
    cluster, default = fresh_cluster(), Ref(NAMESPACE, "", "default")
    user = cluster.user(cluster_rules=[rule("get", "namespaces")])
    with connect(user.kubeconfig, request_timeout=300) as client:
        assert client.get(default)
        cluster.stop_apiserver()
        restart = threading.Timer(4, cluster.start_apiserver)
        restart.start()
        try:
            assert client.get(default)
        finally:
            restart.join()


@pytest.mark.one_way
def test_a_restart_behind_a_load_balancer_is_waited_out_even_within_a_recreation(api, module, job, proxy):
    one, since = job(1).settle().rotate(), []
    api.patch(one.path(one.teams[0]), {"immutable": True})

    def is_down(_request):
        if not since and any(request.method == "DELETE" and request.landed for request in proxy.log):
            since.append(time.monotonic())
        return since and time.monotonic() < since[0] + 8

    proxy.inject(faults.gateway_page(502), is_down)
    result = module("resource_sync", one.arguments())
    assert (result["failed"], list(one.copies().values())) == (False, ["two"])
    assert since and api.get(one.path(one.teams[0]))["immutable"]


def test_a_server_whose_storage_hangs_is_given_up_on(job, teams, proxy):
    """It still answers /version, which needs no etcd."""
    proxy.inject(faults.hang_before, is_write)
    result = job(teams).run(request_timeout=1.5)
    assert (result["summary"]["failed"], reasons(result)) == (TEAMS, {"Unreachable"})
    assert len(writes(proxy)) <= 3 * 16


def test_an_identity_without_any_right_costs_a_few_requests(cluster, namespace, teams):
    with FaultProxy(cluster, cluster.user().token) as proxy:
        result = Job(cluster.api, namespace("source"), teams, proxy).run()
    assert (result["failed"], reasons(result)) == (True, {"Forbidden"})
    assert 'cannot get resource "secrets"' in result["msg"]
    assert len(proxy.log) <= 45


@pytest.mark.parametrize("code", [500, 403])
@pytest.mark.parametrize("broken", [slice(0, 60), slice(0, None, 2)], ids=["in-a-row", "every-other"])
def test_a_webhook_that_fails_for_some_objects_does_not_stop_the_others(job, teams, proxy, broken, code):
    many, refused = job(teams[:120]), set(teams[:120][broken])
    proxy.inject(
        faults.refuse(code, "failed calling webhook"),
        lambda request: request.is_write and request.namespace in refused,
    )
    result = many.run(request_timeout=2)
    assert many.copies().keys() == set(many.teams) - refused
    assert {change["namespace"] for change in result["changes"] if change["action"] == "failed"} == refused
    assert len(result["msg"].splitlines()) == 1
    # Retries that never help are soon left off.
    assert len(writes(proxy)) <= 60 + 32 * 5 + 28 * 2
