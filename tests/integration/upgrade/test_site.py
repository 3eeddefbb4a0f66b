"""One file of variables, converged by a release's `site`, and then by today's."""

import socket

from integration.catalog.helpers import source
from testbed.etcd_cluster import EtcdCluster
from testbed.manifests import secret


def test_the_audit_is_clean_and_site_writes_nothing(cluster, api, namespace, release, playbook):
    home, teams = namespace("home"), namespace.many(2)
    api.add(secret(home, "regcred", {"token": "first"}))
    rule = {
        "kind": "Secret",
        "source": {"namespace": home, "name": "regcred"},
        "destination": {"namespaces": teams},
    }
    with EtcdCluster() as etcd, socket.create_server(("127.0.0.1", 0)) as registry:
        variables = {
            "resource_sync_sync_set": home,
            "resource_sync_prune": True,
            "resource_sync_rules": [rule],
            "catalog_registry_namespace": home,
            "catalog_registry_definition": source(address=f"127.0.0.1:{registry.getsockname()[1]}"),
            "target_config_namespace": home,
            "target_config_image": "etcd:1",
            "target_config_configmaps": [{"name": "pod", "template": "image: ${IMAGE}\n"}],
            "target_config_etcd": etcd.options,
            "cluster_operator_status_name": home,
            "cluster_operator_status_version": "1.0.0",
        }
        release.playbook("reconcile.kube.site", variables)
        with cluster.requests() as seen:
            runs = [playbook(f"reconcile.kube.{name}", vars=variables) for name in ("audit", "site")]
    assert [run.rc for run in runs] == [0, 0], runs
    assert seen.all and seen.writes == []
