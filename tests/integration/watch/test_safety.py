"""What the watch must not do: delete on old news, go backwards, fight, or outlive its playbook."""

import signal
import threading
import time

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine import lease as leases

from integration.watch.helpers import LABELS, Copies, pause, soon
from testbed import faults
from testbed.manifests import secret


def test_pruning_keeps_other_rules_copies_and_its_limit(api, namespace, watch):
    copies = Copies(api, namespace, count=6)
    variables = copies.variables(prune=True, prune_limit=2)
    (rule,) = variables["resource_sync_rules"]
    variables["resource_sync_rules"].append(
        {**rule, "destination": {"namespaces": copies.teams, "name": "kept"}}
    )
    watcher = watch(variables).ready()

    for team in copies.teams[:2]:
        copies.unlabel(team)
        watcher.printed(f"deleted Secret {team}/regcred")
    copies.unlabel(copies.teams[2])

    # Taken one at a time, any number of copies would stay under a limit for each pass.
    watcher.printed("PruneLimitExceeded")
    for team in copies.teams[3:5]:
        copies.unlabel(team)
    watcher.wait_until(lambda: watcher.metric("objects", state="failed") == 3)
    copies.rotate()
    watcher.printed("Not written")
    assert copies.numbers() == [None, None, 0, 0, 0, 0]
    assert all(api.find(f"/api/v1/namespaces/{team}/secrets/kept") for team in copies.teams)


def test_a_stale_cache_deletes_nothing(api, proxy, watch, copies):
    watcher = watch(copies.variables({"on_missing_source": "delete"}, prune=True), proxy.kubeconfig).ready()
    soon(lambda: {"namespaces", "secrets"} <= {request.resource for request in proxy.watches})
    source = api.get(copies.path(copies.home))
    passes, bad_news, good_news = watcher.metric("passes"), threading.Event(), threading.Event()

    # The watch hears that the label and the source are gone, only once both are back.
    proxy.interrupt_watches(faults.watch_lags(bad_news))
    copies.unlabel(copies.teams[0])
    api.delete(copies.path(copies.home))
    pause()
    proxy.interrupt_watches(faults.watch_lags(good_news))
    api.patch(f"/api/v1/namespaces/{copies.teams[0]}", {"metadata": {"labels": LABELS}})
    api.create(api.collection_path(source), {**source, "metadata": {"name": "regcred"}})
    bad_news.set()
    soon(lambda: watcher.metric("passes") > passes)
    pause()
    good_news.set()

    assert [request for request in proxy.log if request.method == "DELETE"] == []
    api.delete(copies.path(copies.home))
    soon(lambda: copies.numbers() == [None] * 3, "a real deletion to be mirrored")


def test_a_stale_source_does_not_undo_another_runs_rotation(proxy, watch, copies):
    stale = watch(copies.variables(), proxy.kubeconfig).ready()
    watch(copies.variables()).ready()
    soon(lambda: any(request.namespace == copies.home for request in proxy.watches))
    passes, caught_up = stale.metric("passes"), threading.Event()
    proxy.interrupt_watches(faults.watch_lags(caught_up), lambda request: request.namespace == copies.home)
    proxy.log.clear()

    copies.rotate()
    copies.converge()
    soon(lambda: stale.metric("passes") > passes)
    pause()
    caught_up.set()

    assert [request for request in proxy.log if request.is_write] == []


def test_a_fight_is_slowed_down_and_reported(cluster, watch, copies):
    watcher = watch(copies.variables()).ready()

    with cluster.requests() as seen:
        until = time.monotonic() + 2.5
        while time.monotonic() < until:
            copies.spoil(copies.teams[0])
            time.sleep(0.03)

    assert 5 <= len([request for request in seen.writes if request.status == 200]) <= 13
    assert copies.teams[0] in watcher.printed("Contended")
    copies.rotate()
    soon(lambda: copies.numbers()[1:] == [1, 1], "the other copies to change")
    copies.converge()
    watcher.printed("recovered")


