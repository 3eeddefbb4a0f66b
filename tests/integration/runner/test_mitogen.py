"""Mitogen runs modules in its own way, and recognises a Python module by an absolute import."""

from importlib.util import find_spec
from pathlib import Path

from checks.collection import MODULES
from integration.connection.helpers import works
from integration.runner.helpers import task


def test_ordinary_modules_run_under_mitogen(playbook, rules):
    mitogen = {
        "ANSIBLE_STRATEGY": "mitogen_linear",
        "ANSIBLE_STRATEGY_PLUGINS": Path(find_spec("ansible_mitogen").origin).parent / "plugins/strategy",
    }
    # A module that names a wrong option has imported its code.
    refused = [
        {"name": name, f"reconcile.kube.{name}": {"nonsense": 1}, "ignore_errors": True} for name in MODULES
    ]
    parent = {"name": "parent", "ansible.builtin.shell": "cat /proc/$PPID/cmdline"}
    tasks = [
        parent,
        task("shipped", {}),
        task("again", {}, vars={"reconcile_kube_in_process": True}),
        *refused,
    ]
    play = {"hosts": "localhost", "gather_facts": False, "vars": {"reconcile_kube_in_process": False}}
    run = playbook([{**play, "tasks": tasks}], vars={"rules": rules}, env=mitogen)

    assert "mitogen" in run["parent"]["stdout"]
    assert works(run["shipped"]), run["shipped"]
    assert run["again"]["summary"]["unchanged"] == run["shipped"]["summary"]["created"] > 0
    assert [name for name in MODULES if not run[name]["msg"].startswith("nonsense: is not an option")] == []
