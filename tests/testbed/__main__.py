"""`make cluster`: a control plane to play with, until Ctrl-C."""

import contextlib
import signal

from .cluster import Cluster
from .environment import STACK
from .paths import COLLECTIONS
from .programs import program

with contextlib.suppress(KeyboardInterrupt), Cluster() as cluster:
    print(f"Kubernetes {cluster.version} is up at {cluster.url}. Ctrl-C removes it. In another shell:\n")
    print(f"  export KUBECONFIG={cluster.kubeconfig}")
    print(f"  export ANSIBLE_COLLECTIONS_PATH={COLLECTIONS}")
    print(f"  export PATH={STACK}:{program('kubectl').parent}:$PATH", flush=True)
    signal.pause()
