"""Decides from the first read which catalogs a run works on, who runs each, and whether each is valid.

It is done once, so what a run wants does not change under it. Every refusal here comes before any write.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Callable, NamedTuple

from .._engine.names import first_few, quoted
from .._kube.errors import Failure, InvalidInput
from .._kube.reasons import Reason
from .._kube.resources import DEPLOYMENT, Obj, Ref, annotations_of, is_terminating, labels_of
from . import metadata
from .comparing import admitted_content, content_digest, olms_image
from .content import ContentReport, check_content
from .deployment import ENFORCE_LABEL, is_restricted, tool_images
from .health import service_at
from .manifests import parse_catalog, stored_catalog
from .model import (
    ADDRESS,
    AUTO,
    BESIDE_OLM,
    CATALOG_SOURCE,
    CONFIGMAP,
    FILES,
    IMAGE_TEMPLATE,
    OLM,
    PACKAGES_KEY,
    SERVICE,
    STANDALONE,
    Catalog,
)
from .quantities import parse_memory
from .resolve_update import UpdateReads, check_update, rolled_back, with_files, with_update
from .rollout import reads_users_config_map
from .snapshot import Namespace, Registry
from .spec import Spec, settings_from
from .versions import copy_of

# A packageName outside a comment.
_NAMES_A_PACKAGE = re.compile(r"^[^#\n]*packagename", re.IGNORECASE | re.MULTILINE)
_TEMPLATE_VARIABLES = ("{kube_major_version}", "{kube_minor_version}", "{kube_patch_version}")


class Cluster(NamedTuple):
    """What was learnt about the cluster as a whole."""

    version: Callable[[], Obj]  # The server's. It is asked for only where it matters.
    can_sleep_before_stop: bool = True
    olm_sign: str = ""  # What shows that OLM runs here.
    olm_unknown: str = ""  # Why we cannot tell whether it does.


def existing_catalogs(namespace: Namespace, given: Mapping[Ref, Catalog]) -> dict[str, Catalog]:
    """By name. Where the cluster has no CatalogSource API, our Service and Deployment hold the manifest."""
    catalogs = {}
    for obj in [*namespace.all(SERVICE), *namespace.all(DEPLOYMENT)]:
        if (name := metadata.catalog_of(obj)) and (
            manifest := metadata.json_annotation(obj, metadata.MANIFEST)
        ):
            catalogs[name] = parse_catalog(Ref(CATALOG_SOURCE, namespace.name, name), manifest, given=False)
    for source in namespace.all(CATALOG_SOURCE):
        ref = Ref.of(CATALOG_SOURCE, source)
        # A given catalog that is stored as given need not be parsed again: only its spec is asked about.
        as_given = (
            ref in given
            and given[ref].spec == source.get("spec")
            and metadata.ORIGINAL_SPEC not in annotations_of(source)
        )
        catalogs[ref.name] = given[ref] if as_given else stored_catalog(ref, source)
    return catalogs


def select_stored(spec: Spec, namespace: Namespace, existing: Mapping[str, Catalog]) -> list[Catalog]:
    """The catalogs that a task without manifests means."""
    name, selector = spec.name, spec.selector
    if namespace.obj is None and not spec.removing and not name:
        raise InvalidInput("namespace", f"{namespace.name} does not exist.")
    # The leftovers of a missing catalog can be removed by name, but have no labels for a selector to match.
    if name and name not in existing and not (selector and spec.removing):
        return [
            Catalog(namespace.name, name, problem=Failure(Reason.OBJECT_MISSING, "There is no such catalog."))
        ]
    named = (catalog for catalog in existing.values() if name in ("", catalog.name))
    return [
        catalog
        for catalog in named
        if not selector or selector.matches(labels_of(namespace.get(catalog.ref)) or catalog.labels)
    ]


def known_mode(spec: Spec, catalog: Catalog, namespace: Namespace) -> str:
    """The mode that the task asks for or the cluster remembers; empty if it depends on whether OLM runs."""
    if spec.mode != AUTO:
        return spec.mode
    mode = namespace.last_mode(catalog)
    if catalog.source_type == FILES and mode == OLM:
        return BESIDE_OLM
    if spec.checking and not mode:
        # A CatalogSource that shows no sign of us is OLM's to run, so a check needs no right to look for OLM.
        return _mode_with_olm(catalog) if namespace.get(catalog.ref) else STANDALONE
    return mode


def _mode_with_olm(catalog: Catalog) -> str:
    return BESIDE_OLM if catalog.source_type == FILES else OLM


class Resolver:
    """Turns catalogs into registries, and collects the warnings about them."""

    def __init__(self, spec: Spec, cluster: Cluster, reads: UpdateReads) -> None:
        self._reads = reads
        self._spec = spec
        self._cluster = cluster
        self._reports: dict[str, ContentReport] = {}
        self.warnings: list[str] = []

    def resolve(self, catalog: Catalog, namespace: Namespace, existing: Catalog | None) -> Registry:
        """A catalog that must be refused becomes a registry with a `problem`."""
        spec = self._spec
        registry = Registry(catalog, namespace, existing, on_conflict=spec.on_conflict)
        if spec.removing:
            return replace(registry, mode=namespace.last_mode(catalog))
        if namespace.failure and not spec.checking:
            return registry
        # A run without manifests only repairs, so it must not replace a mirror with the default image.
        remembered = registry.deployment if spec.checking or not spec.has_manifests else None
        drain = None if spec.checking else self._cluster.can_sleep_before_stop
        registry = replace(registry, settings=settings_from({**spec.settings, "drain": drain}, remembered))
        try:
            registry = replace(registry, mode=self._choose_mode(catalog, namespace))
            if namespace.failure:
                return registry
            if spec.rollback and not catalog.problem:
                registry = rolled_back(registry, self._reads)
                catalog = registry.catalog
            registry = self._with_image(registry)
            _validate(registry, catalog)
            if catalog.poll.error:
                self.warnings.append(f"{catalog.ref}: {catalog.poll.error}")
            if catalog.config_map:
                registry = self._with_content(registry)
                self._validate_content(registry)
            elif catalog.source_type == FILES:
                registry = with_files(registry, spec)
            if registry.content_digest and not spec.checking:
                registry = with_update(registry, spec, self._reads)
                self.warnings += check_update(registry, spec, self._reads)
        except Failure as failure:
            return registry.advance(problem=catalog.problem or failure)
        return registry

    def _choose_mode(self, catalog: Catalog, namespace: Namespace) -> str:
        known = known_mode(self._spec, catalog, namespace)
        sign, unknown = self._cluster.olm_sign, self._cluster.olm_unknown
        mode = known or (_mode_with_olm(catalog) if sign else STANDALONE)
        if not known and unknown and not sign:
            cause = f"set it, because this user cannot see whether OLM runs here. {unknown}"
        elif mode == STANDALONE and sign:
            advice = "Set mode to beside_olm or olm."
            cause = f"standalone would fight with OLM, and the cluster has {sign}. {advice}"
        elif mode == OLM and catalog.source_type == FILES:
            cause = "OLM cannot serve content from files. Set beside_olm, or leave mode out."
        elif mode != STANDALONE and not (namespace.has_crd or self._spec.checking):
            cause = f"{mode} needs OLM, and the cluster has no CatalogSource API."
        else:
            return mode
        raise Failure(Reason.SPEC_INVALID_ERROR, f"mode: {cause}")

    def _with_image(self, registry: Registry) -> Registry:
        """Fills in the annotation olm.catalogImageTemplate, from which OLM would set spec.image."""
        catalog = registry.catalog
        if catalog.problem or catalog.spec["sourceType"] != "grpc":
            return registry
        image = olms_image(catalog, registry.source) if registry.mode == OLM else ""
        if not image and catalog.image_template:
            image = _fill_template(catalog.image_template, self._cluster.version()["gitVersion"])
        if not image:
            return registry
        return replace(registry, catalog=replace(catalog, spec={**catalog.spec, "image": image}))

    def _with_content(self, registry: Registry) -> Registry:
        ref = registry.catalog.content
        given = registry.content or self._spec.manifests.config_maps.get(ref)
        stored = registry.namespace.get(ref)
        if isinstance(given, Failure):
            raise given
        config_map = admitted_content(given, stored)[0] if given else stored
        if config_map is None:
            raise Failure(
                Reason.CONFIG_MAP_ERROR, f"{ref} was not found; create it, or add it to the manifests."
            )
        digest, data = content_digest(config_map), config_map.get("data") or {}
        # To a check, a registry that still reads the ConfigMap itself is no drift.
        as_it_is = self._spec.checking and reads_users_config_map(registry.template)
        version = copy_of(digest, data) if registry.runs_here and not as_it_is else None
        return replace(registry, content=given, data=data, content_digest=digest, version=version)

    def _validate_content(self, registry: Registry) -> None:
        ref, data, digest = registry.catalog.content, registry.data, registry.content_digest
        is_served = digest == registry.served_content
        if is_served and _NAMES_A_PACKAGE.search(data.get(PACKAGES_KEY, "").partition("\n---")[0]):
            # It was validated when it was rolled out, and parsing it would be most of a quiet run's work.
            return
        if digest not in self._reports:
            self._reports[digest] = check_content(data)
        report = self._reports[digest]
        if report.errors:
            errors = first_few(report.errors, "; ")
            raise Failure(Reason.CONFIG_MAP_ERROR, f"{ref} would crash the server: {errors}.")
        # A refusal protects nothing if the content is served already, or if OLM serves it from a
        # ConfigMap that the task does not give.
        if report.losses and not is_served and (registry.content or registry.mode != OLM):
            losses = first_few(report.losses, "; ")
            raise Failure(Reason.CONFIG_MAP_ERROR, f"The server would drop a part of {ref}: {losses}.")
        complaints = first_few(report.losses + report.warnings, "; ")
        if not any(report.packages):
            advice = complaints or "add one under the key packages"
            raise Failure(Reason.EMPTY, f"{ref} has no package to serve: {advice}.")
        if complaints:
            self.warnings.append(f"{ref}: {complaints}.")


def _validate(registry: Registry, asked: Catalog) -> None:
    """`asked` is the catalog before its image template was filled in."""
    catalog, namespace = registry.catalog, registry.namespace
    if catalog.problem:
        raise catalog.problem
    if namespace.obj is None or is_terminating(namespace.obj):
        words = f"The namespace {namespace.name} does not exist, or is being deleted."
        raise Failure(Reason.REGISTRY_SERVER_ERROR, words)
    is_legacy = catalog.source_type != ADDRESS and catalog.pod_config.get("securityContextConfig") == "legacy"
    if is_legacy and is_restricted(namespace.obj):
        cause = f"legacy pods are not admitted where {ENFORCE_LABEL} is restricted; remove the field."
        raise Failure(Reason.REGISTRY_SERVER_ERROR, f"spec.grpcPodConfig.securityContextConfig: {cause}")
    names_itself = catalog.source_type == ADDRESS and service_at(catalog.address) == catalog.service
    if names_itself and metadata.catalog_of(namespace.get(catalog.service)) == catalog.name:
        cause = "names this catalog's own registry, which would be removed."
        advice = "Apply the manifest that has its image or ConfigMap."
        raise Failure(Reason.SPEC_INVALID_ERROR, f"spec.address: {cause} {advice}")
    if registry.mode == OLM:
        _check_fit_for_olm(catalog)
    elif empty := [
        option for option, image in tool_images(catalog, registry.settings).items() if not image.strip()
    ]:
        raise Failure(
            Reason.REGISTRY_SERVER_ERROR, f"{empty[0]}: is empty, so there is no image for the registry."
        )
    if asked.given and catalog.spec != asked.spec and not asked.image_template:
        cause = f"OLM would replace it with {catalog.spec['image']}."
        advice = f"Remove its annotation {IMAGE_TEMPLATE}, or add that to the manifest."
        raise Failure(Reason.SPEC_INVALID_ERROR, f"spec.image: {cause} {advice}")


def _check_fit_for_olm(catalog: Catalog) -> None:
    """Refuses what we could run but OLM cannot."""
    if catalog.source_type == CONFIGMAP and "." in catalog.name:
        raise Failure(
            Reason.REGISTRY_SERVER_ERROR,
            "metadata.name: OLM cannot serve a ConfigMap source whose name has a dot.",
        )
    if catalog.source_type != ADDRESS and "memoryTarget" in catalog.pod_config:
        memory = parse_memory(catalog.pod_config["memoryTarget"])
        if f"{memory.quantity}B" != memory.go_limit:
            cause = f"OLM turns {memory.quantity} into a GOMEMLIMIT that stops the server"
            cause += f"; write {memory.size >> 20}Mi."
            raise Failure(Reason.SPEC_INVALID_ERROR, f"spec.grpcPodConfig.memoryTarget: {cause}")


def _fill_template(template: str, git_version: str) -> str:
    image = template
    for variable, number in zip(_TEMPLATE_VARIABLES, re.findall(r"[0-9]+", git_version)):
        image = image.replace(variable, number)
    if re.search(r"[{}\s]|://", image):
        advice = f"The variables are {', '.join(_TEMPLATE_VARIABLES)}."
        raise Failure(
            Reason.SPEC_INVALID_ERROR,
            f"metadata.annotations.{IMAGE_TEMPLATE}: {quoted(image)} is not an image. {advice}",
        )
    return image
