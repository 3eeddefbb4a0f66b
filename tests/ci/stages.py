"""What `make test` runs. The longest stages come first, so that the short ones fill the gaps."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from testbed.paths import BUILD
from testbed.programs import etcd_program, program

from . import stacks

PYTEST = [sys.executable, "-m", "pytest", "--quiet", "--durations=5", "-p", "no:cacheprovider"]
OWN_STAGE = ["tests/node", "tests/scenarios", "tests/checks"]
MAIN = ["tests", *(f"--ignore={folder}" for folder in OWN_STAGE)]
GATE = [
    f"tests/integration/target/test_{name}.py"
    for name in ("gate", "quorum_info", "restart_groups", "interference")
]


@dataclass(frozen=True)
class Stage:
    command: list[str]
    prepare: Callable[[], dict] = dict  # installs what the stage needs, and returns its environment variables


def _on_stack(name):
    return {"RECONCILE_KUBE_STACK": stacks.stack_bin(name)}


def _on_oldest_kubernetes():
    program("kube-apiserver", stacks.OLDEST_KUBERNETES)
    # OpenShift's current CRDs use validation rules that this version cannot compile.
    return {"RECONCILE_KUBE_KUBERNETES": stacks.OLDEST_KUBERNETES, "RECONCILE_KUBE_CRDS": ""}


def _on_newer_etcd():
    etcd_program("3.5")
    return {"RECONCILE_KUBE_ETCD": "3.5"}


STAGES = {
    "pytest": Stage([*PYTEST, *MAIN, "--numprocesses=2", "--dist=loadfile"]),
    "node": Stage([sys.executable, "-m", "testbed.node", *PYTEST, "tests/node"]),
    **{
        f"matrix-{name}": Stage(
            [*PYTEST, *MAIN, "-m", "main_job", "--ways=ansible"], partial(_on_stack, name)
        )
        for name in stacks.STACKS
    },
    "molecule": Stage([*PYTEST, "tests/scenarios"]),
    "matrix-etcd": Stage([*PYTEST, *GATE, "--ways=in-process"], _on_newer_etcd),
    "matrix-kubernetes": Stage([*PYTEST, *MAIN, "-m", "core", "--ways=in-process"], _on_oldest_kubernetes),
    "matrix-connection": Stage(
        [*PYTEST, *MAIN, "-m", "connection", "--ways=module"], partial(_on_stack, "oldest")
    ),
    "demo": Stage([sys.executable, "-m", "demo"]),
    "bench": Stage([sys.executable, "-m", "bench", "--matrix", "--alone", "resource_sync-small"]),
    "bench-watch": Stage([sys.executable, "-m", "bench.watch", "--namespaces=5", "--rounds=1", "--idle=1"]),
    "checks": Stage([*PYTEST, "tests/checks"]),
    "lint-ansible": Stage(["ansible-lint"], lambda: {"ANSIBLE_COLLECTIONS_PATH": BUILD / "collections"}),
    "lint-mypy": Stage(["mypy"]),
    "lint-ruff": Stage(["ruff", "check"]),
    "lint-format": Stage(["ruff", "format", "--check"]),
}
