"""Writes each task's result as a line of JSON, for testbed.playbooks to read."""

import json
import os
from collections.abc import Mapping

from ansible.plugins.callback import CallbackBase


def _plain(value):
    return dict(value) if isinstance(value, Mapping) else str(value)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "testbed_results"

    def _record(self, result, **outcome):
        # ansible-core 2.19 made these two attributes public.
        task, values = (
            (result.task, result.result) if hasattr(result, "result") else (result._task, result._result)
        )
        values = {key: value for key, value in values.items() if not key.startswith("_ansible")}
        with open(os.environ["TESTBED_RESULTS"], "a") as stream:
            print(json.dumps([task.name or task.action, {**values, **outcome}], default=_plain), file=stream)

    def v2_runner_on_ok(self, result):
        self._record(result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._record(result, failed=True)

    def v2_runner_on_unreachable(self, result):
        self._record(result, failed=True)

    def v2_runner_on_skipped(self, result):
        self._record(result, skipped=True)
