"""What a round of planning sees: the cluster as it was last read, and what this run has done so far."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from .._engine.change import FAILED, SKIPPED, UPDATED, Change
from .._engine.names import first_few, grouped
from .._engine.pods import Diagnosis, diagnose, oldest_first
from .._kube.errors import Failure
from .._kube.resources import (
    CONFIG_MAP,
    DEPLOYMENT,
    EVENT,
    NAMESPACE,
    POD,
    SERVICE_ACCOUNT,
    Obj,
    Ref,
    Resource,
    annotations_of,
    labels_of,
)
from . import metadata
from .model import (
    ADDRESS,
    CATALOG_SOURCE,
    MODES,
    NETWORK_POLICY,
    OLM,
    REPLICA_SET,
    ROLE,
    ROLE_BINDING,
    SERVICE,
    STANDALONE,
    Catalog,
)
from .packages import Packages
from .rollout import Rollout, content_in, rollout_of, template_of
from .spec import Settings
from .versions import Version, digest_of

# A catalog that OLM runs can do without the right to list these.
OPTIONAL_KINDS = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING, NETWORK_POLICY, REPLICA_SET)
KINDS = (NAMESPACE, CATALOG_SOURCE, DEPLOYMENT, SERVICE, POD, *OPTIONAL_KINDS)

# One kind in one namespace.
Read = tuple[str, Resource]
# A namespace, a pod and a port.
Endpoint = tuple[str, str, int]
# Objects by a key, which is a catalog's name unless noted. An unknown key has none.
Index = Mapping[str, Sequence[Obj]]


def _index(pairs: Iterable[tuple[str, Obj]]) -> Index:
    """Keeps the work for a namespace of many catalogs linear."""
    return defaultdict(list, grouped(pairs))


@dataclass(frozen=True, eq=False)
class Namespace:
    """The objects of one namespace, or the ClusterCatalogs."""

    name: str
    obj: Obj | None = None  # The Namespace itself.
    objects: Mapping[Resource, Mapping[str, Obj]] = field(default_factory=dict)  # By kind, then by name.
    has_crd: bool = True  # The cluster has the CatalogSource API, or the ClusterCatalog API in its scope.
    failure: Failure | None = None  # A read failed, so nothing here may be acted on.
    forbidden: Mapping[Resource, Failure] = field(default_factory=dict)  # Of the optional kinds.

    def get(self, ref: Ref) -> Obj | None:
        return self.objects.get(ref.resource, {}).get(ref.name)

    def all(self, resource: Resource) -> list[Obj]:
        return list(self.objects.get(resource, {}).values())

    @cached_property
    def pods(self) -> Index:
        """By the catalog whose Service they are behind, whoever runs them. Polling pods are under ""."""
        return _index((labels_of(pod).get(metadata.OLM_CATALOG, ""), pod) for pod in self.all(POD))

    @cached_property
    def replica_sets(self) -> Index:
        return _index((labels_of(one).get(metadata.OLM_CATALOG, ""), one) for one in self.all(REPLICA_SET))

    @cached_property
    def events(self) -> Index:
        """By the uid of their pod, oldest first."""
        return _index((one["involvedObject"].get("uid", ""), one) for one in oldest_first(self.all(EVENT)))

    @cached_property
    def stored_parts(self) -> Index:
        """The metadata of the ConfigMaps that hold each catalog's versions."""
        return _index((metadata.catalog_of(one), one) for one in self.all(CONFIG_MAP) if digest_of(one))

    @cached_property
    def config_maps_created_for(self) -> Index:
        return _index((metadata.created_for(one), one) for one in self.all(CONFIG_MAP))

    @cached_property
    def config_maps_by_owner_uid(self) -> Index:
        return _index((owner["uid"], one) for one in self.all(CONFIG_MAP) for owner in metadata.owners(one))

    def diagnose(self, pod: Obj, now: float) -> Diagnosis | None:
        return diagnose(pod, self.events[metadata.uid_of(pod)], now)

    def last_mode(self, catalog: Catalog) -> str:
        """The mode that the cluster remembers for the catalog; empty for a new one."""
        source, service = self.get(catalog.ref), self.get(catalog.service)
        for obj in (source, self.get(catalog.deployment)):
            mode = annotations_of(obj).get(metadata.MODE, "")
            if metadata.is_managed(obj) and mode in MODES:
                return mode
        if metadata.catalog_of(service) == catalog.name:
            return STANDALONE
        return OLM if metadata.is_owned_by(service, source) else ""

    def after(self, outcomes: Iterable[Change]) -> Namespace:
        """The namespace once these changes are made."""
        objects = {kind: dict(named) for kind, named in self.objects.items()}
        for outcome in outcomes:
            named = objects.setdefault(outcome.ref.resource, {})
            if outcome.action in (FAILED, SKIPPED):
                continue
            if outcome.current:
                named[outcome.ref.name] = outcome.current
            elif outcome.action != UPDATED:  # Check mode has no result for a patch.
                named.pop(outcome.ref.name, None)
        return replace(self, objects=objects)


