"""The operator's resources, reconciled by a release's image, and then by today's with today's CRDs and
rights.
"""

import contextlib
from unittest import mock

import pytest

from integration.catalog.helpers import ROOTS, content, source
from integration.operator import project
from integration.operator.project import condition, deploy, resource
from integration.operator.runner import Runner
from integration.sync.workloads import from_secret, rolls, workload
from integration.upgrade.helpers import stored
from testbed import definitions
from testbed.manifests import secret
from testbed.releases import released_source

FINALIZER = "reconcile.kube/cleanup"
COLLECTIONS = ("/api/v1/secrets", *(root.replace("/namespaces/{}", "") for root in ROOTS.values()))


@pytest.fixture(scope="module")
def cluster(module_cluster):
    started = module_cluster()
    definitions.install(
        started.api, "catalogsources.operators.coreos.com", "clusteroperators.config.openshift.io"
    )
    return started


def project_of(version):
    """Within it, the operator is built and deployed from that version's files."""
    root = released_source(version)
    return mock.patch.multiple(
        project, ROOT=root, PROJECT=root / "deploy/operator", manifests=project.manifests.__wrapped__
    )


@contextlib.contextmanager
def deployed_operator(cluster):
    deploy(cluster, "cluster-operator")
    runner = Runner(cluster)

    def reconcile(path):
        code, output = runner(path)
        assert code == 0, output[-20000:]
        return cluster.api.get(path)

    try:
        yield reconcile
    finally:
        runner.proxy.stop()


def test_resources_keep_their_objects_and_their_finalizers_remove_them(cluster, api, namespace, release):
    vault, team = namespace.many(2)
    api.add_all([secret(vault, "db", {"token": "first"}), workload(team, "web", from_secret("db"))])
    rule = {
        "kind": "Secret",
        "source": {"namespace": vault, "name": "db"},
        "destination": {"namespaces": [team]},
    }
    configmaps = [
        {"name": "pod", "template": "a: b\n"},
        {"name": "notes", "template": "c: d\n", "gated": False},
    ]
    catalog = {
        "definition": [source(configMap="content"), content()],
        "configmap_server_image": "registry.example/server:1",
    }
    resources = [
        resource("ResourceSync", "old", rules=[{**rule, "restart_consumers": True}]),
        resource("CatalogRegistry", "old", namespace=team, wait=False, **catalog),
        resource("TargetConfig", "old", namespace=team, configmaps=configmaps, quorum_gate="never"),
    ]
    theirs = stored(api, namespace.prefix, *COLLECTIONS).keys()
    with project_of(release.version), deployed_operator(cluster) as reconcile:
        # ansible-operator itself adds the finalizer.
        paths = [
            api.path(api.add({**each, "metadata": {"name": "old", "finalizers": [FINALIZER]}}))
            for each in resources
        ]
        released = [reconcile(path) for path in paths]
    before = stored(api, namespace.prefix, *COLLECTIONS)
    assert before[f"secrets/{team}/db"]["metadata"]["annotations"]["operator-sdk/primary-resource"] == "/old"
    assert released[2]["status"]["ungated"] == ["notes"]

    with deployed_operator(cluster) as reconcile:
        upgraded = [reconcile(path) for path in paths]
        after = stored(api, namespace.prefix, *COLLECTIONS)
        # Only the registry changes: it moves to an immutable copy of its content.
        (copy,) = after.keys() - before.keys()
        assert after[copy]["data"] == content()["data"]
        moved = {f"deployments/{team}/cat", f"roles/{team}/cat-configmap-reader"}
        assert {key for key in before if after.get(key) != before[key]} == moved
        for old, new in zip(released, upgraded, strict=True):
            assert (new["spec"], condition(new, "Ready")["status"]) == (
                old["spec"],
                condition(old, "Ready")["status"],
            ), new

        # Only the status that the release wrote still says that `notes` was ungated.
        api.patch(paths[2], {"spec": {"configmaps": configmaps[:1]}})
        for path in paths:
            api.delete(path)
            reconcile(path)
            api.patch(path, {"metadata": {"finalizers": None}})
    assert stored(api, namespace.prefix, *COLLECTIONS).keys() == {*theirs, f"configmaps/{team}/pod"}
    assert rolls(api, team) == {"web": 0}
