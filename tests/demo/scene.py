"""What examples/cluster.yml expects to find in a cluster."""

from testbed import definitions
from testbed.manifests import configmap, namespace, secret

TEAMS = [f"team-{number:03}" for number in range(200)]


def prepare(api, teams=TEAMS):
    definitions.install(api, "clusteroperators.config.openshift.io", "catalogsources.operators.coreos.com")
    api.add_all(namespace(name) for name in ["platform", "olm", "etcd", *teams])
    api.add(secret("platform", "regcred", {"token": "example"}))
    api.add(configmap("platform", "settings", {"LOG_LEVEL": "info"}))
