import os
import subprocess
import sys

import pytest

from testbed.examples import page_examples
from testbed.node import sandbox
from testbed.node.cluster import NODE
from testbed.paths import ROOT


@pytest.mark.skipif(sandbox.inside(), reason="a sandbox holds one node")
def test_the_example_starts_a_node_or_says_why_not():
    (example,) = page_examples("docs/development.md", "The test node", language="python")
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    output = subprocess.check_output([sys.executable, "-c", example.text], env=environment, text=True)
    assert output.strip() == (sandbox.obstacle() or NODE)
