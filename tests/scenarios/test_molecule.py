"""Runs each Molecule scenario against one cluster, in which each uses names of its own."""

import os
import subprocess

import pytest

from testbed.paths import ROOT
from testbed.programs import program

SCENARIOS = sorted(path.parent.name for path in ROOT.glob("extensions/molecule/*/molecule.yml"))


def test_every_role_has_a_scenario():
    assert {role.name for role in ROOT.glob("roles/*")} <= set(SCENARIOS)


# That one needs nodes, so tests/node/target/test_rollout.py runs it.
@pytest.mark.parametrize("scenario", [name for name in SCENARIOS if name != "static_pod_rollout"])
def test_scenario(cluster, scenario):
    path = f"{os.environ['PATH']}{os.pathsep}{program('kubectl').parent}"
    done = subprocess.run(
        ["molecule", "test", "--scenario-name", scenario],
        cwd=ROOT,
        env={**os.environ, "KUBECONFIG": cluster.kubeconfig, "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    # Molecule passes over a step whose playbook is missing.
    assert all(
        (ROOT / "extensions/molecule" / scenario / name).exists() for name in ("converge.yml", "verify.yml")
    )
