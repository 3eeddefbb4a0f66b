"""watch with one inventory host for each cluster."""

import json
import socket

import pytest

from integration.site.helpers import notes, rows
from testbed.manifests import secret_text


def test_all_hosts_are_watched_with_one_fork_while_the_first_hangs(
    api, cluster, fleet, site, watch, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        fleet.hosts["canary"]["reconcile_kube_connection"] = {
            "host": f"https://127.0.0.1:{silent.getsockname()[1]}",
            "api_key": "unused",
            "request_timeout": 3600,
        }
        fleet.shared["cluster_operator_status_name"] = "{{ team }}"
        options = fleet.options("--forks", "1")
        options["args"][1] = str(tmp_path / "hosts.yml")
        watcher = watch({}, **options)
        watcher.wait_until(lambda: fleet.served == ["east", "west"])
        api.patch(f"/api/v1/namespaces/{site.home}/secrets/regcred", {"stringData": {"token": "rotated"}})
        for index, host in enumerate(("east", "west"), 1):
            watcher.printed(f"[{host}] resource_sync: updated Secret {site.teams[index]}/regcred")
            watcher.printed(f"[{host}] cluster_operator_status: created")
            assert secret_text(api.get(site.copy(index))) == {"token": "rotated"}

        passes = [watcher.metric("passes", host=host, role="resource_sync") > 0 for host in fleet.NAMES]
        assert passes == [False, True, True]
        assert watcher.get("/readyz").data == b"[canary] The first pass has not ended.\n"
        assert watcher.get("/debug/sync").status == 404
        (copy,) = json.loads(watcher.get("/debug/sync?host=west").data)["secrets"]
        assert copy["destination"]["namespace"] == site.teams[2]
        watcher.stop()


def test_one_table_ends_it_and_only_the_host_that_is_down_fails(fleet):
    fleet.take_down("east")
    fleet.shared |= {"reconcile_kube_watch_for": "1s", "reconcile_kube_watch_lease": "{{ team }}/watch"}
    run = fleet.run("watch")
    assert (run.rc, fleet.served) == (2, ["canary", "west"]), run
    assert [row.split()[0] for row in rows(run).values()] == ["changed", "failed", "changed"]
    assert "[east] " in notes(run) and "Cannot reach" in notes(run)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ({"reconcile_kube_connection": {}}, "[west] reconcile_kube_connection: names no cluster"),
        ({"team": "{{ hostvars.east.team }}"}, "east has the same Lease"),
    ],
)
def test_a_mistake_in_one_hosts_variables_starts_none(cluster, fleet, mistake, complaint):
    fleet.shared["reconcile_kube_watch_lease"] = "{{ team }}/watch"
    fleet.hosts["west"] |= mistake
    with cluster.requests() as seen:
        run = fleet.run("watch")
    assert (run.rc, seen.all) == (2, []) and complaint in notes(run), run
