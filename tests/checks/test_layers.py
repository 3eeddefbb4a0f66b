"""What each layer and each kind of file may import. docs/layout.md gives the same rules in words."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import PurePath

import pytest

from testbed.paths import ROOT

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
    for path in sorted(ROOT.glob("plugins/**/*.py"))
}
# Any other folder of module_utils is a reconciler. A module is shipped to hosts that have no controller code.
LAYERS = [
    "_kube",
    "_engine",
    "_etcd",
    "reconciler",
    "_runner",
    "modules",
    "plugin_utils",
    "controller plugin",
]
SHAPE = ("spec", "observe", "plan", "reconcile", "metadata")
UTILS = "plugins.module_utils"

CLIENTS = (f"{UTILS}._kube.client", f"{UTILS}._kube.http", f"{UTILS}._kube.portforward", "socket", "urllib3")
READER = (f"{UTILS}._engine.read.Reader",)
RUN = (f"{UTILS}._engine.run.Run", f"{UTILS}._engine.session.Session", f"{UTILS}._engine.loop")
CLOCK_AND_CHANCE = ("time", "random", "secrets", "uuid", "threading", f"{UTILS}._engine.times.utc_now")
# Libraries that are optional, or too slow to import for a run that does not need them.
LATE_IMPORTS = (
    "pathspec",
    "semver",
    "cryptography",
    "grpc",
    "kubernetes",
    "pathspec",
    "prometheus_client",
    "semver",
    "socks",
    "urllib3.contrib",
    "websocket",
)


def imported_by(node, module):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
        return [f"{base}.{alias.name}" for alias in node.names]
    return []


def imports(module):
    return [name for node in ast.walk(SOURCES[module]) for name in imported_by(node, module)]


def file_of(name):
    """The module of ours that an imported name is or lies in; None for a library."""
    return next((module for module in (name, name.rpartition(".")[0]) if module in SOURCES), None)


def within(name, prefixes):
    return any(name == prefix or name.startswith(f"{prefix}.") for prefix in prefixes)


def layer(name):
    """A rank and a name. Layers of equal rank, such as the reconcilers, may not import each other."""
    parts = name.split(".")
    folder, otherwise = (
        (parts[2], "reconciler") if parts[1] == "module_utils" else (parts[1], "controller plugin")
    )
    return LAYERS.index(folder if folder in LAYERS else otherwise), folder


def is_reconciler(module):
    return layer(module)[0] == LAYERS.index("reconciler")


def layer_allows(module, name):
    if within(name, ["plugins"]):
        return layer(name) == layer(module) or layer(name)[0] < layer(module)[0]
    if within(name, ["ansible"]):
        return layer(module)[0] >= LAYERS.index("_runner")
    # Mitogen recognises a module by an absolute import. All other imports within the collection are relative.
    return not within(name, ["ansible_collections"]) or layer(module)[1] == "modules"


def kind_allows(module, name):
    folder, _dot, kind = module.rpartition(".")
    if layer(module)[1] == "_etcd":
        return not within(name, RUN)
    if not is_reconciler(module) or kind.startswith("reconcile"):
        return True
    forbidden = [*RUN, *(other for other in SOURCES if other.startswith(f"{folder}.reconcile"))]
    if kind.startswith("observe"):
        forbidden += [client for client in CLIENTS if client != "socket"]  # It may try a catalog's address.
    elif kind == "spec":
        forbidden += [*CLIENTS, *READER, f"{folder}.observe"]
    elif kind == "plan" or kind.startswith("plan_"):
        forbidden += [*CLIENTS, *READER, *CLOCK_AND_CHANCE, f"{folder}.observe"]
    elif kind == "metadata":
        forbidden += [*CLIENTS, *READER, *CLOCK_AND_CHANCE, folder]
    return not within(name, forbidden)


def cycle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_every_import_is_allowed():
    allowed = {
        (module, name): layer_allows(module, name) and kind_allows(module, name)
        for module in SOURCES
        for name in imports(module)
    }
    assert allowed and [pair for pair in allowed if not allowed[pair]] == []


def test_the_rules_name_things_that_exist():
    ours = [name for name in (*CLIENTS, *READER, *RUN, *CLOCK_AND_CHANCE) if within(name, ["plugins"])]
    everything = {*SOURCES, *(name for module in SOURCES for name in imports(module))}
    assert [name for name in ours if name not in everything] == []


def test_every_reconciler_has_the_same_files():
    folders = {module.rpartition(".")[0] for module in SOURCES if is_reconciler(module)}
    assert len(folders) == 5
    assert [
        f"{folder}.{kind}" for folder in folders for kind in SHAPE if f"{folder}.{kind}" not in SOURCES
    ] == []


def test_a_planner_imports_nothing_of_its_folder_that_could_read_or_wait():
    for planner in filter(is_reconciler, SOURCES):
        folder, _dot, kind = planner.rpartition(".")
        reached, pending = set(), [planner] if kind.startswith("plan") else []
        while pending:
            reached.add(module := pending.pop())
            pending += [
                file
                for name in imports(module)
                if (file := file_of(name)) not in reached and within(file or "", [folder])
            ]
        assert [
            (planner, module, name)
            for module in reached
            for name in imports(module)
            if not kind_allows(planner, name)
        ] == []


def test_there_is_no_import_cycle():
    assert cycle_in({module: set(filter(None, map(file_of, imports(module)))) for module in SOURCES}) is None


def test_only_an_optional_library_is_imported_inside_a_function():
    functions = [
        (module, node)
        for module, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    ]
    late = [
        (module, name)
        for module, function in functions
        for node in ast.walk(function)
        for name in imported_by(node, module)
    ]
    assert [(module, name) for module, name in late if not within(name, LATE_IMPORTS)] == []


def test_no_reconciler_sleeps():
    calls = [
        (module, node) for module in filter(is_reconciler, SOURCES) for node in ast.walk(SOURCES[module])
    ]
    assert [
        module for module, node in calls if isinstance(node, ast.Attribute) and node.attr == "sleep"
    ] == []


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("_kube/client", f"{UTILS}._engine.change.Change"),
        ("_engine/apply", f"{UTILS}._sync.plan"),
        ("_etcd/quorum", f"{UTILS}._engine.run.Run"),
        ("_sync/plan", f"{UTILS}._catalog.plan"),
        ("_sync/plan", "ansible.module_utils.basic"),
        ("_sync/plan_prune", f"{UTILS}._engine.read.Reader"),
        ("_sync/plan", f"{UTILS}._sync.observe.observe"),
        ("_sync/plan", f"{UTILS}._sync.reconcile_copies.Worker"),
        ("_sync/plan", "time"),
        ("_sync/spec", f"{UTILS}._kube.client.Client"),
        ("_sync/observe", f"{UTILS}._engine.run.Run"),
        ("_sync/metadata", f"{UTILS}._sync.spec.Rule"),
    ],
)
def test_the_rules_refuse(path, name):
    module = ".".join([UTILS, *PurePath(path).parts])
    assert not (layer_allows(module, name) and kind_allows(module, name))


def test_a_cycle_is_found():
    assert set(cycle_in({"a": {"b"}, "b": {"c"}, "c": {"a"}, "d": {"a"}})) == {"a", "b", "c"}
