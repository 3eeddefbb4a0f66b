"""Keeps the developer's own clusters, proxies and Ansible settings away from everything the testbed runs."""

import os
import sys
from pathlib import Path

from .paths import COLLECTIONS
from .processes import scratch_dir
from .releases import released_collections

# The folder of the python and ansible-playbook that run the collection. The version matrix points it at other
# stacks.
STACK = Path(os.environ.get("RECONCILE_KUBE_STACK", Path(sys.executable).parent))
# RECONCILE_KUBE_RELEASE=0.1.0 runs today's tests on that release, to show that a test of a fix fails without
# the fix.
RELEASE = os.environ.get("RECONCILE_KUBE_RELEASE")
COLLECTIONS_UNDER_TEST = released_collections(RELEASE) if RELEASE else COLLECTIONS


def isolate():
    """Changes this process's environment, and so its children's."""
    for name in list(os.environ):
        if name.startswith(
            ("K8S_AUTH_", "KUBECONFIG", "KUBERNETES_", "ANSIBLE_", "PYTHONDONTWRITEBYTECODE")
        ) or name.lower().endswith("_proxy"):
            del os.environ[name]
    # uv installs no bytecode, so with this set every run would compile Ansible anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # It would hide output that a user gets late, or never.
    os.environ.pop("PYTHONUNBUFFERED", None)
    home = scratch_dir("home")
    (home / "ansible.cfg").touch()
    os.environ.update(
        HOME=str(home),
        PATH=f"{STACK}{os.pathsep}{os.environ['PATH']}",
        LC_ALL="C.UTF-8",
        ANSIBLE_CONFIG=str(home / "ansible.cfg"),
        ANSIBLE_COLLECTIONS_PATH=str(COLLECTIONS_UNDER_TEST),
        ANSIBLE_LOCAL_TEMP=str(home / "tmp"),
        ANSIBLE_REMOTE_TEMP=str(home / "tmp"),
        ANSIBLE_LOCALHOST_WARNING="false",
        ANSIBLE_INVENTORY_UNPARSED_WARNING="false",
        ANSIBLE_PIPELINING="true",
    )
