"""Turns a job's playbook into the one for another interface."""

from dataclasses import replace

from testbed.paths import ROOT

from .measure import as_playbook

PREFIX = "reconcile.kube."
PLAIN, CHECK, DIFF = (), ("--check",), ("--diff",)
# The benchmark has no node, so `audit` finds every catalog unhealthy.
AUDIT_WITH_DRIFT = r"Audit failed: (\S+ unhealthy, )?\S+ drifted\."
AUDIT_WITHOUT_DRIFT = r"Audit failed: \S+ unhealthy\.|failed=0"


class NotApplicable(Exception):
    """The job cannot be run through that interface."""


def mode_of(interface):
    """The flags with which a rival does the same."""
    return {"check": CHECK, "audit": CHECK, "diff": DIFF}.get(interface, PLAIN)


def for_us(contest, interface):
    if interface not in contest.interfaces:
        raise NotApplicable(f"its interfaces are {', '.join(contest.interfaces)}")
    playbook = as_playbook(contest.ours)
    if interface == "audit":
        verdict = AUDIT_WITH_DRIFT if contest.has_work else AUDIT_WITHOUT_DRIFT
        return replace(_as_site(playbook), content=PREFIX + "audit", exit_codes=(0, 2), prints=verdict)
    convert = {"loop": _as_loop, "role": _as_roles, "site": _as_site, "module": _as_ordinary_module}.get(
        interface, as_playbook
    )
    # A run in check mode leaves no state to judge it by.
    return replace(
        in_mode(convert(playbook), mode_of(interface)), prints="changed=[1-9]" if contest.has_work else ""
    )


def in_mode(side, mode):
    playbook = as_playbook(side)
    return replace(playbook, args=(*playbook.args, *mode))


def _calls(playbook):
    tasks = playbook.content if isinstance(playbook.content, list) else []
    calls = [(key, args) for task in tasks for key, args in task.items() if key.startswith(PREFIX)]
    if not tasks or len(calls) != len(tasks):
        raise NotApplicable("it is more than a list of our modules' tasks")
    return calls


def _role_variables(module, args):
    role = module.removeprefix(PREFIX)
    if not (ROOT / "roles" / role).is_dir():
        raise NotApplicable(f"{role} has no role")
    return {f"{role}_{name}": value for name, value in args.items()}


def _as_ordinary_module(playbook):
    return replace(playbook, vars={**playbook.vars, "reconcile_kube_in_process": False})


def _as_roles(playbook):
    calls = _calls(playbook)
    tasks = [
        {"ansible.builtin.import_role": {"name": module}, "vars": _role_variables(module, args)}
        for module, args in calls
    ]
    return replace(playbook, content=tasks)


def _as_site(playbook):
    if playbook.content == PREFIX + "site":
        return playbook
    first, *others = _calls(playbook)
    if others:
        raise NotApplicable("site runs each role once")
    return replace(playbook, content=PREFIX + "site", vars={**playbook.vars, **_role_variables(*first)})


def _as_loop(playbook):
    calls = _calls(playbook)
    module, first = calls[0]
    if any((other, args.keys()) != (module, first.keys()) for other, args in calls):
        raise NotApplicable("its tasks are not alike")
    task = {
        **playbook.content[0],
        module: {name: f"{{{{ item['{name}'] }}}}" for name in first},
        "loop": [args for _, args in calls],
        "loop_control": {"label": module},
    }
    return replace(playbook, content=[task])
