"""Each layer imports only those below it, and only the runner and those above it know Ansible."""

import ast
from importlib.util import resolve_name

import pytest

from testbed.paths import ROOT

SOURCES = sorted(path.relative_to(ROOT) for path in ROOT.glob("plugins/**/*.py"))
# Any other folder of module_utils is a reconciler. A module is shipped to hosts that have no controller code.
LAYERS = ["kube", "engine", "_etcd", "reconciler", "_runner", "modules", "plugin_utils", "controller plugin"]


def imports(path):
    """The absolute name of everything that the file imports, at any depth."""
    package = ".".join(path.parent.parts)
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def layer(parts):
    """A rank and a name. Layers of equal rank, such as the reconcilers, may not import each other."""
    name, otherwise = (
        (parts[2].removesuffix(".py"), "reconciler") if parts[1] == "module_utils" else (parts[1], "controller plugin")
    )
    return LAYERS.index(name if name in LAYERS else otherwise), name


def allowed(path, imported):
    parts = imported.split(".")
    if parts[0] == "plugins":
        return layer(parts) == layer(path.parts) or layer(parts)[0] < layer(path.parts)[0]
    if parts[0] == "ansible":
        return layer(path.parts)[0] >= LAYERS.index("_runner")
    # Imports within the collection are relative, but Mitogen needs an absolute one in each module.
    return parts[0] != "ansible_collections" or (path.parts[1] == "modules" and "_runner" in parts)


def test_imports_point_down():
    assert SOURCES
    assert [f"{path} imports {name}" for path in SOURCES for name in imports(path) if not allowed(path, name)] == []


@pytest.mark.parametrize(
    ("path", "imported"),
    [
        ("plugins/module_utils/kube/client.py", "plugins.module_utils.engine.change"),
        ("plugins/module_utils/engine/apply.py", "plugins.module_utils.sync.plan"),
        ("plugins/module_utils/sync/plan.py", "plugins.module_utils.catalog.plan"),
        ("plugins/module_utils/sync/plan.py", "ansible.module_utils.basic"),
        ("plugins/modules/resource_sync.py", "plugins.plugin_utils._in_process"),
    ],
)
def test_the_rule_refuses(path, imported):
    assert not allowed((ROOT / path).relative_to(ROOT), imported)
