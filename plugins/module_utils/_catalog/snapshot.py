"""What a round of planning sees: the cluster as it was last read, and what this run has done so far."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from .._engine.change import FAILED, SKIPPED, UPDATED, Change
from .._engine.names import first_few
from .._engine.pods import Diagnosis, oldest_first
from .._kube.errors import Failure
from .._kube.resources import (
    CONFIG_MAP,
    DEPLOYMENT,
    EVENT,
    NAMESPACE,
    POD,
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
    SERVICE_ACCOUNT,
    STANDALONE,
    Catalog,
)
from .packages import Packages
from .spec import Settings
from .versions import Version, digest_of

# A catalog that OLM runs can do without the right to list these.
OPTIONAL_KINDS = (SERVICE_ACCOUNT, ROLE, ROLE_BINDING, NETWORK_POLICY, REPLICA_SET)
KINDS = (NAMESPACE, CATALOG_SOURCE, DEPLOYMENT, SERVICE, POD, *OPTIONAL_KINDS)

# One kind in one namespace.
Read = tuple[str, Resource]


@dataclass(frozen=True, eq=False)
class Namespace:
    """The objects of one namespace."""

    name: str
    obj: Obj | None = None  # The Namespace itself.
    objects: Mapping[Resource, Mapping[str, Obj]] = field(default_factory=dict)  # By kind, then by name.
    has_crd: bool = True  # The cluster has the CatalogSource API.
    failure: Failure | None = None  # A read failed, so nothing here may be acted on.
    forbidden: Mapping[Resource, Failure] = field(default_factory=dict)  # Of the optional kinds.

    def get(self, ref: Ref) -> Obj | None:
        return self.objects.get(ref.resource, {}).get(ref.name)

    def all(self, resource: Resource) -> list[Obj]:
        return list(self.objects.get(resource, {}).values())

    def pods(self, catalog: str) -> Sequence[Obj]:
        """The pods behind the catalog's Service, whoever runs them."""
        return self._index.get(("pods", catalog), ())

    def poll_pods(self, catalog: str) -> Sequence[Obj]:
        return self._index.get(("poll pods", catalog), ())

    def replica_sets(self, catalog: str) -> Sequence[Obj]:
        return self._index.get(("replicasets", catalog), ())

    def events(self, pod: Obj) -> Sequence[Obj]:
        """Oldest first."""
        return self._index.get(("events", metadata.uid_of(pod)), ())

    def config_maps_created_for(self, catalog: str) -> Sequence[Obj]:
        return self._index.get(("created for", catalog), ())

    def stored_parts(self, catalog: str) -> Sequence[Obj]:
        """The metadata of the ConfigMaps that hold the catalog's versions."""
        return self._index.get(("parts", catalog), ())

    def config_maps_owned_by(self, owner: Obj | None) -> Sequence[Obj]:
        return self._index.get(("owned by", metadata.uid_of(owner)), ())

    @cached_property
    def _index(self) -> dict[tuple[str, str], list[Obj]]:
        """Keeps the work for a namespace of many catalogs linear."""
        index: dict[tuple[str, str], list[Obj]] = defaultdict(list)
        for kind in (POD, REPLICA_SET):
            for obj in self.all(kind):
                index[kind.plural, labels_of(obj).get(metadata.OLM_CATALOG, "")].append(obj)
        for pod in index["pods", ""]:
            index["poll pods", metadata.catalog_of(pod)].append(pod)
        for event in oldest_first(self.all(EVENT)):
            index["events", event["involvedObject"].get("uid", "")].append(event)
        for config_map in self.all(CONFIG_MAP):
            if digest_of(config_map):
                index["parts", metadata.catalog_of(config_map)].append(config_map)
            index["created for", metadata.created_for(config_map)].append(config_map)
            for owner in metadata.owners(config_map):
                index["owned by", owner["uid"]].append(config_map)
        return index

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
    endpoint: tuple[str, str, int] | None = None  # The namespace, pod and port that serve.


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


class Progress(NamedTuple):
    """What this run has done for one catalog. The next run needs none of it, so a run may be killed."""

    problem: Failure | None = None  # Ends the work on this catalog.
    written: frozenset[Ref] = frozenset()  # Without bookkeeping.
    outcomes: Sequence[Change] = ()  # Of its last step.
    outdated: bool = False  # Its objects have to be written.
    held: Sequence[Change] = ()  # Writes that wait until the new version serves.
    drained: bool = False  # OLM's pod has been taken out of the Service.
    earlier_olm_message: str = ""  # OLM's complaint about the version that this run replaced.

    poll: RunningPoll | None = None
    polled_at: str = ""
    pulled: str = ""  # The imageID that a poll has found, if the tag has moved.
    queried: bool = False  # The wanted image has been asked for its packages.

    awaited: Obj | None = None  # The version of the Deployment that is being waited for.
    health: Health = Health()
    settled: bool = False  # `health` is the verdict.

    refusal: Change | None = None  # In a removal, why the CatalogSource stays.
    stopping: frozenset[str] = frozenset()  # In a removal, the uids of the pods that must stop.


@dataclass(frozen=True, eq=False)
class Registry:
    """One selected catalog: what is wanted for it, its namespace, and how far the run has come with it."""

    catalog: Catalog
    namespace: Namespace
    mode: str = ""
    settings: Settings = field(default_factory=Settings)
    on_conflict: str = "fail"
    content: Obj | None = None  # The ConfigMap's manifest, if the task gives one.
    content_digest: str = ""
    version: Version | None = None  # What our pod reads, unless the content is in an image.
    former_content: Ref | None = None  # The ConfigMap that the stored CatalogSource names.
    update: tuple[Packages, Packages] | None = None  # Before and after; both empty if the content stays.
    rolls_back: bool = False
    entry: Mapping[str, Any] = field(
        default_factory=dict
    )  # For a ClusterCatalog, its own part of the result.

    progress: Progress = field(default_factory=Progress)
    inspection: Inspection | None = None  # Only in the round after a step has asked for it.
    packages: list[str] | None = None  # The answer to `query`.

    def advance(self, **progress: Any) -> Registry:
        return replace(self, progress=self.progress._replace(**progress))

    def reads(self, *kinds: Resource) -> list[Read]:
        return [(self.namespace.name, kind) for kind in kinds]

    @property
    def problem(self) -> Failure | None:
        return self.progress.problem

    @property
    def source(self) -> Obj | None:
        return self.namespace.get(self.catalog.ref)

    @property
    def deployment(self) -> Obj | None:
        return self.namespace.get(self.catalog.deployment)

    @property
    def pods(self) -> Sequence[Obj]:
        return self.namespace.pods(self.catalog.name)

    @property
    def replica_sets(self) -> Sequence[Obj]:
        return self.namespace.replica_sets(self.catalog.name)

    @property
    def stored_parts(self) -> Sequence[Obj]:
        return self.namespace.stored_parts(self.catalog.name)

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
