"""CRDs for the test cluster: the real ones if RECONCILE_KUBE_CRDS names their folder, else the small ones in
crds/.
"""

import functools
import os
from pathlib import Path

import yaml


@functools.cache
def _load(name):
    folder = Path(os.environ.get("RECONCILE_KUBE_CRDS") or Path(__file__).with_name("crds"))
    return yaml.load((folder / f"{name}.yaml").read_bytes(), yaml.CSafeLoader)


def install(api, *names):
    """`names` are like etcds.operator.openshift.io."""
    for name in names:
        api.install_crd(_load(name))
