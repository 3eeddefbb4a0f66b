"""Finds the catalogs that a task means, in its manifests or in the cluster, and reads what surrounds them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ..engine.entry import Run
from ..engine.names import check_name, check_namespace
from ..engine.selectors import Selector, parse_selector
from ..engine.wording import first_few
from ..kube.errors import Failure, InvalidInput
from ..kube.resources import CONFIG_MAP, DEPLOYMENT, Ref, annotations_of, labels_of
from . import marks
from .health.diagnosis import OBJECT_MISSING
from .job import Job
from .manifests import Folder, Manifests, read_manifests, remembered_catalog, stored_catalog
from .model import CATALOG_SOURCE, SERVICE, Catalog
from .observe import observe, refresh
from .planning.config_maps import ContentUse
from .scope import Scope

_MAX_SECONDS = 24 * 3600


class Selection(NamedTuple):
    jobs: list[Job]
    manifests: Manifests
    existing: dict[Scope, dict[str, Catalog]]  # All of each namespace's catalogs, selected or not.

    def content_use(self, *, leaving: Collection[Job] = ()) -> dict[Scope, ContentUse]:
        """As it will be once the jobs without a problem are done, and the `leaving` ones are gone."""
        users = {scope: {name: [catalog] for name, catalog in named.items()} for scope, named in self.existing.items()}
        for job in self.jobs:
            before = users[job.scope].get(job.catalog.name, []) if job.problem else []
            users[job.scope][job.catalog.name] = [] if job in leaving else [*before, job.catalog]
        listed = () if leaving else self.manifests.contents
        return {scope: ContentUse(scope, (c for each in named.values() for c in each), listed) for scope, named in users.items()}

    def what_exists(self, scope: Scope) -> str:
        """A sentence that helps to find the typo in a task that matched no catalog."""
        if scope.namespace is None:
            return f"The namespace {scope.name} does not exist."
        names = sorted(self.existing[scope])
        return f"The namespace {scope.name} has {first_few(names) if names else 'no catalogs'}."

    @property
    def empty_warnings(self) -> list[str]:
        return [] if self.jobs else [f"No catalog was selected. {self.what_exists(scope)}" for scope in self.existing]


def select(run: Run, *, removing: bool = False) -> Selection:
    options = run.options
    for option in ("wait_timeout", "startup_timeout"):
        if options.get(option) is not None and not 1 <= options[option] <= _MAX_SECONDS:
            raise InvalidInput(option, f"must be between 1 and {_MAX_SECONDS} seconds.")
    namespace = check_namespace("namespace", options["namespace"]) if options["namespace"] else ""
    name = check_name("name", options["name"]) if options["name"] is not None else ""
    selector = parse_selector("label_selector", options["label_selector"]) if options["label_selector"] is not None else None
    manifests = _manifests(run, namespace)
    if manifests is None and not namespace:
        raise InvalidInput("namespace", "is required when neither src nor definition is given.")

    def content_of(catalogs: Iterable[Catalog]) -> set[Ref]:
        return {catalog.content for catalog in catalogs if catalog.config_map and not removing}

    if manifests is None:
        scopes = observe(run.client, [namespace], None)
        scope = scopes[namespace]
        if scope.failure:
            raise scope.failure
        if scope.namespace is None and not removing and not name:
            raise InvalidInput("namespace", f"{namespace} does not exist.")
        existing = {scope: _existing(scope, {})}
        catalogs = _narrowed(scope, existing[scope], name, selector, removing=removing)
        refresh(run.client, [(scope, CONFIG_MAP)], content_of(catalogs))
    else:
        catalogs = list(manifests.catalogs.values())
        scopes = observe(run.client, sorted({catalog.namespace for catalog in catalogs}), content_of(catalogs))
        existing = {scope: _existing(scope, manifests.catalogs) for scope in scopes.values()}
    jobs = [Job(catalog, scopes[catalog.namespace]) for catalog in sorted(catalogs, key=lambda catalog: catalog.ref)]
    return Selection(jobs, manifests or Manifests(), existing)


def _manifests(run: Run, namespace: str) -> Manifests | None:
    src, definition = run.options["src"], run.options["definition"]
    if src is None and definition is None:
        return None
    if src == "":
        raise InvalidInput("src", "is empty, and empty never means all. Give a file or leave it out.")
    option, value = ("definition", definition) if src is None else ("src", run.files.read_manifests("src", src))
    manifests = read_manifests(option, Folder(value) if src is not None and isinstance(value, dict) else value, namespace)
    if manifests.passed_over:
        others = first_few(manifests.passed_over)
        run.warnings.append(f"Passed over in {option}, since only CatalogSources and their ConfigMaps are taken: {others}.")
    named = {catalog.content for catalog in manifests.catalogs.values()}
    unused = [str(ref) for ref in manifests.contents if ref not in named]
    if unused and all(catalog.spec for catalog in manifests.catalogs.values()):
        run.warnings.append(f"Ignored, because no CatalogSource in {option} names it: {first_few(unused)}.")
    return manifests


def _existing(scope: Scope, given: Mapping[Ref, Catalog]) -> dict[str, Catalog]:
    catalogs = {}
    for obj in [*scope.all(SERVICE), *scope.all(DEPLOYMENT)]:
        if (name := marks.marked_catalog(obj)) and (manifest := marks.recalled(obj, marks.MANIFEST)):
            catalogs[name] = remembered_catalog(Ref(CATALOG_SOURCE, scope.name, name), manifest)
    for source in scope.all(CATALOG_SOURCE):
        ref = Ref.of(CATALOG_SOURCE, source)
        # A given catalog that is stored as given need not be parsed again: only its spec is asked about.
        as_given = ref in given and given[ref].spec == source.get("spec") and marks.ORIGINAL_SPEC not in annotations_of(source)
        catalogs[ref.name] = given[ref] if as_given else stored_catalog(ref, source)
    return catalogs


def _narrowed(
    scope: Scope, existing: dict[str, Catalog], name: str, selector: Selector | None, *, removing: bool
) -> list[Catalog]:
    # What a missing catalog has left behind is removed by its name, but has no labels for a selector to match.
    if name and name not in existing and not (selector and removing):
        return [Catalog(scope.name, name, problem=Failure(OBJECT_MISSING, "There is no such catalog."))]
    named = (catalog for catalog in existing.values() if name in ("", catalog.name))
    return [catalog for catalog in named if not selector or selector.matches(labels_of(scope.get(catalog.ref)) or catalog.labels)]
