"""Faults between the watch and its clusters, and missing rights."""

import os
import threading

import pytest

from integration.watch.helpers import LABELS, pause, soon
from testbed import faults
from testbed.fault_proxy import FaultProxy
from testbed.manifests import rule, secret


def test_it_catches_up_after_each_fault_on_its_streams(api, proxy, watch, copies):
    watcher = watch(copies.variables(), proxy.kubeconfig).ready()
    for fault in (faults.watch_expires, faults.watch_breaks, faults.watch_garbles, faults.watch_ends):
        soon(lambda: sum(not request.faults for request in proxy.watches) >= 2)
        missed = threading.Event()
        proxy.interrupt_watches(faults.watch_lags(missed))
        proxy.interrupt_watches(fault)
        proxy.expire_token(renewed=True)
        copies.rotate()
        copies.add_team()
        missed.set()
        copies.converge()

    assert [line for line in watcher.lines if "failed" in line] == []
    assert all(int(request.query["resourceVersion"]) > 0 for request in proxy.log if request.is_watch)


@pytest.mark.core
def test_it_catches_up_after_the_api_server_was_down(cluster, watch, copies):
    watcher = watch({**copies.variables(), "reconcile_kube_connection": {"request_timeout": 3}}).ready()

    cluster.stop_apiserver()
    try:
        watcher.printed("Unreachable")
        assert watcher.get("/healthz").status == 200
    finally:
        cluster.start_apiserver()
    copies.rotate()

    copies.converge()
    watcher.printed("recovered")


def test_a_silent_cluster_holds_up_no_other(cluster, spare_clusters, watch, copies):
    (spare,) = spare_clusters(1)
    copies.namespace.on(spare).many(3, labels=LABELS)
    with FaultProxy(spare) as proxy:
        copies.destination["clusters"] = ["near", "far"]
        clusters = [
            {"name": "near", "kubeconfig": cluster.kubeconfig},
            {"name": "far", "kubeconfig": proxy.kubeconfig, "request_timeout": 600},
        ]
        watcher = watch(copies.variables(clusters=clusters)).ready()
        proxy.inject(faults.hang_before)
        proxy.silence_connections()

        for _ in range(12):
            copies.rotate()
            copies.converge()
        assert "far" in watcher.printed("does not answer")
        assert copies.numbers(spare.api) == [0, 0, 0]

        proxy.heal()
        copies.converge(spare.api)
        watcher.stop()


def test_plain_roles_are_enough_and_without_watch_it_polls(cluster, watch, copies):
    def rights(verbs):
        return [rule(f"get list create update {verbs}", "secrets")]

    roles = {copies.home: rights("watch"), **dict.fromkeys(copies.teams, rights("watch"))}
    roles[copies.teams[0]] = rights("")
    copies.destination = {"namespaces": copies.teams}
    watcher = watch(copies.variables(), cluster.user(roles).kubeconfig).ready()
    watcher.printed("Cannot watch secrets")

    with cluster.requests() as seen:
        for team in copies.teams[::-1]:
            copies.spoil(team)
            copies.converge()

    assert len([line for line in watcher.lines if "warning" in line or "failed" in line]) == 1
    assert [request for request in seen.all if request.verb == "watch" and request.status == 403] == []


def test_many_sources_share_one_watch_of_metadata(api, proxy, watch, copies):
    names = [f"source-{number}" for number in range(40)]
    api.add_all(secret(copies.home, name, {"a": "1"}) for name in names)
    destination = {"namespaces": copies.teams[:1]}
    rules = [
        {"kind": "Secret", "source": {"namespace": copies.home, "name": name}, "destination": destination}
        for name in names
    ]
    watch(copies.variables(rules=rules), proxy.kubeconfig).ready()

    for name in names:
        api.patch(f"/api/v1/namespaces/{copies.home}/secrets/{name}", {"stringData": {"b": "2"}})
    soon(
        lambda: (
            sum("b" in one["data"] for one in api.list(f"/api/v1/namespaces/{copies.teams[0]}/secrets")) == 40
        )
    )

    assert len(proxy.watches) <= 12
    unselective = [one for one in proxy.watches if not any(key.endswith("Selector") for key in one.query)]
    assert unselective and all("PartialObjectMetadata" in one.headers["Accept"] for one in unselective)


def test_a_resync_finds_what_no_watch_told(proxy, watch, copies):
    watcher = watch({**copies.variables(), "reconcile_kube_watch_resync": "1s"}, proxy.kubeconfig)
    proxy.inject(faults.deaf_watch, lambda request: request.is_watch)
    watcher.ready()

    copies.rotate()

    copies.converge()
    pause()
    assert len(watcher.lines) == 2


def test_a_stalled_loop_fails_the_health_check(cluster, watch, copies, tmp_path):
    token = tmp_path / "token"
    token.write_text(cluster.token)
    with FaultProxy(cluster) as proxy:
        variables = {**copies.variables(), "reconcile_kube_connection": {"request_timeout": 0.3}}
        watcher = watch(variables, cluster.write_kubeconfig("hangs", {"tokenFile": str(token)}, proxy.url))
        watcher.ready()
        assert watcher.get("/healthz").status == 200

        # No timeout covers reading a file, as on a mount that hangs.
        token.unlink()
        os.mkfifo(token)
        proxy.inject(faults.refuse(401))
        copies.rotate()

        soon(lambda: watcher.get("/healthz").data == b"Stalled: resource_sync.\n")
        assert watcher.get("/healthz").status == 503
        watcher.stop()
