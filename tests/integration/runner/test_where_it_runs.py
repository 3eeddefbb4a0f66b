"""A task runs in-process only where that gives what the ordinary module would."""

import getpass

from integration.connection.helpers import works
from integration.runner.helpers import output_of, task
from testbed.environment import STACK

INVENTORY = """
operator ansible_connection=local ansible_python_interpreter="{{{{ansible_playbook_python}}}}"
plain ansible_connection=local
other_python ansible_connection=local ansible_python_interpreter={wrapper}
remote ansible_connection=elsewhere ansible_python_interpreter="{{{{ansible_playbook_python}}}}"
"""
CONNECTION_PLUGIN = """
from ansible.plugins.connection.local import Connection as Local

DOCUMENTATION = '''
name: elsewhere
short_description: Another host, as far as Ansible can tell
description: Runs commands locally.
extends_documentation_fragment: [connection_pipelining]
'''


class Connection(Local):
    transport = "elsewhere"
"""


def test_in_process_or_as_a_module(playbook, rules, tmp_path):
    (wrapper := tmp_path / "python").write_text(
        f'#!/bin/sh\necho "$0" > {tmp_path}/used\nexec {STACK}/python "$@"\n'
    )
    wrapper.chmod(0o755)
    (tmp_path / "inventory").write_text(INVENTORY.format(wrapper=wrapper))
    (tmp_path / "connection_plugins").mkdir()
    (tmp_path / "connection_plugins/elsewhere.py").write_text(CONNECTION_PLUGIN)
    cases = {
        "implicit localhost": ("localhost", {}, True),
        "the operator's inventory": ("operator", {}, True),
        "no interpreter named": ("plain", {}, True),
        "delegated to localhost": ("other_python", {"delegate_to": "localhost"}, True),
        "delegated from afar": ("remote", {"delegate_to": "operator"}, True),
        "become": ("localhost", {"become": True, "become_user": getpass.getuser()}, False),
        "async": ("localhost", {"async": 120, "poll": 1}, False),
        "another interpreter": ("other_python", {}, False),
        "delegated to another interpreter": ("localhost", {"delegate_to": "other_python"}, False),
        "not local": ("remote", {}, False),
    }
    plays = [
        {"hosts": host, "gather_facts": False, "tasks": [task(name, {}, **keywords)]}
        for name, (host, keywords, _) in cases.items()
    ]
    run = playbook(
        plays,
        vars={"rules": rules},
        args=["-vvv", "-i", "inventory"],
        env={"ANSIBLE_ASYNC_DIR": tmp_path / "async"},
    )

    assert run.rc == 0, run
    assert all(works(run[name]) for name in cases)
    assert {name: "runs in-process" in output_of(run, name) for name in cases} == {
        name: case[2] for name, case in cases.items()
    }
    assert (tmp_path / "used").exists()
