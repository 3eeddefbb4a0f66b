"""Only _ansible_compat.py uses names that Ansible keeps private."""

import ast

import pytest
from ansible.module_utils.basic import AnsibleModule
from ansible.plugins.action import ActionBase
from ansible.plugins.lookup import LookupBase

from testbed.paths import ROOT

COMPAT = ROOT / "plugins/plugin_utils/_ansible_compat.py"
# The folders in module_utils are left out, because test_layers.py lets them import nothing of Ansible.
SOURCES = [
    path
    for folder in ("plugins", "deploy")
    for path in (ROOT / folder).rglob("*.py")
    if path.parents[1].name != "module_utils"
]
INHERITED = {*dir(ActionBase), *dir(LookupBase), *dir(AnsibleModule)}
# Public in Python, despite their names: those of a named tuple, and os._exit.
STANDARD = {"_replace", "_asdict", "_exit"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_names(source):
    """Private imports from Ansible, overrides of its private members, and attributes that the file lacks."""
    nodes = list(ast.walk(ast.parse(source)))
    members = [member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body]
    defined = {member.name for member in members if isinstance(member, ast.FunctionDef)}
    defined |= {member.targets[0].id for member in members if isinstance(member, ast.Assign)}
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    defined |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    found = (defined & INHERITED) | ({node.attr for node in attributes} - defined - STANDARD)
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths = [
                f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".") for alias in node.names
            ]
            found |= {part for path in paths if path[0] == "ansible" for part in path}
    return set(filter(is_private, found))


def test_they_are_all_in_one_file():
    assert [path for path in SOURCES if private_names(path.read_text())] == [COMPAT]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("self._task.args", "_task"),
        ("loader._vault.decrypt(text)", "_vault"),
        ("self._supports_async = True", "_supports_async"),
        ("class A(Action):\n    _VALID_ARGS = ()", "_VALID_ARGS"),
        ("class A(Action):\n    def _execute_module(self): ...", "_execute_module"),
        ("module._diff", "_diff"),
        ("class A(AnsibleModule):\n    def _load_params(self): ...", "_load_params"),
        ("from ansible._internal import templating", "_internal"),
        ("import ansible.module_utils._text", "_text"),
    ],
)
def test_each_kind_of_use_is_found(source, name):
    assert private_names(source) == {name}
