"""`make cluster`: a control plane that is ready for examples/cluster.yml and the guides, until Ctrl-C."""

import contextlib
import signal

from testbed.cluster import Cluster
from testbed.environment import STACK
from testbed.paths import COLLECTIONS, ROOT
from testbed.programs import program

from .scene import GUIDE_TEAMS, prepare, write_fleet_kubeconfig

with contextlib.suppress(KeyboardInterrupt), Cluster() as cluster:
    prepare(cluster.api, GUIDE_TEAMS)
    print(f"Kubernetes {cluster.version} is up at {cluster.url}. Ctrl-C removes it. In another shell:\n")
    print(f"  export KUBECONFIG={write_fleet_kubeconfig(cluster)}")
    print(f"  export ANSIBLE_COLLECTIONS_PATH={COLLECTIONS}")
    print(f"  export PATH={STACK}:{program('kubectl').parent}:$PATH")
    print(f"  cd {ROOT / 'examples'}")
    print("  ansible-playbook reconcile.kube.site -e @cluster.yml -e catalog_registry_wait=false\n")
    print(f"It has the Secret platform/regcred and the namespaces {', '.join(GUIDE_TEAMS)}.")
    print("The guides reuse those names, so start it afresh for each, and work in an empty folder.")
    print(
        "It has no node, so the catalog's pod never starts: do not wait for it, and expect"
        " `audit` to say so.",
        flush=True,
    )
    signal.pause()
