"""The manifests on a real API server, and the playbooks under ansible-runner with the shipped rights."""

import base64
import json
import socket
import time
from pathlib import Path

import pytest

from integration.operator.project import CLUSTER_OPERATOR, PROJECT, condition, deploy, kubectl, resource
from integration.operator.runner import PROXY_USER, Runner
from testbed import definitions
from testbed.examples import page_examples
from testbed.manifests import secret, secret_text
from testbed.namespaces import Namespaces
from testbed.processes import free_port

JINJA = "{{ 7*7 }}"
FINALIZER = "reconcile.kube/cleanup"


@pytest.fixture(scope="module")
def cluster(module_cluster):
    started = module_cluster()
    definitions.install(started.api, "clusteroperators.config.openshift.io")
    deploy(started, "cluster-operator")
    done = kubectl(started, "apply", "--validate=strict", "--kustomize", PROJECT / "config/samples")
    assert done.returncode == 0, done.stdout
    return started


@pytest.fixture(scope="module")
def runner(cluster):
    started = Runner(cluster)
    yield started
    started.proxy.stop()


@pytest.fixture
def reconcile(runner):
    def run(path):
        code, output = runner(path)
        assert code == 0, output[:20000]
        return output

    return run


@pytest.fixture
def finalize(api, reconcile):
    def run(path):
        api.patch(path, {"metadata": {"finalizers": [FINALIZER]}})
        api.delete(path)
        reconcile(path)
        api.patch(path, {"metadata": {"finalizers": None}})

    return run


def stored_cluster(api, namespace, name, cluster):
    """An entry of `clusters`, whose kubeconfig this stores in a Secret."""
    authority = base64.b64encode(Path(cluster.ca_cert).read_bytes()).decode()
    kubeconfig = json.loads(Path(cluster.kubeconfig).read_text())
    kubeconfig["clusters"][0]["cluster"] = {"server": cluster.url, "certificate-authority-data": authority}
    api.add(secret(namespace, name, {"kubeconfig": json.dumps(kubeconfig)}))
    return {"name": name, "kubeconfig_secret": {"namespace": namespace, "name": name}}


def dry_run(cluster, text):
    return kubectl(cluster, "apply", "--dry-run=server", "--validate=strict", "--filename=-", stdin=text)


def test_the_manuals_examples_validate(cluster):
    done = dry_run(cluster, "\n---\n".join(example.text for example in page_examples("docs/operator.md")))
    assert done.returncode == 0, done.stdout


def test_files_credentials_and_variables_are_refused(cluster):
    clusters = [{"name": "edge", "kubeconfig_secret": {"namespace": "a", "name": "b"}, "api_key": "x"}]
    refused = {
        "spec.ansible_python_interpreter": resource(
            "ResourceSync", "a", rules=[], ansible_python_interpreter="x"
        ),
        "spec.clusters[0].api_key": resource("ResourceSync", "b", rules=[], clusters=clusters),
        "spec.src": resource("CatalogRegistry", "c", src="x"),
        "spec.configmaps[0].src": resource(
            "TargetConfig", "d", namespace="a", configmaps=[{"name": "a", "src": "x"}]
        ),
    }
    output = dry_run(cluster, "\n---\n".join(map(json.dumps, refused.values()))).stdout
    assert [field for field in refused if f'unknown field "{field}"' not in output] == []


def test_a_resource_sync_through_a_kubeconfig_secret(cluster, api, namespace, reconcile, finalize):
    source, team = namespace.many(2)
    clusters = [stored_cluster(api, source, "edge", cluster)]
    api.add(secret(source, "tls", {"ca-bundle.crt": "very-private"}))
    stored = api.list(f"/api/v1/namespaces/{source}/secrets")
    rule = {
        "kind": "Secret",
        "source": {"namespace": source, "name": "tls"},
        "destination": {"namespaces": [team], "clusters": ["edge"]},
        "rename_keys": {"ca-bundle.crt": "LOG_LEVEL"},
        "annotations": {"example.com/noteText": JINJA},
    }
    path = api.path(api.add(resource("ResourceSync", "edge", rules=[rule], clusters=clusters)))

    output = reconcile(path) + json.dumps(api.get(path))

    copy = api.get(f"/api/v1/namespaces/{team}/secrets/tls")
    assert secret_text(copy) == {"LOG_LEVEL": "very-private"}
    assert copy["metadata"]["annotations"]["example.com/noteText"] == JINJA
    private = ["very-private", cluster.token, *(value for each in stored for value in each["data"].values())]
    assert [value for value in private if value in output] == []
    assert kubectl(cluster, "get", "resourcesync", "edge").stdout.split()[7:13] == [
        "edge",
        "True",
        "AsExpected",
        "1",
        "0",
        "0",
    ]

    finalize(path)
    assert api.list(f"/api/v1/namespaces/{team}/secrets") == []


