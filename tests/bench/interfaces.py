"""The interfaces through which a job's tasks can be run."""

from dataclasses import replace

from testbed.paths import ROOT

PREFIX = "reconcile.kube."
INTERFACES = ("task", "role", "loop", "check", "diff", "module")


class NotApplicable(Exception):
    """The job cannot be run through that interface."""


def for_us(playbook, interface):
    if interface == "module":
        return replace(playbook, vars={**playbook.vars, "reconcile_kube_in_process": False})
    if interface == "role":
        return replace(playbook, content=[_as_role(module, args) for module, args in _calls(playbook)])
    if interface == "loop":
        return replace(playbook, content=[_as_loop(_calls(playbook))])
    return for_both(playbook, interface)


def for_both(playbook, interface):
    return replace(playbook, args=(*playbook.args, f"--{interface}")) if interface in ("check", "diff") else playbook


def _calls(playbook):
    tasks = playbook.content if isinstance(playbook.content, list) else []
    calls = [(key, args) for task in tasks for key, args in task.items() if key.startswith(PREFIX)]
    if not tasks or len(calls) != len(tasks):
        raise NotApplicable("it is more than a list of our modules' tasks")
    return calls


def _as_role(module, args):
    role = module.removeprefix(PREFIX)
    if not (ROOT / "roles" / role).is_dir():
        raise NotApplicable(f"{role} has no role")
    return {"ansible.builtin.import_role": {"name": module}, "vars": {f"{role}_{name}": value for name, value in args.items()}}


def _as_loop(calls):
    module, first = calls[0]
    if any((other, args.keys()) != (module, first.keys()) for other, args in calls):
        raise NotApplicable("its tasks are not alike")
    return {
        module: {name: f"{{{{ item['{name}'] }}}}" for name in first},
        "loop": [args for _, args in calls],
        "loop_control": {"label": module},
    }
