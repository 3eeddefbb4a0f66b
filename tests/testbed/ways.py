"""The ways to run one module. Each takes the same arguments and returns the module's result."""

import functools
import importlib
import json
import os
import subprocess
from unittest import mock

from .environment import COLLECTIONS_UNDER_TEST, STACK
from .playbooks import literal, run_playbook

PLUGINS = "ansible_collections.reconcile.kube.plugins"


def _in_this_process(name, args, check, diff, env):
    entry = importlib.import_module(f"{PLUGINS}.modules.{name}").ENTRY
    runner = importlib.import_module(f"{PLUGINS}.module_utils._runner")
    with mock.patch.dict(os.environ, env):
        return json.loads(json.dumps(runner.execute(entry, args, check_mode=check, diff=diff)))


def _in_own_process(name, args, check, diff, env):
    internal = {
        "_ansible_check_mode": check,
        "_ansible_diff": diff,  # Release 0.1.0 reads this one.
        "_reconcile_kube": {"diff": diff, **args.get("_reconcile_kube", {})},  # From the action plugin.
        "_ansible_module_name": f"reconcile.kube.{name}",
    }
    python_path = os.pathsep.join([str(COLLECTIONS_UNDER_TEST), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [STACK / "python", "-m", f"{PLUGINS}.modules.{name}"],
        input=json.dumps({"ANSIBLE_MODULE_ARGS": {**args, **internal}}),
        env={**os.environ, "PYTHONPATH": python_path, **env},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.stdout.strip() and "Traceback" not in done.stderr, done.stderr
    result = json.loads(done.stdout)
    # Since ansible-core 2.19 a module sends each warning as an object, which the controller turns into text.
    if "warnings" in result:
        result["warnings"] = [
            one if isinstance(one, str) else one["event"]["msg"] for one in result["warnings"]
        ]
    return result


def _through_ansible(name, args, check, diff, env, *, in_process):
    task = {f"reconcile.kube.{name}": literal(args)}
    run = run_playbook([task], check=check, diff=diff, env=env, in_process=in_process)
    assert run.results, run
    return run.results[0]


WAYS = {
    "in-process": _in_this_process,
    "module": _in_own_process,
    "ansible-in-process": functools.partial(_through_ansible, in_process=True),
    "ansible-module": functools.partial(_through_ansible, in_process=False),
}
GROUPS = {"direct": ["in-process", "module"], "ansible": ["ansible-in-process", "ansible-module"]}


def run_module(way, name, args, *, check=False, diff=False, env=None):
    """The result always has `changed` and `failed`, as a registered one has."""
    plain_args = json.loads(json.dumps(args, default=os.fspath))
    plain_env = {key: str(value) for key, value in (env or {}).items()}
    return {"changed": False, "failed": False, **WAYS[way](name, plain_args, check, diff, plain_env)}