def test_another_source_does_not_wait_for_a_fan_out(api, proxy, watch, copies):
    api.add(secret(copies.home, "small", {"a": "1"}))
    variables = copies.variables()
    source, destination = {"namespace": copies.home, "name": "small"}, {"namespaces": copies.teams[:1]}
    variables["resource_sync_rules"].append({"kind": "Secret", "source": source, "destination": destination})
    watch(variables, proxy.kubeconfig).ready()
    begun, released = threading.Event(), threading.Event()
    hold = faults.first(lambda request: (begun.set(), released.wait(60)))
    proxy.inject(hold, lambda request: request.is_write and request.name == "regcred")

    copies.rotate()
    assert begun.wait(30)
    api.patch(f"/api/v1/namespaces/{copies.home}/secrets/small", {"stringData": {"b": "2"}})

    soon(lambda: "b" in api.get(f"/api/v1/namespaces/{copies.teams[0]}/secrets/small")["data"])
    assert copies.numbers() == [0, 0, 0]
    released.set()
    copies.converge()


def test_a_full_pass_does_not_repeat_the_writes_of_a_fan_out(cluster, api, namespace, proxy, watch):
    copies = Copies(api, namespace, count=40)
    variables = {**copies.variables(), "reconcile_kube_connection": {"concurrency": 1}}
    watcher = watch(variables, proxy.kubeconfig).ready()
    proxy.inject(faults.first(lambda request: time.sleep(0.03)), lambda request: request.method == "PUT")
    # A new copy makes a full pass due in half a second, which is in the middle of the fan-out.
    copies.add_team()
    watcher.printed(f"created Secret {copies.teams[-1]}")

    with cluster.requests() as seen:
        copies.rotate()
        copies.converge()
        pause()

    assert len(seen.writes) == len(copies.teams)


def test_only_the_holder_writes_and_each_way_to_stop_hands_over(cluster, api, watch, copies):
    variables = {**copies.variables(), "reconcile_kube_watch_lease": f"{copies.home}/watch"}
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{copies.home}/leases/watch"
    leader = watch(variables).ready()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
        standby = watch(variables).ready()
        copies.rotate()
        copies.converge()
        assert standby.metric("leader") == standby.metric("passes") == 0
        identity = leader.printed("leading as").split()[-1]

        leader.stop(number)  # It waits for the worker's end.

        assert api.get(lease)["spec"].get("holderIdentity") != identity
        standby.printed("leading as", timeout=10)  # Sooner than the Lease would run out.
        leader = standby.ready()


def test_a_holder_that_is_cut_off_stops_before_the_standby_starts(proxy, watch, copies):
    """To the standby this is the same as the death of the holder's machine."""
    assert leases.RENEW_DEADLINE_SECONDS < leases.DURATION_SECONDS <= 20 - 2 * leases.RETRY_SECONDS
    variables = {**copies.variables(), "reconcile_kube_watch_lease": f"{copies.home}/watch"}
    holder = watch(variables, proxy.kubeconfig).ready()
    standby = watch(variables).ready()

    proxy.inject(faults.hang_before, lambda request: request.resource == "leases")

    standby.printed("leading as")
    assert any("lost, so the writing stops" in line for line in holder.lines)
    proxy.log.clear()
    copies.rotate()
    copies.converge()
    assert [request for request in proxy.log if request.resource == "secrets"] == []
    assert holder.get("/readyz").status == 503


def test_a_holder_that_loses_its_lease_stops_writing_and_catches_up_later(api, watch, copies):
    watcher = watch({**copies.variables(), "reconcile_kube_watch_lease": f"{copies.home}/watch"}).ready()
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{copies.home}/leases/watch"

    api.patch(lease, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 2}})
    watcher.printed("lost, so the writing stops")
    copies.rotate()
    pause()
    assert copies.numbers() == [0, 0, 0]

    copies.converge()  # The other holder never renews.
    assert api.get(lease)["spec"]["leaseTransitions"] == 1


@pytest.mark.core
def test_a_kill_between_deleting_and_creating_leaves_no_copy_missing(api, namespace, proxy, watch):
    copies = Copies(api, namespace, count=1)
    watcher = watch(copies.variables(), proxy.kubeconfig).ready()
    deleted = threading.Event()
    slow = faults.first(lambda request: (deleted.set(), time.sleep(1.5)))
    proxy.inject(slow, lambda request: request.is_write and request.method == "POST")

    api.patch(copies.path(copies.teams[0]), {"immutable": True, "stringData": {"token": "spoilt--9"}})
    assert deleted.wait(30)
    watcher.stop(signal.SIGKILL)

    assert copies.numbers() == [0]
