"""The manifests on a real API server, and the playbooks under ansible-runner with the shipped rights."""

import base64
import json
from pathlib import Path

import pytest

from integration.operator.project import CLUSTER_OPERATOR, PROJECT, condition, deploy, kubectl, resource
from integration.operator.runner import PROXY_USER, Runner
from testbed import definitions
from testbed.examples import page_examples
from testbed.manifests import secret, secret_text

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


def dry_run(cluster, text):
    return kubectl(cluster, "apply", "--dry-run=server", "--validate=strict", "--filename=-", stdin=text)


def test_the_manuals_examples_validate(cluster):
    done = dry_run(cluster, "\n---\n".join(example.text for example in page_examples("docs/operator.md")))
    assert done.returncode == 0, done.stdout


def test_files_credentials_and_variables_are_refused(cluster):
    clusters = [{"name": "edge", "kubeconfig_secret": {"namespace": "a", "name": "b"}, "api_key": "x"}]
    refused = {
        "spec.ansible_python_interpreter": resource("ResourceSync", "a", rules=[], ansible_python_interpreter="x"),
        "spec.clusters[0].api_key": resource("ResourceSync", "b", rules=[], clusters=clusters),
        "spec.src": resource("CatalogRegistry", "c", src="x"),
        "spec.configmaps[0].src": resource("TargetConfig", "d", namespace="a", configmaps=[{"name": "a", "src": "x"}]),
    }
    output = dry_run(cluster, "\n---\n".join(map(json.dumps, refused.values()))).stdout
    assert [field for field in refused if f'unknown field "{field}"' not in output] == []


def test_a_resource_sync_through_a_kubeconfig_secret(cluster, api, namespace, reconcile, finalize):
    source, team = namespace.many(2)
    authority = base64.b64encode(Path(cluster.ca_cert).read_bytes()).decode()
    kubeconfig = json.loads(Path(cluster.kubeconfig).read_text())
    kubeconfig["clusters"][0]["cluster"] = {"server": cluster.url, "certificate-authority-data": authority}
    stored = api.add_all(
        [secret(source, "edge", {"kubeconfig": json.dumps(kubeconfig)}), secret(source, "tls", {"ca-bundle.crt": "very-private"})]
    )
    rule = {
        "kind": "Secret",
        "source": {"namespace": source, "name": "tls"},
        "destination": {"namespaces": [team], "clusters": ["edge"]},
        "rename_keys": {"ca-bundle.crt": "LOG_LEVEL"},
        "annotations": {"example.com/noteText": JINJA},
    }
    clusters = [{"name": "edge", "kubeconfig_secret": {"namespace": source, "name": "edge"}}]
    path = api.path(api.add(resource("ResourceSync", "edge", rules=[rule], clusters=clusters)))

    output = reconcile(path) + json.dumps(api.get(path))

    copy = api.get(f"/api/v1/namespaces/{team}/secrets/tls")
    assert secret_text(copy) == {"LOG_LEVEL": "very-private"}
    assert copy["metadata"]["annotations"]["example.com/noteText"] == JINJA
    private = ["very-private", cluster.token, *(value for each in stored for value in each["data"].values())]
    assert [value for value in private if value in output] == []
    assert kubectl(cluster, "get", "resourcesync", "edge").stdout.split()[7:13] == ["edge", "True", "AsExpected", "1", "0", "0"]

    finalize(path)
    assert api.list(f"/api/v1/namespaces/{team}/secrets") == []


def test_the_sample_target_config_settles_and_leaves_its_gated_configmap(cluster, api, reconcile, finalize):
    path, configmaps = "/apis/reconcile.kube/v1alpha1/targetconfigs/sample", "/api/v1/namespaces/sample-platform/configmaps"
    gated = {"name": "pod", "key": "text", "template": JINJA}
    additions = {"/spec/configmaps/-": gated, "/spec/version": "[1]"}
    api.patch(path, [{"op": "add", "path": place, "value": value} for place, value in additions.items()])

    reconcile(path)
    assert api.get(f"{configmaps}/site")["data"]["site.conf"] == "listen 0.0.0.0:8080;\nerror_log stderr debug;\n"
    with cluster.requests(PROXY_USER) as seen:
        reconcile(path)
    assert seen.all
    assert seen.writes == []

    finalize(path)
    assert api.find(f"{configmaps}/site") is None
    assert api.get(f"{configmaps}/pod")["data"] == {"text": JINJA, "version": "[1]", "forceRedeploymentReason": ""}


def test_the_sample_catalog_registry_reaches_the_cluster_operator(api, reconcile, finalize):
    path = "/apis/reconcile.kube/v1alpha1/catalogregistries/sample"
    deployments = "/apis/apps/v1/namespaces/sample-platform/deployments"
    api.patch(path, {"spec": {"wait": False}})  # There is no node.

    reconcile(path)
    assert [each["metadata"]["name"] for each in api.list(deployments)] == ["widgets"]
    assert (condition(api.get(path), "Ready")["status"], api.get(path)["status"]["healthy"]) == ("False", "0/1")
    reported = api.get(CLUSTER_OPERATOR)
    assert "CatalogRegistry sample: Not serving" in condition(reported, "Available")["message"]

    finalize(path)
    assert api.list(deployments) == []
    assert api.find("/api/v1/namespaces/sample-platform/configmaps/widgets") is None
