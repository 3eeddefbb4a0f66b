"""Every `reason` that the source can give has a row in the manual, and every row has its reason."""

import ast
import re

import pytest

from testbed.paths import ROOT

# The API server's own, which we pass on.
PASSED_ON = {"BadRequest", "Invalid", "RequestEntityTooLarge"}
# These never reach a result: the first ends requests that outlive a run, and the second becomes a member's message.
INTERNAL = {"Interrupted", "Unhealthy"}


def reason_positions(nodes):
    """For each function and class that takes a `reason`: which argument that is."""
    positions = {}
    for node in nodes:
        names = []
        if isinstance(node, ast.FunctionDef):
            names = [argument.arg for argument in node.args.args]
        elif isinstance(node, ast.ClassDef):
            names = [field.target.id for field in node.body if isinstance(field, ast.AnnAssign)]
            names += [
                a.arg
                for method in node.body
                if getattr(method, "name", "") == "__init__"
                for a in method.args.args
            ]
        if "reason" in names:
            positions[node.name] = [name for name in names if name != "self"].index("reason")
    return positions


def given_as_reason(node, positions):
    """The expressions that this node passes, assigns or stores under the name `reason`, or returns beside a sentence."""
    if isinstance(node, ast.Call):
        position = positions.get(ast.unparse(node.func).rpartition(".")[2])
        return [] if position is None else node.args[position : position + 1]
    if isinstance(node, ast.keyword):
        return [node.value] if node.arg == "reason" else []
    if isinstance(node, ast.Dict):
        return [
            value
            for key, value in zip(node.keys, node.values, strict=True)
            if getattr(key, "value", None) == "reason"
        ]
    if isinstance(node, ast.Assign) and re.match(r"\(?reason\b", ast.unparse(node.targets[0])):
        return [node.value]
    if isinstance(node, ast.Return) and re.fullmatch(
        r"\('\w+', f?['\"].* .*['\"]\)", ast.unparse(node.value or node)
    ):
        return [node.value]
    return []


def outcomes(node, constants):
    """The words that an expression may come to, leaving out those that it only tests."""
    if isinstance(node, ast.Constant):
        return {node.value} if re.fullmatch(r"[A-Z]\w+", str(node.value)) else set()
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) if name in constants:
            parts = [constants[name]]
        case ast.IfExp():
            parts = [node.body, node.orelse]
        case ast.BoolOp():
            parts = node.values
        case ast.Starred(value=part) | ast.Tuple(elts=[part, *_]) | ast.Call(args=[*_, part]):
            parts = [part]
        case _:
            parts = []
    return set().union(*(outcomes(part, constants) for part in parts))


def reasons_in(sources):
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    assigned = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    constants = {
        name: value
        for name, value in assigned.items()
        if name.isupper() and isinstance(value, ast.Constant | ast.Tuple)
    }
    positions = reason_positions(nodes)
    return {
        word
        for node in nodes
        for given in given_as_reason(node, positions)
        for word in outcomes(given, constants)
    }


@pytest.fixture(scope="module")
def sources():
    return [path.read_text() for path in ROOT.glob("plugins/**/*.py")]


@pytest.fixture(scope="module")
def rows():
    """The names in the first column of each table whose first heading speaks of a reason."""
    manual = "\n".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    tables = re.findall(r"^\|[^|\n]*[Rr]eason.*\n\|---.*\n((?:\|.*\n)+)", manual, re.MULTILINE)
    return {
        name
        for row in "".join(tables).splitlines()
        for name in re.findall(r"`([A-Z]\w+)`", row.split("|")[1])
    }


def test_every_reason_has_a_row(sources, rows):
    assert sorted(reasons_in(sources) - INTERNAL - rows) == []


def test_every_row_has_a_reason(sources, rows):
    assert (
        sorted(name for name in rows - PASSED_ON if not any(f'"{name}"' in source for source in sources))
        == []
    )


def test_the_search_finds_each_way_to_give_a_reason():
    source = """
PAIR = ("Starred", "Some words.")
NAMED = "Constant"
class Failure:
    def __init__(self, reason, message): ...
class Finding:
    state: str
    reason: str
Failure("First", "Message"), Failure(*PAIR), Finding("State", NAMED), change(reason="Keyword"), {"reason": "Stored"}
reason = "Either" if kind == "Tested" else answer.get("Key", "Default") or "Fallback"
return "Returned", "and why"
"""
    expected = {
        "First",
        "Starred",
        "Constant",
        "Keyword",
        "Stored",
        "Either",
        "Default",
        "Fallback",
        "Returned",
    }
    assert reasons_in([source]) == expected
