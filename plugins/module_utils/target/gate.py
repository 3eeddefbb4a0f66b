"""The quorum gate: whether it is on, and whether it is open."""

from __future__ import annotations

import threading
import time
from dataclasses import replace
from functools import cached_property, partial

from ..engine.entry import Run
from ..engine.parallel import attempt
from ..kube.errors import Failure
from ..kube.resources import Obj
from .etcd_options import etcd_options
from .identity import bears_node_names, is_listed, leads_to_openshift
from .openshift import ENDPOINTS, ETCD, ETCD_NAMESPACE, INFRASTRUCTURE, find
from .quorum import Verdict, allow_exceptions, not_checked

# A write that has to be planned again later than this asks etcd again.
OPEN_FOR_SECONDS = 5.0


class Gate:
    """Asks nothing until it has to. Safe to share between threads."""

    def __init__(self, run: Run, mode: str, namespace: str, etcd: Obj | None) -> None:
        self._run = run
        self._mode = "always" if mode == "auto" and (etcd is not None or namespace == ETCD_NAMESPACE) else mode
        self._namespace = namespace
        self._options = etcd_options(etcd)
        self._lock = threading.Lock()
        self._verdict: Verdict | None = None
        self._decided_at = 0.0
        self._why_on = ""

    @cached_property
    def is_on(self) -> bool:
        if self._mode != "auto":
            return self._mode == "always"
        listing = ENDPOINTS._replace(namespace=self._namespace)
        found = attempt(partial(self._run.client.get, listing))
        if isinstance(found, Failure):
            self._why_on = f" The gate is on because {listing} cannot be read; with no etcd here, set quorum_gate to never."
        return found is not None

    @property
    def is_closed(self) -> bool:
        return self._verdict is not None and not self._verdict.safe

    @property
    def settle(self) -> float:
        return self._options.settle

    def verdict(self, *, again: bool = False) -> Verdict:
        """Once closed it stays closed for the run, so that a frozen member costs one timeout."""
        with self._lock:
            stale = again or time.monotonic() - self._decided_at > OPEN_FOR_SECONDS
            if self._verdict is None or (self._verdict.safe and stale):
                self._verdict = self._decide()
                self._decided_at = time.monotonic()
                self._run.result["quorum"] = self._verdict.as_result()
            return self._verdict

    def _decide(self) -> Verdict:
        from .health import check_health  # Most runs change nothing, and so never speak to etcd.

        try:
            verdict = check_health(self._run, self._options, self._namespace)
        except Failure as failure:
            verdict = not_checked(failure)
        self._run.warnings += verdict.warnings
        if verdict.safe:
            return verdict
        # An object that cannot be read grants no exception.
        objects = (attempt(partial(find, self._run.client, ref)) for ref in (ETCD, INFRASTRUCTURE))
        etcd, infrastructure = (None if isinstance(found, Failure) else found for found in objects)
        own = bool(etcd or infrastructure) and self._is_openshifts_own(verdict, etcd or {})
        verdict = allow_exceptions(verdict, etcd, infrastructure, clusters_own=own)
        if verdict.safe:
            self._run.warnings.append(verdict.message)
            return verdict
        return replace(verdict, message=verdict.message + self._why_on)

    def _is_openshifts_own(self, verdict: Verdict, etcd: Obj) -> bool:
        if leads_to_openshift(self._options, self._namespace):
            return True
        listing = attempt(partial(self._run.client.get, ENDPOINTS, fresh=True))
        if isinstance(listing, Failure):
            return False
        if listing is None:  # OpenShift writes it during the installation, which is when some exceptions apply.
            return self._namespace == ETCD_NAMESPACE and bears_node_names(verdict, etcd)
        return is_listed(verdict, self._options, listing)


def not_asked(reason: str, message: str) -> Obj:
    """The result's `quorum` for a run that had no question for etcd."""
    return {**Verdict(False, reason, message, checked=False).as_result(), "safe": None}
