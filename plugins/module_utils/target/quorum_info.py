"""etcd_quorum_info: the voter arithmetic, with no exceptions."""

from __future__ import annotations

from ..engine.entry import Run
from ..engine.names import check_namespace
from ..kube.errors import Failure
from .etcd_options import etcd_options
from .health import check_health
from .quorum import not_checked


def quorum_info(run: Run) -> None:
    """Only bad input fails the task. While a node reboots, an API server that is away is just one more "not yet"."""
    try:
        verdict = check_health(run, etcd_options(run.options["etcd"]), check_namespace("namespace", run.options["namespace"]))
    except Failure as failure:
        verdict = not_checked(failure)
        if failure.reason == "InvalidInput":
            run.failures.append(failure)
    run.warnings += verdict.warnings
    run.result.update(verdict.as_result())