class Health(NamedTuple):
    diagnosis: Diagnosis | None = None  # None while the wanted version serves.
    pod: Obj | None = None  # The pod that was judged.
    answering: bool = False  # Some version serves.
    draining: bool = False  # A version that is being replaced still answers.
    endpoint: Endpoint | None = None  # Where the wanted version serves.


class Inspection(NamedTuple):
    """What was read for one catalog alone, to explain its diagnosis or to judge its address."""

    log: str = ""  # The end of the log of the container that failed.
    secret_types: Mapping[Ref, str | Failure | None] = {}  # Of the pull secrets; None for a missing one.
    target: Namespace | None = None  # Where the Service is that the address names.
    connect_error: str | None = None  # Empty if the address took a connection, None if it was not tried.
    packages: list[str] | Failure | None = None  # What a pod that serves has answered.
    stranding: Sequence[str] | Failure = ()  # A new image's warnings about Subscriptions, or its refusal.


class RunningPoll(NamedTuple):
    pod: Ref
    running_digest: str  # Empty in the trial of a new image.
    started_at: str


@dataclass(frozen=True, eq=False)
class Registry:
    """One selected catalog: what is wanted for it, its namespace, and how far the run has come with it."""

    catalog: Catalog
    namespace: Namespace
    existing: Catalog | None = None  # The catalog as the first read found it.
    mode: str = ""
    settings: Settings = field(default_factory=Settings)
    on_conflict: str = "fail"
    content: Obj | None = None  # The ConfigMap's manifest, if the task gives one.
    data: Mapping[str, str] = field(default_factory=dict)  # Of that manifest, or of the stored ConfigMap.
    content_digest: str = ""
    version: Version | None = None  # What our pod reads, unless the content is in an image.
    update: tuple[Packages, Packages] | None = None  # Before and after; both empty if the content stays.
    rolls_back: bool = False
    entry: Obj = field(default_factory=dict)  # For a ClusterCatalog, its own part of the result.

    # The rest is what this run has done. The next run needs none of it, so a run may be killed.
    problem: Failure | None = None  # Ends the work on this catalog.
    written: frozenset[Ref] = frozenset()  # Without bookkeeping.
    outcomes: Sequence[Change] = ()  # Of its last step.
    inspection: Inspection | None = None  # Only in the round after a step has asked for it.
    outdated: bool = False  # Its objects have to be written.
    held: Sequence[Change] = ()  # Writes that wait until the new version serves.
    drained: bool = False  # OLM's pod has been taken out of the Service.
    earlier_olm_message: str = ""  # OLM's complaint about the version that this run replaced.

    poll: RunningPoll | None = None
    polled_at: str = ""
    pulled: str = ""  # The imageID that a poll has found, if the tag has moved.
    queried: bool = False  # The wanted image has been asked for its packages.

    awaited: Obj | None = None  # The version of the Deployment that is being waited for.
    health: Health = field(default_factory=Health)
    settled: bool = False  # `health` is the verdict.
    packages: list[str] | None = None  # The answer to `query`.

    refusal: Change | None = None  # In a removal, why the CatalogSource stays.
    stopping: frozenset[str] = frozenset()  # In a removal, the uids of the pods that must stop.

    def advance(self, **progress: Any) -> Registry:
        return replace(self, **progress)

    def reads(self, *kinds: Resource) -> list[Read]:
        return [(self.namespace.name, kind) for kind in kinds]

    @property
    def source(self) -> Obj | None:
        return self.namespace.get(self.catalog.ref)

    @property
    def deployment(self) -> Obj | None:
        return self.namespace.get(self.catalog.deployment)

    @property
    def template(self) -> Obj | None:
        return template_of(self.deployment)

    @property
    def served_content(self) -> str:
        """The digest of the content that the Deployment names; empty for an image."""
        return content_in(self.template)

    @cached_property
    def rollout(self) -> Rollout:
        """That of our Deployment."""
        return rollout_of(self.deployment, self.replica_sets, self.pods)

    @property
    def pods(self) -> Sequence[Obj]:
        return self.namespace.pods[self.catalog.name]

    @property
    def replica_sets(self) -> Sequence[Obj]:
        return self.namespace.replica_sets[self.catalog.name]

    @property
    def stored_parts(self) -> Sequence[Obj]:
        return self.namespace.stored_parts[self.catalog.name]

    @property
    def sources(self) -> list[Ref]:
        """The objects that say what the catalog is. Without the CatalogSource API, the Deployment does."""
        catalog = self.catalog
        manifest = catalog.ref if self.namespace.has_crd else catalog.deployment
        return [manifest, catalog.content] if catalog.config_map else [manifest]

    @property
    def runs_here(self) -> bool:
        """Whether the registry is a Deployment that we manage."""
        return self.mode != OLM and self.catalog.source_type != ADDRESS

    @property
    def writes_status(self) -> bool:
        return self.mode == STANDALONE and self.source is not None

    @property
    def is_starting(self) -> bool:
        return not self.problem and self.health.diagnosis is not None and self.health.diagnosis.is_starting

    @property
    def fault(self) -> Failure | Diagnosis | None:
        """What is wrong with the catalog. A pod that is only starting is no fault."""
        return None if self.is_starting else self.problem or self.health.diagnosis


