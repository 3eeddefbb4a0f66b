"""The playbook as its user sees it: what it repairs, what it prints, and how it ends."""

import json
import socket

import pytest

from integration.catalog import test_cluster_catalogs as cluster_catalogs
from integration.catalog.helpers import IMAGE, source
from integration.site.helpers import SECRET_VALUE, leaks, rows, stats
from integration.target.helpers import cluster_object
from integration.watch.helpers import Copies, pause, soon
from soak.state import is_stand_in
from soak.workloads import Workloads
from testbed import definitions, faults
from testbed.etcd_cluster import EtcdCluster
from testbed.examples import page_examples
from testbed.manifests import namespace as namespace_manifest
from testbed.manifests import secret

PLAYBOOK = "reconcile.kube.watch"


@pytest.mark.core
@pytest.mark.main_job
def test_copies_follow_their_source_with_one_line_for_each_change(cluster, api, watch, copies):
    watcher = watch(copies.variables(), args=["-vvv"]).ready()
    assert copies.numbers() == [0, 0, 0]

    for disturb in (
        copies.rotate,
        lambda: api.delete(copies.path(copies.teams[0])),
        lambda: copies.spoil(copies.teams[1]),
        copies.add_team,
    ):
        disturb()
        copies.converge()
    watcher.printed(copies.teams[3])

    fan_out = f"Secret regcred in 3 namespaces ({', '.join(copies.teams[:3])})"
    assert watcher.lines == [
        f"resource_sync: created {fan_out}",
        f"resource_sync: updated {fan_out}: keys token",
        f"resource_sync: created Secret {copies.teams[0]}/regcred",
        f"resource_sync: updated Secret {copies.teams[1]}/regcred: keys token",
        f"resource_sync: created Secret {copies.teams[3]}/regcred",
    ]
    soon(lambda: watcher.metric("objects", state="synced") == 4)
    assert (watcher.metric("writes", action="created"), watcher.metric("writes", action="updated")) == (5, 4)
    assert watcher.metric("last_success_timestamp_seconds") > 0 and watcher.metric("leader") == 1
    listed = watcher.get("/debug/sync").json()
    assert (
        listed["in_sync"] and [one["destination"]["namespace"] for one in listed["secrets"]] == copies.teams
    )
    assert [watcher.get(path).status for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    everything = watcher.output + json.dumps(listed) + watcher.get("/metrics").data.decode()
    assert leaks(everything, SECRET_VALUE, f"{SECRET_VALUE}--0", f"{SECRET_VALUE}--1", cluster.token) == []


def test_its_own_writes_and_unrelated_objects_do_not_wake_it(cluster, api, watch, copies):
    watcher = watch(copies.variables()).ready()
    pause()
    passes = watcher.metric("passes")

    with cluster.requests() as seen:
        copies.rotate()
        copies.converge()
        api.add(secret(copies.teams[0], "unrelated", {"a": "b"}))
        pause()

    assert watcher.metric("passes") == passes + 1
    assert [request.verb for request in seen.all if request.verb not in ("watch", "get")] == ["update"] * 3


def test_a_source_that_changes_again_during_a_pass_gets_a_line_of_its_own(api, namespace, proxy, watch):
    copies = Copies(api, namespace, count=1)
    watcher = watch(copies.variables(), proxy.kubeconfig).ready()
    soon(lambda: any(request.namespace == copies.home for request in proxy.watches))

    def rotate_unheard(request):
        proxy.interrupt_watches(faults.watch_lags(5), lambda request: request.namespace == copies.home)
        copies.rotate()

    proxy.inject(faults.first(rotate_unheard), lambda request: request.is_write, times=1)
    copies.rotate()

    soon(lambda: copies.numbers() == [2])
    soon(lambda: sum("updated" in line for line in watcher.lines) == 2)


def test_a_repair_is_one_pass_that_reads_nothing_before_its_write(cluster, api, namespace, watch):
    copies = Copies(api, namespace, count=20)
    copies.destination["exclude"] = ["kube-*"]
    watcher = watch(copies.variables()).ready()

    with cluster.requests() as seen:
        copies.spoil(copies.teams[0])
        watcher.printed("updated")
        pause()

    # The last request makes sure that the source has not changed during the write.
    assert [request.verb for request in seen.all if request.verb != "watch"] == ["update", "get"]
    assert watcher.metric("passes") == 2


def test_all_four_roles_are_repaired_and_the_status_follows(api, watch, site):
    watcher = watch({**site.variables, "cluster_operator_status_degraded_inertia": "2s"})
    operator = f"/apis/config.openshift.io/v1/clusteroperators/{site.home}"

    def degraded():
        conditions = (api.find(operator) or {}).get("status", {}).get("conditions", [])
        return next((one["status"] for one in conditions if one["type"] == "Degraded"), None)

    watcher.wait_until(lambda: degraded() == "False")
    for path in (
        site.copy(0),
        f"/apis/operators.coreos.com/v1alpha1/namespaces/{site.home}/catalogsources/widgets",
        f"/api/v1/namespaces/{site.home}/configmaps/pod",
        operator,
    ):
        api.delete(path)
        soon(lambda path=path: api.find(path), path)

    api.delete(f"/api/v1/namespaces/{site.home}/secrets/regcred")
    soon(lambda: degraded() == "True", "the inertia to run out")
    assert len([line for line in watcher.lines if line.startswith("resource_sync: failed")]) == 1
    assert watcher.metric("failures", reason="SourceMissing") >= 3
    assert watcher.metric("objects", state="failed") == 3 and watcher.get("/healthz").status == 200

    api.add(secret(site.home, "regcred", {"token": "back"}))
    soon(lambda: degraded() == "False")
    watcher.printed("resource_sync: recovered")


def test_a_waiting_catalog_and_a_closed_gate_hold_up_no_copy(api, watch, copies):
    catalog = {"sourceType": "grpc", "image": "registry.example/widgets:1"}
    with EtcdCluster() as etcd:
        variables = {
            "catalog_registry_namespace": copies.home,
            "catalog_registry_definition": {
                "apiVersion": "operators.coreos.com/v1alpha1",
                "kind": "CatalogSource",
                "metadata": {"name": "widgets"},
                "spec": catalog,
            },
            "target_config_namespace": copies.home,
            "target_config_etcd": etcd.options,
            "target_config_configmaps": [{"name": "pod", "template": "a: b\n"}],
        }
        with etcd.stopped(2):
            watcher = watch({**copies.variables(), **variables})
            watcher.printed("QuorumUnsafe")
            watcher.printed("catalog_registry: created Service")
            copies.rotate()
            copies.converge()
        api.delete(service := f"/api/v1/namespaces/{copies.home}/services/widgets")
        soon(lambda: api.find(service), "a repair during the catalog's wait")
        assert watcher.metric("objects", role="catalog_registry") == 0  # No full pass has ended.
        watcher.printed("target_config: created ConfigMap")


def test_a_catalog_is_polled_when_that_is_due(api, watch, namespace):
    """A registry's tag moves without any event in the cluster."""
    home = namespace()
    workloads = Workloads(api, home, {IMAGE: "sha256:old"})
    catalog = source(updateStrategy={"registryPoll": {"interval": "4s"}})
    watcher = watch({"catalog_registry_namespace": home, "catalog_registry_definition": catalog})

    def serves(digest):
        workloads.step(None)
        pods = [pod for pod in api.list(f"/api/v1/namespaces/{home}/pods") if is_stand_in(pod)]
        return [digest in str(pod["status"]) for pod in pods] == [True]

    watcher.wait_until(lambda: serves("sha256:old") and watcher.ready().metric("objects", state="synced"))
    workloads.digests[IMAGE] = "sha256:new"

    watcher.wait_until(lambda: serves("sha256:new"))


def test_a_cluster_catalog_is_repaired_both_during_its_wait_and_after(api, watch, namespace):
    definitions.install(api, "clustercatalogs.olm.operatorframework.io")
    name = namespace.prefix
    path = api.path(definition := cluster_catalogs.manifest(name))
    watcher = watch({"catalog_registry_definition": definition})
    watcher.printed("created ClusterCatalog")

    api.delete(path)
    soon(lambda: api.find(path))
    cluster_catalogs.report(api, name, 1, 1)
    soon(lambda: watcher.metric("objects", state="synced") == 1)

    api.patch(path, {"spec": {"source": {"image": {"ref": "registry.example/edited:v1"}}}})
    soon(lambda: api.get(path)["spec"]["source"] == definition["spec"]["source"])


def test_a_deleted_revision_returns_and_drift_makes_no_new_one(api, watch, namespace):
    home = namespace()
    options = {"namespace": home, "revisions": 2, "quorum_gate": "never"}
    options["configmaps"] = [{"name": "pod", "template": "a: b"}]
    watcher = watch({f"target_config_{name}": value for name, value in options.items()}).ready()
    configmaps = f"/api/v1/namespaces/{home}/configmaps"

    api.delete(f"{configmaps}/pod-1")
    soon(lambda: api.find(f"{configmaps}/pod-1"))
    api.patch(f"{configmaps}/pod", {"data": {"pod.yaml": "a: edited"}})
    watcher.printed("updated ConfigMap")
    pause()

    stored = {one["metadata"]["name"]: one["data"]["pod.yaml"] for one in api.list(configmaps)}
    assert stored == {"pod": "a: b", "pod-1": "a: b"}


def test_an_operator_resource_pauses_and_resumes_the_copies(api, watch, copies):
    from_etcd = {"api_version": "operator.openshift.io/v1", "kind": "Etcd", "name": "cluster"}
    definitions.install(api, "etcds.operator.openshift.io")
    path = api.path(resource := cluster_object("Etcd", {"managementState": "Unmanaged"}))
    api.add(resource)
    watch(copies.variables(operator=from_etcd)).ready()
    assert copies.numbers() == [None] * 3

    api.patch(path, {"spec": {"managementState": "Managed"}})

    copies.converge()
    soon(
        lambda: [one["status"] for one in api.get(path).get("status", {}).get("conditions", [])] == ["False"]
    )


def test_when_the_time_is_up_it_ends_as_site_does(site):
    version = "{{ resource_sync_result.summary.failed }}.0.0"
    variables = {
        **site.variables,
        "reconcile_kube_watch_for": "1s",
        "cluster_operator_status_version": version,
    }

    predicted = site.playbook(PLAYBOOK, vars={**variables, "reconcile_kube_watch_for": "1h"}, check=True)
    assert predicted.rc == 0 and rows(predicted)["resource_sync"] == "would change 3 0 0 0 0 0", predicted
    assert site.api.find(site.copy(0)) is None

    site.api.add(secret(site.teams[2], "regcred", {"someone": "else's"}))
    run = site.playbook(PLAYBOOK, vars=variables)

    assert run.rc == 2 and run["Verdict"]["msg"] == "Failed: resource_sync.", run
    assert rows(run)["resource_sync"].startswith("failed 2 0 0 ") and len(rows(run)) == 4
    assert stats(run)["reconcile_kube_site"]["failed"] == 1


def test_the_manuals_example_runs(api, playbook):
    (example,) = page_examples("docs/watch.md", "Start watching")
    api.add_all(namespace_manifest(name) for name in ("platform", "team-a"))
    api.add(secret("platform", "regcred", {"token": "a"}))

    run = playbook(PLAYBOOK, vars={**example.data, "reconcile_kube_watch_for": "0s"})

    assert run.rc == 0 and "resource_sync: created Secret team-a/regcred" in run.output, run


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"reconcile_kube_watch_resinc": "1m"}, "did you mean reconcile_kube_watch_resync?"),
        ({"target_config_namespace": "Not/A/Name"}, "target_config: namespace"),
        (
            {"reconcile_kube_watch_listen": "127.0.0.1:PORT"},
            "reconcile_kube_watch_listen: cannot be listened on",
        ),
    ],
)
def test_bad_variables_are_refused_before_the_first_request(cluster, site, mistake, words):
    with socket.create_server(("127.0.0.1", 0)) as taken, cluster.requests() as seen:
        mistake = {
            name: value.replace("PORT", str(taken.getsockname()[1])) for name, value in mistake.items()
        }
        lease = {"reconcile_kube_watch_lease": f"{site.home}/watch", "reconcile_kube_watch_for": "1s"}
        run = site.playbook(PLAYBOOK, vars={**site.variables, **lease, **mistake})

    assert run.rc == 2 and words in run.output, run
    assert seen.all == []
