"""The quorum gate: etcd's health, and OpenShift's exceptions to it."""

from __future__ import annotations

import threading
import time
from dataclasses import replace

from .._engine.parallel import attempt
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj
from .health import Access, check_health
from .openshift import ENDPOINTS, ETCD, ETCD_NAMESPACE, INFRASTRUCTURE, endpoint_urls, node_names
from .quorum import Verdict

# For this long, writes share one answer from etcd.
OPEN_FOR_SECONDS = 5.0
OVERRIDE = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"
_TRUE_WORDS = ("1", "t", "T", "true", "True", "TRUE")


class Gate:
    """Serves one run, and asks nothing until it has to. Safe to share between threads."""

    def __init__(self, access: Access, warnings: list[str], advice: str = "") -> None:
        """`advice` is added to the message of a closed gate."""
        self._access, self._warnings, self._advice = access, warnings, advice
        self._lock = threading.Lock()
        self._decided_at = 0.0
        self.last: Verdict | None = None

    @property
    def is_closed(self) -> bool:
        return self.last is not None and not self.last.safe

    def verdict(self, *, again: bool = False) -> Verdict:
        """A closed gate stays closed, so that a frozen member costs one timeout for the whole run."""
        with self._lock:
            stale = again or time.monotonic() - self._decided_at > OPEN_FOR_SECONDS
            if self.last is None or (self.last.safe and stale):
                self.last = self._decide()
                self._decided_at = time.monotonic()
            return self.last

    def _decide(self) -> Verdict:
        verdict = check_health(self._access)
        self._warnings += verdict.warnings
        if verdict.safe:
            return verdict
        # An object that cannot be read grants no exception.
        objects = (attempt(self._access.reader().find, ref) for ref in (ETCD, INFRASTRUCTURE))
        etcd, infrastructure = (None if isinstance(found, Failure) else found for found in objects)
        own = bool(etcd or infrastructure) and self._is_openshifts_own(verdict, etcd or {})
        verdict = allow_exceptions(verdict, etcd, infrastructure, clusters_own=own)
        if verdict.safe:
            self._warnings.append(verdict.message)
            return verdict
        return replace(verdict, message=verdict.message + self._advice)

    def _is_openshifts_own(self, verdict: Verdict, etcd: Obj) -> bool:
        options, namespace, voters = self._access.options, self._access.namespace, verdict.voters
        # If the task left it to us to find the members where OpenShift keeps them, they are OpenShift's.
        if options.pods:
            if (options.pods.namespace or namespace) == ETCD_NAMESPACE and options.pods.label_selector in (
                "",
                "app=etcd",
            ):
                return True
        elif namespace == ETCD_NAMESPACE and not options.endpoints:
            return True
        try:
            listing = self._access.reader().get(ENDPOINTS)
            if listing is None:  # OpenShift writes it during the installation, when some exceptions apply.
                return namespace == ETCD_NAMESPACE and _are_named_after_nodes(verdict, etcd)
            urls = set(endpoint_urls(listing, with_bootstrap=True))
        except Failure:
            return False
        # Ids and URLs are compared, because a second etcd on the same nodes is likely to have the same names.
        if voters:
            return all(
                voter.id in listing["data"] or not urls.isdisjoint(voter.client_urls) for voter in voters
            )
        return bool(options.endpoints) and urls.issuperset(map(str, options.endpoints))


def _are_named_after_nodes(verdict: Verdict, etcd: Obj) -> bool:
    nodes, names = node_names(etcd), {voter.name for voter in verdict.voters}
    return not nodes or (bool(names) and names <= {*nodes, "etcd-bootstrap"})


def allow_exceptions(
    verdict: Verdict, etcd: Obj | None, infrastructure: Obj | None, *, clusters_own: bool
) -> Verdict:
    """Opens a closed gate where OpenShift's Etcd and Infrastructure say that no voter can be spared.

    Those objects describe the cluster's own etcd. For any other they count for nothing.
    """
    exception = (
        None
        if verdict.safe or verdict.blocking_alarms
        else _exception(verdict, etcd or {}, infrastructure or {})
    )
    if exception is None:
        return verdict
    reason, cause = exception
    if not clusters_own:
        doubt = "openshift-etcd/etcd-endpoints does not show that this is the one"
        note = f"The exception {reason} is for OpenShift's own etcd, and {doubt}."
        return replace(verdict, message=f"{verdict.message} {note}")
    return replace(
        verdict, safe=True, reason=reason, message=f"The gate is open because {cause}. {verdict.message}"
    )


def _exception(verdict: Verdict, etcd: Obj, infrastructure: Obj) -> tuple[Reason, str] | None:
    topology = (infrastructure.get("status") or {}).get("controlPlaneTopology")
    override = ((etcd.get("spec") or {}).get("unsupportedConfigOverrides") or {}).get(OVERRIDE)
    if topology == "SingleReplica":
        return Reason.SINGLE_REPLICA, "the control plane is a single node"
    if (
        topology == "DualReplica"
        and verdict.reason == Reason.NOT_FAULT_TOLERANT
        and len(verdict.voters) == verdict.healthy_voters == 2
    ):
        return Reason.DUAL_REPLICA, "the control plane has two nodes and both members are healthy"
    if override is True or override in _TRUE_WORDS:
        return Reason.UNSAFE_OVERRIDE, f"Etcd cluster sets {OVERRIDE}"
    # A missing revision is not 0, or an Etcd with no status would hold the gate open for ever.
    if (etcd.get("status") or {}).get("latestAvailableRevision") == 0:
        return Reason.REVISION_ZERO, "Etcd cluster is at revision 0"
    if etcd and any(member.name == "etcd-bootstrap" for member in verdict.voters):
        return Reason.BOOTSTRAPPING, "the member etcd-bootstrap has not left yet"
    return None
