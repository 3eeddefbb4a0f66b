"""Converge examples/cluster.yml, audit and repair damage, close and open the quorum gate, then watch."""

import time

import grpc

from testbed.clock import Clock
from testbed.manifests import namespace
from testbed.node.traffic import list_packages
from testbed.paths import BUILD
from testbed.processes import wait_for
from testbed.programs import program

from .scene import TEAMS, prepare

REPORT = BUILD / "demo" / "audit.html"
CATALOG_SERVICE = "/api/v1/namespaces/olm/services/widgets"
NEW_IMAGE = ("-e", "target_config_image=registry.example/etcd:3.5.21")


def converge(show):
    prepare(show.api)
    show.say(
        f"Converge examples/cluster.yml: two copies in each of {len(TEAMS)} namespaces, a"
        f" catalog, etcd's pods and a status."
    )
    show.playbook("site")
    _expect_converged(show)
    if show.has_node:
        show.say("A real pod serves the folder catalog/. Its image is the tests' stand-in for opm.")
    _show_status(show, degraded="False")

    show.say("Run it again. There is nothing to do.")
    show.expect(not show.playbook("site").writes, "no write")


def damage_audit_and_repair(show):
    show.say(
        "Someone deletes a copy and the catalog's Service, and edits two other copies. The"
        " audit finds all four."
    )
    show.api.delete("/api/v1/namespaces/team-007/secrets/regcred")
    show.api.patch("/api/v1/namespaces/team-042/secrets/regcred", {"stringData": {"token": "stale"}})
    show.api.patch("/api/v1/namespaces/team-123/configmaps/settings", {"data": {"LOG_LEVEL": "debug"}})
    show.api.delete(CATALOG_SERVICE)
    REPORT.unlink(missing_ok=True)
    show.expect(
        not show.playbook("audit", "-e", f"reconcile_kube_report={REPORT}", exit_code=2).writes, "no write"
    )
    damaged = (
        "Secret team-007/regcred",
        "Secret team-042/regcred",
        "ConfigMap team-123/settings",
        "Service olm/widgets",
    )
    show.expect(all(name in REPORT.read_text() for name in damaged), "the report to name all four")

    show.say("Repair them. The diff shows no Secret value.")
    show.playbook("site", "--diff")
    _expect_converged(show)
    if show.has_node:
        show.say("Now the audit passes.")
        show.playbook("audit")


def close_and_open_the_gate(show):
    show.say(
        "Kill the etcd member m2 and ask for a new image. The gate closes, and only the restore pod changes."
    )
    with show.etcd.stopped(2):
        show.playbook("site", *NEW_IMAGE, exit_code=2)
    show.expect(_holding(show, "3.5.21") == ["restore-etcd-pod"], "the gated ConfigMap to stay as it was")
    _show_status(show, degraded="True")

    show.say("Start m2 again. The gate opens, and the status clears.")
    show.playbook("site", *NEW_IMAGE)
    show.expect(
        _holding(show, "3.5.21") == ["etcd-pod", "restore-etcd-pod"], "the new image in both ConfigMaps"
    )
    _show_status(show, degraded="False")
    show.say(f"The report of the damaged cluster is in {REPORT}.")


def keep_watching(show):
    api, clock = show.api, Clock(show.cluster)

    def timed(story, act, teams):
        show.say(story)
        shown, start = clock.expect("regcred", teams, "rotated"), time.perf_counter()
        act()
        milliseconds = (shown.result(120) - start) * 1000
        time.sleep(1)  # For the playbook's own line.
        print(f"It took {milliseconds:.0f} ms, as a watch on the Secrets saw it.", flush=True)

    show.say("Now leave it running. It prints nothing until something changes.")
    with show.watching(*NEW_IMAGE):
        timed(
            f"Rotate the Secret. All {len(TEAMS)} copies follow.",
            lambda: api.patch(
                "/api/v1/namespaces/platform/secrets/regcred", {"stringData": {"token": "rotated"}}
            ),
            TEAMS,
        )
        timed(
            "Delete a copy. It comes back.",
            lambda: api.delete("/api/v1/namespaces/team-007/secrets/regcred"),
            ["team-007"],
        )
        timed("Add a namespace. It gets its copies.", lambda: api.add(namespace("team-new")), ["team-new"])


def _expect_converged(show):
    for plural, name in (("secrets", "regcred"), ("configmaps", "settings")):
        found = show.api.list(f"/api/v1/{plural}", fieldSelector=f"metadata.name={name}")
        data = {item["metadata"]["namespace"]: item["data"] for item in found}
        show.expect(
            data == dict.fromkeys(["platform", *TEAMS], data["platform"]),
            f"a copy of {name} in every namespace",
        )
    show.expect(_holding(show, "3.5.20") == ["etcd-pod", "restore-etcd-pod"], "both of etcd's ConfigMaps")
    show.expect(show.api.find(CATALOG_SERVICE), "the catalog's Service")
    if show.has_node:
        # kube-proxy takes a moment to route a new Service.
        wait_for(lambda: _packages(show) == ["widget"], "the catalog to answer")


def _packages(show):
    try:
        return list_packages(show.cluster.service_address("olm", "widgets"))
    except grpc.RpcError:
        return None


def _holding(show, tag):
    found = show.api.list("/api/v1/namespaces/etcd/configmaps")
    return [item["metadata"]["name"] for item in found if f"etcd:{tag}\n" in item["data"].get("pod.yaml", "")]


def _show_status(show, degraded):
    show.command(program("kubectl"), "get", "clusteroperator")
    conditions = show.api.get("/apis/config.openshift.io/v1/clusteroperators/platform")["status"][
        "conditions"
    ]
    show.expect(
        {c["type"]: c["status"] for c in conditions}["Degraded"] == degraded, f"Degraded to be {degraded}"
    )


STEPS = (converge, damage_audit_and_repair, close_and_open_the_gate, keep_watching)