def test_the_sample_target_config_settles_and_leaves_its_gated_configmap(cluster, api, reconcile, finalize):
    path, configmaps = (
        "/apis/reconcile.kube/v1alpha1/targetconfigs/sample",
        "/api/v1/namespaces/sample-platform/configmaps",
    )
    gated = {"name": "pod", "key": "text", "template": JINJA}
    additions = {"/spec/configmaps/-": gated, "/spec/version": "[1]"}
    api.patch(path, [{"op": "add", "path": place, "value": value} for place, value in additions.items()])

    reconcile(path)
    assert (
        api.get(f"{configmaps}/site")["data"]["site.conf"]
        == "listen 0.0.0.0:8080;\nerror_log stderr debug;\n"
    )
    with cluster.requests(PROXY_USER) as seen:
        reconcile(path)
    assert seen.all
    assert seen.writes == []

    finalize(path)
    assert api.find(f"{configmaps}/site") is None
    assert api.get(f"{configmaps}/pod")["data"] == {
        "text": JINJA,
        "version": "[1]",
        "forceRedeploymentReason": "",
    }


def test_the_sample_catalog_registry_reaches_the_cluster_operator(api, reconcile, finalize):
    path = "/apis/reconcile.kube/v1alpha1/catalogregistries/sample"
    deployments = "/apis/apps/v1/namespaces/sample-platform/deployments"
    api.patch(path, {"spec": {"wait": False}})  # There is no node.

    reconcile(path)
    assert [each["metadata"]["name"] for each in api.list(deployments)] == ["widgets"]
    assert (condition(api.get(path), "Ready")["status"], api.get(path)["status"]["healthy"]) == (
        "False",
        "0/1",
    )
    reported = api.get(CLUSTER_OPERATOR)
    assert "CatalogRegistry sample: Not serving" in condition(reported, "Available")["message"]

    finalize(path)
    assert api.list(deployments) == []
    assert api.find("/api/v1/namespaces/sample-platform/configmaps/widgets") is None


def copy_rule(api, namespace):
    source, team = namespace.many(2)
    api.add(secret(source, "tls", {"key": "value"}))
    rule = {
        "kind": "Secret",
        "source": {"namespace": source, "name": "tls"},
        "destination": {"namespaces": [team]},
    }
    return rule, f"/api/v1/namespaces/{team}/secrets/tls"


def test_emptied_rules_delete_nothing_and_the_resource_can_still_be_deleted(
    api, namespace, reconcile, finalize
):
    rule, copy = copy_rule(api, namespace)
    path = api.path(api.add(resource("ResourceSync", "emptied", rules=[rule])))
    reconcile(path)
    api.patch(path, {"spec": {"rules": []}})
    reconcile(path)
    assert api.find(copy) and "delete ResourceSync emptied" in condition(api.get(path), "Ready")["message"]
    finalize(path)
    assert api.find(copy) is None


def test_a_cluster_that_is_only_a_source_keeps_its_copies_when_the_resource_goes(
    api, spare_clusters, namespace, module, reconcile, finalize
):
    (hub,) = spare_clusters(1)
    theirs, their_copy = copy_rule(hub.api, namespace.on(hub))
    assert module(
        "resource_sync", {"rules": [theirs], "sync_set": "operator.shared", "kubeconfig": hub.kubeconfig}
    )["changed"]
    team = namespace()
    rule = {**theirs, "source": {**theirs["source"], "cluster": "hub"}, "destination": {"namespaces": [team]}}
    path = api.path(
        api.add(
            resource("ResourceSync", "shared", rules=[rule], clusters=[stored_cluster(api, team, "hub", hub)])
        )
    )
    reconcile(path)
    assert api.find(f"/api/v1/namespaces/{team}/secrets/tls"), api.get(path)["status"]
    finalize(path)
    assert hub.api.find(their_copy) and api.find(f"/api/v1/namespaces/{team}/secrets/tls") is None


def test_two_operators_with_resources_of_one_name_keep_each_others_copies(
    api, namespace, reconcile, finalize, fresh_cluster
):
    edge, vault = fresh_cluster(), namespace.many(1)[0]
    definitions.install(edge.api, "clusteroperators.config.openshift.io")
    deploy(edge, "cluster-operator")
    edge_vault, team = Namespaces(edge.api).many(2)

    def rule(source, name, **destination):
        source = {"namespace": source, "name": name}
        return {"kind": "Secret", "source": source, "destination": {"namespaces": [team], **destination}}

    def copies():
        return [each["metadata"]["name"] for each in edge.api.list(f"/api/v1/namespaces/{team}/secrets")]

    api.add(secret(vault, "from-hub", {"key": "a"}))
    edge.api.add(secret(edge_vault, "local", {"key": "b"}))
    pushed = {
        "rules": [rule(vault, "from-hub", clusters=["edge"])],
        "clusters": [stored_cluster(api, vault, "edge", edge)],
    }
    on_hub = api.path(api.add(resource("ResourceSync", "same", **pushed)))
    on_edge = edge.api.path(edge.api.add(resource("ResourceSync", "same", rules=[rule(edge_vault, "local")])))

    edge_runner = Runner(edge)
    try:
        reconcile(on_hub)
        assert edge_runner(on_edge)[0] == 0
    finally:
        edge_runner.proxy.stop()
    assert copies() == ["from-hub", "local"]
    reconcile(on_hub)
    assert copies() == ["from-hub", "local"]
    finalize(on_hub)
    assert copies() == ["local"]


