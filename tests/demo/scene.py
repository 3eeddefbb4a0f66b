"""What examples/cluster.yml and the guides expect to find in a cluster."""

import json
from pathlib import Path

from testbed import definitions
from testbed.manifests import configmap, namespace, secret

TEAMS = [f"team-{number:03}" for number in range(200)]
GUIDE_TEAMS = ["team-a", "team-b", "team-c"]


def prepare(api, teams=TEAMS):
    definitions.install(api, "clusteroperators.config.openshift.io", "catalogsources.operators.coreos.com")
    api.add_all(namespace(name) for name in ["platform", "olm", "etcd", *teams])
    api.add(secret("platform", "regcred", {"token": "example"}))
    api.add(configmap("platform", "settings", {"LOG_LEVEL": "info"}))


def write_fleet_kubeconfig(cluster):
    """Returns the path of a kubeconfig in which each host of docs/inventory.md is a context of `cluster`."""
    original = Path(cluster.kubeconfig)
    config = json.loads(original.read_text())
    config["contexts"] += [{**config["contexts"][0], "name": name} for name in ("canary", "east", "west")]
    path = original.with_name("fleet.kubeconfig")
    path.touch(mode=0o600)
    path.write_text(json.dumps(config, indent=2))
    return str(path)
