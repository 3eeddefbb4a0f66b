"""For tests that keep one client, as a long-running process does. It follows RECONCILE_KUBE_RELEASE."""

import importlib
import sys
from contextlib import closing
from types import ModuleType

from testbed.environment import COLLECTIONS_UNDER_TEST, RELEASE

PACKAGE = "ansible_collections.reconcile.kube.plugins.module_utils._kube"
if RELEASE:
    PACKAGE = "released_kube"
    sys.modules[PACKAGE] = ModuleType(PACKAGE)
    (folder,) = COLLECTIONS_UNDER_TEST.glob("ansible_collections/reconcile/kube/plugins/module_utils/*kube")
    sys.modules[PACKAGE].__path__ = [str(folder)]

client, errors, files = (
    importlib.import_module(f"{PACKAGE}.{name}") for name in ("client", "errors", "files")
)
config = sys.modules[client.Connection.__module__]


def connect(kubeconfig, environ=None, **options):
    options = {"kubeconfig": kubeconfig, "request_timeout": 60, "concurrency": 4, **options}
    return closing(client.Client(config.task_connection(options, environ or {}, files.Files())))
