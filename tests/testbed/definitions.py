"""CRDs for the test cluster: the real ones if RECONCILE_KUBE_CRDS names their folder, else the small ones in
crds/.
"""

import functools
import os
from pathlib import Path

import yaml

_ANY_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
# The folder of real CRDs need not have this one.
CLUSTER_VERSIONS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "clusterversions.config.openshift.io"},
    "spec": {
        "group": "config.openshift.io",
        "scope": "Cluster",
        "names": {"plural": "clusterversions", "kind": "ClusterVersion"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": _ANY_OBJECT}}
        ],
    },
}


@functools.cache
def _load(name):
    folder = Path(os.environ.get("RECONCILE_KUBE_CRDS") or Path(__file__).with_name("crds"))
    return yaml.load((folder / f"{name}.yaml").read_bytes(), yaml.CSafeLoader)


def install(api, *names):
    """`names` are like etcds.operator.openshift.io."""
    for name in names:
        api.install_crd(_load(name))
