"""Whether the etcd that a task names is OpenShift's own. Pure."""

from __future__ import annotations

from ..kube.errors import Failure
from ..kube.resources import Obj
from .addresses import endpoint_urls
from .etcd_options import EtcdOptions
from .openshift import ETCD_NAMESPACE, node_names
from .quorum import Verdict


def leads_to_openshift(options: EtcdOptions, namespace: str) -> bool:
    """The task left it to us to find the members, where OpenShift keeps them."""
    if options.pods:
        return (options.pods.namespace or namespace) == ETCD_NAMESPACE and options.pods.label_selector in ("", "app=etcd")
    return namespace == ETCD_NAMESPACE and not options.endpoints


def is_listed(verdict: Verdict, options: EtcdOptions, listing: Obj) -> bool:
    """OpenShift's etcd-endpoints has every voter, by id or by URL. If none answered, it has every endpoint of the task.

    Names prove nothing, since a second etcd on the same nodes is likely to have the same ones.
    """
    try:
        urls = set(endpoint_urls(listing, with_bootstrap=True))
    except Failure:
        return False
    if not verdict.voters:
        return bool(options.endpoints) and urls.issuperset(map(str, options.endpoints))
    return all(voter.id in listing["data"] or not urls.isdisjoint(voter.client_urls) for voter in verdict.voters)


def bears_node_names(verdict: Verdict, etcd: Obj) -> bool:
    """OpenShift names each member after its node."""
    nodes = node_names(etcd)
    return not nodes or (bool(verdict.voters) and all(voter.name in (*nodes, "etcd-bootstrap") for voter in verdict.voters))
