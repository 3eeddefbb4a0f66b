"""`make cluster`: a control plane that is ready for examples/cluster.yml, until Ctrl-C."""

import contextlib
import signal

from testbed.cluster import Cluster
from testbed.environment import STACK
from testbed.paths import COLLECTIONS, ROOT
from testbed.programs import program

from .scene import prepare

with contextlib.suppress(KeyboardInterrupt), Cluster() as cluster:
    prepare(cluster.api)
    print(f"Kubernetes {cluster.version} is up at {cluster.url}. Ctrl-C removes it. In another shell:\n")
    print(f"  export KUBECONFIG={cluster.kubeconfig}")
    print(f"  export ANSIBLE_COLLECTIONS_PATH={COLLECTIONS}")
    print(f"  export PATH={STACK}:{program('kubectl').parent}:$PATH")
    print(f"  cd {ROOT / 'examples'}")
    print("  ansible-playbook reconcile.kube.site -e @cluster.yml -e catalog_registry_wait=false\n")
    print(
        "It has no node, so the catalog's pod never starts: do not wait for it, and expect"
        " `audit` to say so.",
        flush=True,
    )
    signal.pause()