@pytest.mark.one_way
def test_two_resources_of_one_name_keep_each_others_copies_in_a_third_cluster(
    api, spare_clusters, namespace, module, reconcile, finalize
):
    """To the third cluster, a resource that was made again is like the same-named one of a second hub."""
    (edge,) = spare_clusters(1)
    vault, team = namespace("vault"), namespace.on(edge)("team")
    clusters = [stored_cluster(api, vault, "edge", edge)]
    api.add_all([secret(vault, name, {"key": name}) for name in ("old", "first", "second")])

    def rule(source, name):
        destination = {"namespaces": [team], "clusters": ["edge"], "name": name}
        return {"kind": "Secret", "source": {"namespace": vault, "name": source}, "destination": destination}

    def copies():
        found = edge.api.list(f"/api/v1/namespaces/{team}/secrets")
        return {each["metadata"]["name"]: secret_text(each)["key"] for each in found}

    def copy_without_uid(name):
        entries = [{"name": "edge", "kubeconfig": edge.kubeconfig}]
        arguments = {"rules": [rule("old", name)], "clusters": entries, "sync_set": "operator.third"}
        assert module("resource_sync", arguments)["changed"]

    def declare(*rules):
        return api.path(api.add(resource("ResourceSync", "third", rules=list(rules), clusters=clusters)))

    copy_without_uid("older")
    time.sleep(1.1)  # Times of creation are whole seconds.
    path = declare(rule("first", "mine"))
    copy_without_uid("from-its-last-release")
    reconcile(path)
    assert copies() == {"older": "old", "mine": "first"}
    api.delete(path)

    path = declare(rule("second", "theirs"), rule("second", "mine"))
    reconcile(path)
    assert condition(api.get(path), "Ready")["reason"] == "Conflict"
    assert copies() == {"older": "old", "mine": "first", "theirs": "second"}
    finalize(path)
    assert copies() == {"older": "old", "mine": "first"}


def test_copies_that_no_rule_keeps_in_its_own_cluster_are_named(
    api, spare_clusters, namespace, reconcile, finalize
):
    (edge,) = spare_clusters(1)
    rule, copy = copy_rule(api, namespace)
    path = api.path(api.add(resource("ResourceSync", "moved", rules=[rule])))
    reconcile(path)
    moved = {**rule, "destination": {"namespaces": [namespace.on(edge)()], "clusters": ["edge"]}}
    api.patch(
        path, {"spec": {"rules": [moved], "clusters": [stored_cluster(api, namespace(), "edge", edge)]}}
    )
    reconcile(path)
    assert api.find(copy) and condition(api.get(path), "Ready")["reason"] == "PruneHeld"
    finalize(path)


def test_the_cluster_operator_is_available_while_the_catalog_of_any_resource_serves(
    api, namespace, reconcile
):
    definitions.install(api, "catalogsources.operators.coreos.com")
    paths = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name, port in (("up", listener.getsockname()[1]), ("down", free_port())):
            spec = {"sourceType": "grpc", "address": f"127.0.0.1:{port}"}
            definition = [{"kind": "CatalogSource", "metadata": {"name": name}, "spec": spec}]
            added = api.add(
                resource(
                    "CatalogRegistry", name, namespace=namespace(), definition=definition, wait_timeout=1
                )
            )
            paths.append(api.path(added))
            reconcile(paths[-1])
    reported = api.get(CLUSTER_OPERATOR)
    api.delete_all(paths)
    assert condition(reported, "Available")["status"] == "True"
    assert "CatalogRegistry down:" in condition(reported, "Degraded")["message"]


def test_a_resource_that_is_not_reconciled_does_not_pass_for_healthy(api, reconcile):
    waiting, paused = (
        api.path(api.add(resource("ResourceSync", name, rules=[], managementState=state)))
        for name, state in (("waiting", "Managed"), ("paused", "Unmanaged"))
    )
    reconcile(paused)
    reported = api.get(CLUSTER_OPERATOR)
    api.delete_all([waiting, paused])
    assert "ResourceSync paused: Nothing is done" in condition(reported, "Degraded")["message"]
    assert "ResourceSync waiting: Its first run" in condition(reported, "Progressing")["message"]
