"""Keeps the developer's own clusters, proxies and Ansible settings away from everything the testbed runs."""

import os
import sys
from pathlib import Path

from .paths import COLLECTIONS
from .processes import scratch_dir

# The folder of the python and ansible-playbook that run the collection. The version matrix points it at other stacks.
STACK = Path(os.environ.get("RECONCILE_KUBE_STACK", Path(sys.executable).parent))


def isolate():
    """Changes this process's environment, and so its children's."""
    for name in list(os.environ):
        if name.startswith(
            ("K8S_AUTH_", "KUBECONFIG", "KUBERNETES_", "ANSIBLE_", "PYTHONDONTWRITEBYTECODE")
        ) or name.lower().endswith("_proxy"):
            del os.environ[name]
    # uv installs no bytecode, so with this set every run would compile Ansible anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    home = scratch_dir("home")
    (home / "ansible.cfg").touch()
    os.environ.update(
        HOME=str(home),
        PATH=f"{STACK}{os.pathsep}{os.environ['PATH']}",
        LC_ALL="C.UTF-8",
        ANSIBLE_CONFIG=str(home / "ansible.cfg"),
        ANSIBLE_COLLECTIONS_PATH=str(COLLECTIONS),
        ANSIBLE_LOCAL_TEMP=str(home / "tmp"),
        ANSIBLE_REMOTE_TEMP=str(home / "tmp"),
        ANSIBLE_LOCALHOST_WARNING="false",
        ANSIBLE_INVENTORY_UNPARSED_WARNING="false",
        ANSIBLE_PIPELINING="true",
    )
