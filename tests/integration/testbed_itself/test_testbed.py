"""Other tests trust the testbed to see every request and to enforce rights."""

import pytest

from testbed.api import Api, ApiError
from testbed.manifests import configmap, rule
from testbed.playbooks import literal
from testbed.processes import wait_for


def test_requests_are_those_of_the_code_under_test(cluster, api, namespace):
    name = namespace()
    product = Api(cluster.url, cluster.ca_cert, cluster.token)
    path = f"/api/v1/namespaces/{name}/configmaps"
    product.list(path)
    with cluster.requests() as seen:
        api.add(configmap(name, "by-the-test", {}))
        product.create(path, configmap(name, "by-the-product", {}))
        product.find(f"{path}/missing")
    assert [(r.verb, r.name, r.status) for r in seen.all] == [
        ("create", "by-the-product", 201),
        ("get", "missing", 404),
    ]
    assert seen.writes == seen.all[:1]


def test_a_user_has_only_the_given_rights(cluster, namespace):
    allowed, other = namespace.many(2)
    user = Api(cluster.url, cluster.ca_cert, cluster.user({allowed: [rule("list", "secrets")]}).token)
    with cluster.requests() as seen, pytest.raises(ApiError):
        for name in (allowed, other):
            user.list(f"/api/v1/namespaces/{name}/secrets")
    assert [request.status for request in seen.all] == [200, 403]


def test_the_controllers_collect_garbage(api, namespace):
    name = namespace()
    owner = api.add(configmap(name, "owner", {}))
    owned = configmap(name, "owned", {})
    owned["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}
    ]
    api.add(owned)
    api.delete(api.path(owner))
    wait_for(lambda: api.find(api.path(owned)) is None, "the owned ConfigMap to go")


def test_a_playbook_run_gives_each_result(playbook):
    run = playbook(
        [{"name": "say", "debug": {"msg": literal("{{ 7*7 }}")}}, {"fail": {"msg": "stop"}}], connect=False
    )
    assert run.rc == 2
    assert run["say"]["msg"] == "{{ 7*7 }}"
    assert run.results[1]["failed"]


@pytest.mark.parametrize("in_process", [True, False])
def test_a_playbook_run_takes_the_chosen_path(playbook, in_process):
    task = {"reconcile.kube.resource_sync": {"state": "absent", "sync_set": "nobodys"}}
    run = playbook([task], args=["-vvv"], in_process=in_process)
    assert run.rc == 0, run
    assert ("Using module file" not in run.output) == in_process