@dataclass(frozen=True, eq=False)
class Snapshot:
    namespaces: Mapping[str, Namespace]
    registries: Sequence[Registry]
    # Every catalog that the first read found, selected or not, by namespace and name.
    existing: Mapping[str, Mapping[str, Catalog]]
    # So many of the cluster's namespaces are read that one list can serve them all.
    cluster_wide: bool = False

    position: int = 0  # In plan.py's list of steps. The run is done with those before it.
    waiting_since: float | None = None  # When wait_timeout began to count.
    warnings: Sequence[str] = ()
    failures: Sequence[Failure] = ()  # Those of no single object.

    # What the last steps asked of the next observation: to pause until this time, and then to read these.
    resume_at: float | None = None
    waiting_for: str = ""
    to_read: frozenset[Read] = frozenset()
    to_inspect: frozenset[Ref] = frozenset()

    def with_namespaces(self, changed: Mapping[str, Namespace]) -> Snapshot:
        registries = [
            replace(one, namespace=changed[one.namespace.name]) if one.namespace.name in changed else one
            for one in self.registries
        ]
        return replace(self, namespaces={**self.namespaces, **changed}, registries=registries)

    def what_exists(self, namespace: str) -> str:
        """A sentence that helps to find the typo in a task that matched no catalog."""
        if self.namespaces[namespace].obj is None:
            return f"The namespace {namespace} does not exist."
        names = sorted(self.existing[namespace])
        return f"The namespace {namespace} has {first_few(names) if names else 'no catalogs'}."
