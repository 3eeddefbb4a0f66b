"""A catalog as its manifest describes it, and the names of the objects that serve it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from .._engine.times import parse_duration
from .._kube.errors import Failure
from .._kube.resources import CONFIG_MAP, DEPLOYMENT, SERVICE_ACCOUNT, Obj, Ref, Resource

CATALOG_SOURCE = Resource("operators.coreos.com/v1alpha1", "CatalogSource", "catalogsources")
CLUSTER_CATALOG = Resource("olm.operatorframework.io/v1", "ClusterCatalog", "clustercatalogs")
ENDPOINT_SLICE = Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
NETWORK_POLICY = Resource("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
REPLICA_SET = Resource("apps/v1", "ReplicaSet", "replicasets")
ROLE = Resource("rbac.authorization.k8s.io/v1", "Role", "roles")
ROLE_BINDING = Resource("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
SERVICE = Resource("v1", "Service", "services")
CLUSTER_SCOPE = ""  # The namespace of a ClusterCatalog.

# Who runs a catalog's registry: we do, with no OLM in the cluster or beside it, or OLM does.
MODES = STANDALONE, BESIDE_OLM, OLM = ("standalone", "beside_olm", "olm")
AUTO = "auto"
# How long a pass of OLM that has begun may go on writing for a CatalogSource that we have changed or deleted.
OLM_PASS_SECONDS = 2

CONFIGMAP, IMAGE, ADDRESS, FILES = "configmap", "image", "address", "files"
# Our own field in the spec of a catalog from the option `content`: the digest of its files. It is stored only
# in annotations, behind a CatalogSource that has our Service's address.
CONTENT_VERSION = "contentVersion"
CRDS_KEY, CSVS_KEY, PACKAGES_KEY = CONTENT_KEYS = (
    "customResourceDefinitions",
    "clusterServiceVersions",
    "packages",
)
PORT = 50051
IMAGE_TEMPLATE = "olm.catalogImageTemplate"
EMPTY_ICON = {"base64data": "", "mediatype": ""}  # OLM adds this whenever it writes a spec that has no icon.
DEFAULT_POLL_SECONDS = 15 * 60
_CONFIGMAP_ACCOUNT = "-configmap-server"


class Poll(NamedTuple):
    seconds: float = 0  # Between polls; 0 for none.
    error: str = ""  # What is wrong with the given interval.


@dataclass(frozen=True)
class Catalog:
    """With a `problem`, only the namespace and the name can be relied on."""

    namespace: str
    name: str
    spec: Obj = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    given: bool = False  # It comes from the task's manifests, not from the cluster.
    problem: Failure | None = None

    @cached_property
    def source_type(self) -> str:
        if self.spec.get("sourceType") in ("configmap", "internal"):
            return CONFIGMAP
        if self.spec.get("image"):
            return IMAGE
        return FILES if isinstance(self.spec.get(CONTENT_VERSION), str) else ADDRESS

    @cached_property
    def config_map(self) -> str:
        return self.spec.get("configMap", "") if self.source_type == CONFIGMAP else ""

    @property
    def image_template(self) -> str:
        return self.annotations.get(IMAGE_TEMPLATE, "") if self.spec.get("sourceType") == "grpc" else ""

    @property
    def pod_config(self) -> Obj:
        return self.spec.get("grpcPodConfig", {})

    @property
    def pull_secrets(self) -> list[str]:
        return (
            list(dict.fromkeys(filter(None, self.spec.get("secrets", []))))
            if self.source_type in (IMAGE, FILES)
            else []
        )

    @property
    def address(self) -> str:
        return (
            self.spec.get("address", "")
            if self.source_type == ADDRESS
            else f"{self.service.name}.{self.namespace}.svc:{PORT}"
        )

    @cached_property
    def poll(self) -> Poll:
        if self.source_type != IMAGE or "updateStrategy" not in self.spec:
            return Poll()
        text = self.spec["updateStrategy"]["registryPoll"].get("interval", "")
        try:
            seconds = parse_duration(text)
            if seconds <= 0:
                raise ValueError(f'duration "{text}" is not positive')
        except ValueError as error:
            problem = "error parsing spec.updateStrategy.registryPoll.interval."
            advice = "Using the default value of 15m0s instead."
            return Poll(DEFAULT_POLL_SECONDS, f"{problem} {advice} Error: time: {error}")
        return Poll(seconds)

    def sibling(self, resource: Resource, suffix: str = "") -> Ref:
        return Ref(resource, self.namespace, self.name + suffix)

    @cached_property
    def ref(self) -> Ref:
        return self.sibling(CLUSTER_CATALOG if self.namespace == CLUSTER_SCOPE else CATALOG_SOURCE)

    @cached_property
    def content(self) -> Ref:
        return Ref(CONFIG_MAP, self.namespace, self.config_map)

    @cached_property
    def deployment(self) -> Ref:
        return self.sibling(DEPLOYMENT)

    @cached_property
    def service(self) -> Ref:
        return Ref(SERVICE, self.namespace, self.name.replace(".", "-"))

    @property
    def account(self) -> Ref:
        return self.sibling(SERVICE_ACCOUNT, _CONFIGMAP_ACCOUNT if self.source_type == CONFIGMAP else "")

    @property
    def role(self) -> Ref:
        return self.sibling(ROLE, "-configmap-reader")

    @property
    def role_binding(self) -> Ref:
        return self.sibling(ROLE_BINDING, "-server-configmap-reader")

    @property
    def server_policy(self) -> Ref:
        return self.sibling(NETWORK_POLICY, "-grpc-server")

    @property
    def unpack_policy(self) -> Ref:
        return self.sibling(NETWORK_POLICY, "-unpack-bundles")

    @property
    def possible_objects(self) -> list[Ref]:
        """Every object that a registry of this name has, under any source type."""
        return [
            self.deployment,
            self.server_policy,
            self.unpack_policy,
            self.sibling(SERVICE_ACCOUNT),
            self.sibling(SERVICE_ACCOUNT, _CONFIGMAP_ACCOUNT),
            self.role,
            self.role_binding,
            self.service,
        ]
