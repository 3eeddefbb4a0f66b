"""Faults between a rotation and the restarts that it calls for."""

import pytest

from integration.faults.helpers import actions
from integration.sync.workloads import from_secret, rolls, workload
from testbed import faults
from testbed.manifests import secret


@pytest.fixture
def rotated(api, job):
    """A job and its rules, for two rotated Secrets that one Deployment uses."""
    one = job(1)
    other = api.path(api.add(secret(one.name, "other", {"token": "one"})))
    (first,) = one.arguments()["rules"]
    rules = [
        {**first, "source": {"namespace": one.name, "name": name}, "restart_consumers": True}
        for name in (one.name, "other")
    ]
    assert not one.run(rules=rules)["failed"]
    api.add(workload(one.teams[0], "web", from_secret(one.name, "other")))
    api.patch(other, {"stringData": {"token": "two"}})
    return one.rotate(), rules


@pytest.mark.parametrize("unreadable", ["source", "copy"])
def test_a_workload_waits_for_an_input_that_could_not_be_read(api, proxy, rotated, unreadable):
    one, rules = rotated
    path = one.source if unreadable == "source" else one.path(one.teams[0])
    proxy.inject(faults.refuse(503, retry_after=3600), lambda request: request.path == path)
    assert ("failed", "DependencyFailed") in actions(one.run(rules=rules))
    proxy.heal()
    assert not one.run(rules=rules)["failed"]
    assert rolls(api, one.teams[0]) == {"web": 1}


def test_a_copy_that_is_handed_over_during_the_restarts_is_not_written_again(api, proxy, rotated):
    one, rules = rotated
    path, handed_over = one.path(one.teams[0]), []
    labels = {"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}}
    hand_over = faults.first(lambda _request: handed_over.append(api.patch(path, labels)))
    proxy.inject(hand_over, lambda request: request.resource == "deployments" and request.is_write, times=1)
    one.run(rules=rules)
    assert handed_over == [api.get(path)]
