"""Runs an entry as an ordinary Ansible module: under become or async, with another interpreter, or on a remote host."""

from __future__ import annotations

import gc
import os
from contextlib import suppress

from ansible.module_utils.basic import AnsibleModule

from ..engine.entry import Entry, Progress
from .execute import execute

# The action plugin's parcel for the module: the task's environment, the files it read and, on a local connection, its folder.
CONTROLLER_KEY = "_reconcile_kube"


class _QuietModule(AnsibleModule):
    """Keeps the arguments from AnsibleModule, which would copy an inline kubeconfig to syslog and into the result."""

    def _load_params(self) -> None:
        super()._load_params()
        self.arguments = {key: self.params.pop(key) for key in list(self.params) if not key.startswith("_ansible_")}
        self.argument_spec: dict[str, object] = {}


def run_as_module(entry: Entry) -> None:
    gc.freeze()
    gc.enable()
    module = _QuietModule(argument_spec=entry.argument_spec, supports_check_mode=True)
    parcel = module.arguments.pop(CONTROLLER_KEY, {})
    # So that a relative KUBECONFIG names the same file as it does in-process.
    with suppress(OSError):
        os.chdir(parcel.get("cwd") or os.curdir)
    result = execute(
        entry,
        module.arguments,
        check_mode=module.check_mode,
        diff=module._diff,
        environment=parcel.get("environment", {}),
        files=parcel.get("files", {}),
        progress=Progress(),
        read_only=parcel.get("read_only", False),
    )
    for warning in result.pop("warnings", []):
        module.warn(warning)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)
