"""etcd_quorum_info: the voter arithmetic, with no exceptions. Private to the collection."""

from __future__ import annotations

from typing import Any

from ..engine.entry import Run
from ..engine.names import check_namespace
from ..kube.errors import Failure
from .etcd_options import ETCD_OPTION, etcd_options
from .health import check_health, not_checked
from .openshift import ETCD_NAMESPACE

OPTIONS: dict[str, Any] = {"etcd": ETCD_OPTION, "namespace": {"type": "str", "default": ETCD_NAMESPACE}}


def quorum_info(run: Run) -> None:
    """Only bad input fails the task. While a node reboots, an API server that is away is just one more "not yet"."""
    try:
        verdict = check_health(run, etcd_options(run.options["etcd"]), check_namespace("namespace", run.options["namespace"]))
    except Failure as failure:
        verdict = not_checked(failure)
        if failure.reason == "InvalidInput":
            run.failures.append(failure)
    run.result.update(verdict.as_result())
