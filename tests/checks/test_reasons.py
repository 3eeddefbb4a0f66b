"""Every member of the enum of reasons is used and has a row in the manual, and every row is a member."""

import ast
import re

from ansible_collections.reconcile.kube.plugins.module_utils._kube.reasons import Reason

from testbed.paths import ROOT

# These never reach a result. The first ends requests that outlive a run, and after the other two a list or a
# watch starts again.
INTERNAL = {Reason.INTERRUPTED, Reason.EXPIRED, Reason.GONE}
SOURCE = "\n".join(path.read_text() for path in ROOT.glob("plugins/**/*.py"))


def rows():
    """The names in the first column of each table whose first heading speaks of a reason."""
    manual = "\n".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    tables = re.findall(r"^\|[^|\n]*[Rr]eason.*\n\|---.*\n((?:\|.*\n)+)", manual, re.MULTILINE)
    cells = (row.split("|")[1] for row in "".join(tables).splitlines())
    return {name for cell in cells for name in re.findall(r"`([A-Z]\w+)`", cell)}


def test_the_manual_has_a_row_for_each_reason_and_no_other():
    assert rows() == set(Reason) - INTERNAL - {Reason.NONE}


def test_every_reason_is_used():
    assert [reason for reason in Reason if not re.search(rf"Reason\.{reason.name}\b", SOURCE)] == []


def test_no_reason_of_ours_is_compared_as_a_bare_string():
    trees = (ast.parse(path.read_text()) for path in ROOT.glob("plugins/**/*.py"))
    comparisons = [
        node
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare) and getattr(node.left, "attr", "") == "reason"
    ]
    texts = [getattr(part, "value", None) for node in comparisons for part in ast.walk(node.comparators[0])]
    assert comparisons and [text for text in texts if isinstance(text, str) and text] == []
