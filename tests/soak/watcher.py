"""The loop of the playbook watch for one module, without Ansible, whose start costs more than a schedule."""

import importlib
import math
from functools import partial
from unittest import mock

from testbed.ways import PLUGINS

# Each wait that can follow a fault, cut down so that a schedule takes seconds.
HASTE = {
    "module_utils._kube.retry.FAIL_FAST_SECONDS": 0.3,
    "module_utils._kube.watch.GRACE_SECONDS": 1,
    "plugin_utils._watch.fights._MAX_PAUSE": 1,
    "plugin_utils._watch.informer.WATCH_SECONDS": 3,
    "plugin_utils._watch.informer._MAX_PAUSE": 0.5,
    "plugin_utils._watch.loop.POLL_SECONDS": 0.5,
    "plugin_utils._watch.loop._MAX_RETRY": 1,
}


def load(name):
    return importlib.import_module(f"{PLUGINS}.plugin_utils._watch.{name}")


def watch(module, arguments):
    """Never returns. There is no resync, which would make up for a change that was missed."""
    for name, seconds in HASTE.items():
        mock.patch(f"{PLUGINS}.{name}", seconds).start()
    entry = importlib.import_module(f"{PLUGINS}.modules.{module}").ENTRY
    job = load("passes").Job.of(entry, arguments, {"environment": {}, "files": {}})
    settings = load("settings").Settings(seconds=math.inf, lease=None, listen=None, resync=math.inf)
    supervisor = load("supervisor").Supervisor(
        [module], lambda _role, _results: job, settings, None, partial(print, flush=True), check_mode=False
    )
    load("supervisor").supervise([supervisor])
