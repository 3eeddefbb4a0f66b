import pytest

from integration.sync.pem import PULL, pull_secret
from integration.sync.world import counts
from testbed import faults
from testbed.fault_proxy import FaultProxy

pytestmark = pytest.mark.one_way


def account(namespace, name, *entries):
    metadata = {"namespace": namespace, "name": name}
    listed = [{"name": entry} for entry in entries]
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "imagePullSecrets": listed}


def entries(world, namespace):
    return {
        one["metadata"]["name"]: [entry["name"] for entry in one.get("imagePullSecrets", [])]
        for one in world.api.list(f"/api/v1/namespaces/{namespace}/serviceaccounts")
    }


BEFORE = {"default": ["openshift"], "builder-a": [], "builder-own": ["regcred"], "other": []}


@pytest.fixture
def team(world):
    (name,) = world.namespace.many(1)
    world.add_secret(pull_secret(quay="a:b"), type=PULL)
    world.api.add_all(account(name, one, *listed) for one, listed in BEFORE.items())
    return name


def test_entries_come_and_go_and_those_of_others_stay(world, team):
    rule = world.rule(service_accounts=["default", "builder-*"])
    assert counts(world.converge(rule)) == {"created": 1, "updated": 2}
    assert entries(world, team) == {**BEFORE, "default": ["openshift", "regcred"], "builder-a": ["regcred"]}

    default = f"/api/v1/namespaces/{team}/serviceaccounts/default"
    world.api.patch(default, {"imagePullSecrets": [{"name": "regcred"}, {"name": "new"}]})
    assert world.info(rule)["in_sync"] and not world.sync(rule)["changed"]
    world.api.patch(default, {"imagePullSecrets": [{"name": "new"}]})
    assert world.info(rule)["summary"]["drifted"] == 1

    assert counts(world.converge(world.rule(service_accounts=["default"]))) == {"updated": 2, "unchanged": 1}
    assert entries(world, team) == {**BEFORE, "default": ["new", "regcred"]}


@pytest.mark.parametrize("how", ["option dropped", "rule absent", "pruned", "set removed"])
def test_the_entry_goes_first_so_that_a_failure_never_leaves_it_behind(world, team, how):
    world.prune(world.rule(service_accounts=["*"]))
    rules, options = {
        "option dropped": ([world.rule()], {}),
        "rule absent": ([world.rule(state="absent")], {}),
        "pruned": ([world.rule(to={"name": "renamed"})], {}),
        "set removed": ([], {"state": "absent"}),
    }[how]
    with FaultProxy(world.cluster) as proxy:
        proxy.inject(
            faults.refuse(403), lambda request: request.resource == "serviceaccounts" and request.is_write
        )
        assert world.prune(*rules, kubeconfig=proxy.kubeconfig, **options)["failed"]

    assert not world.prune(*rules, **options)["failed"]
    assert entries(world, team) == BEFORE


def test_an_account_that_appears_just_after_its_namespace_gets_the_entry(world):
    world.add_secret(pull_secret(quay="a:b"), type=PULL)
    (team,) = world.namespace.many(1)

    def appears_after_the_answer(request, forward):
        answer = forward(request)
        world.api.add(account(team, "default"))
        return answer

    with FaultProxy(world.cluster) as proxy:
        proxy.inject(appears_after_the_answer, lambda request: request.resource == "serviceaccounts", times=1)
        result = world.sync(world.rule(service_accounts=["default"]), kubeconfig=proxy.kubeconfig)

    assert entries(world, team) == {"default": ["regcred"]}, result


def test_many_namespaces_with_nothing_to_do_take_four_requests(world):
    world.add_secret(pull_secret(quay="a:b"), type=PULL)
    world.api.add_all(account(team, "default") for team in world.namespace.many(40))
    rule = world.rule(service_accounts=["default"])
    assert counts(world.sync(rule)) == {"created": 40, "updated": 40}
    with world.cluster.requests() as seen:
        assert not world.sync(rule)["changed"]
    assert {request.resource for request in seen.all} == {"namespaces", "secrets", "serviceaccounts"}
    assert len({(request.verb, request.resource) for request in seen.all}) == 4 and len(seen.all) <= 10
