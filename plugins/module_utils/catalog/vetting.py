"""Everything that can be found wrong with a catalog before a write."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Callable

from ..engine.wording import first_few
from ..kube.errors import Failure
from ..kube.resources import Obj, is_terminating
from . import marks
from .address import service_at
from .health.diagnosis import EMPTY
from .health.rollout import served_content
from .image_template import with_image
from .job import Job
from .manifests import Manifests
from .model import (
    ADDRESS,
    CONFIG_MAP_ERROR,
    CONFIGMAP,
    IMAGE,
    IMAGE_TEMPLATE,
    PACKAGES_KEY,
    REGISTRY_SERVER_ERROR,
    SPEC_INVALID,
    Catalog,
)
from .modes import OLM
from .planning.admission import admitted_content
from .planning.pod import ENFORCE_LABEL, Settings, is_restricted
from .planning.sources import content_digest
from .quantities import parse_memory

if TYPE_CHECKING:
    from .content import ContentReport

# A packageName outside a comment.
_NAMES_A_PACKAGE = re.compile(r"^[^#\n]*packagename", re.IGNORECASE | re.MULTILINE)


class Vetting:
    def __init__(self, manifests: Manifests, warnings: list[str], server_version: Callable[[], Obj]) -> None:
        self._server_version = server_version
        self._manifests = manifests
        self._warnings = warnings
        self._reports: dict[str, ContentReport] = {}

    def vet(self, job: Job) -> None:
        """Raises the `Failure` that stops the job, or gives the job its image and its content."""
        asked = job.catalog
        job.catalog = with_image(asked, job.source, self._server_version, olm_runs_it=job.mode == OLM)
        catalog, namespace = job.catalog, job.scope.namespace
        if catalog.problem:
            raise catalog.problem
        if namespace is None or is_terminating(namespace):
            raise Failure(REGISTRY_SERVER_ERROR, f"The namespace {catalog.namespace} does not exist, or is being deleted.")
        _check_pod(catalog, namespace)
        names_itself = catalog.source_type == ADDRESS and service_at(catalog.address) == catalog.service
        if names_itself and marks.marked_catalog(job.scope.get(catalog.service)) == catalog.name:
            advice = "Apply the manifest that has its image or ConfigMap."
            raise Failure(SPEC_INVALID, f"spec.address: names this catalog's own registry, which would be removed. {advice}")
        if job.mode == OLM:
            _check_fit_for_olm(catalog)
        elif catalog.source_type != ADDRESS:
            _check_images(catalog, job.settings)
        if asked.given and catalog.spec != asked.spec and not asked.image_template:
            advice = f"Remove its annotation {IMAGE_TEMPLATE}, or add that to the manifest."
            raise Failure(SPEC_INVALID, f"spec.image: OLM would replace it with {catalog.spec['image']}. {advice}")
        if catalog.poll.complaint:
            self._warnings.append(f"{catalog.ref}: {catalog.poll.complaint}")
        if catalog.config_map:
            self._vet_content(job)

    def _vet_content(self, job: Job) -> None:
        ref = job.catalog.content
        given = self._manifests.contents.get(ref)
        if isinstance(given, Failure):
            raise given
        config_map: Obj | None = admitted_content(given, job.scope.get(ref))[0] if given else job.scope.get(ref)
        if config_map is None:
            raise Failure(CONFIG_MAP_ERROR, f"{ref} was not found; create it, or add it to the manifests.")
        job.content, job.content_digest = given, content_digest(config_map)
        data = config_map.get("data") or {}
        is_served = job.content_digest == served_content(job.scope.get(job.catalog.deployment))
        if is_served and _NAMES_A_PACKAGE.search(data.get(PACKAGES_KEY, "").partition("\n---")[0]):
            return  # It was checked when it was rolled out, and parsing it is most of a quiet run's work.
        if job.content_digest not in self._reports:
            from .content import check_content  # Late for the same reason.

            self._reports[job.content_digest] = check_content(data)
        report = self._reports[job.content_digest]
        if report.errors:
            raise Failure(CONFIG_MAP_ERROR, f"{ref} would crash the server: {first_few(report.errors, '; ')}.")
        # A refusal protects nothing if the content is served already, or if OLM serves it from someone else's ConfigMap.
        if report.losses and not is_served and (given or job.mode != OLM):
            raise Failure(CONFIG_MAP_ERROR, f"The server would drop a part of {ref}: {first_few(report.losses, '; ')}.")
        complaints = first_few(report.losses + report.warnings, "; ")
        if not any(report.packages):
            raise Failure(EMPTY, f"{ref} has no package to serve: {complaints or 'add one under the key packages'}.")
        if complaints:
            self._warnings.append(f"{ref}: {complaints}.")


def _check_pod(catalog: Catalog, namespace: Obj | None) -> None:
    if (
        catalog.source_type != ADDRESS
        and is_restricted(namespace)
        and catalog.pod_config.get("securityContextConfig") == "legacy"
    ):
        cause = f"legacy pods are not admitted where {ENFORCE_LABEL} is restricted; remove the field."
        raise Failure(REGISTRY_SERVER_ERROR, f"spec.grpcPodConfig.securityContextConfig: {cause}")


def _check_images(catalog: Catalog, settings: Settings) -> None:
    extracts = catalog.source_type == IMAGE and "extractContent" in catalog.pod_config
    needed = ["configmap_server_image"] if catalog.source_type == CONFIGMAP else ["opm_image", "util_image"] if extracts else []
    for option in needed:
        if not getattr(settings, option).strip():
            raise Failure(REGISTRY_SERVER_ERROR, f"{option}: is empty, so there is no image for the registry.")


def _check_fit_for_olm(catalog: Catalog) -> None:
    """What we can run but OLM cannot."""
    if catalog.source_type == CONFIGMAP and "." in catalog.name:
        raise Failure(REGISTRY_SERVER_ERROR, "metadata.name: OLM cannot serve a ConfigMap source whose name has a dot.")
    if catalog.source_type != ADDRESS and "memoryTarget" in catalog.pod_config:
        memory = parse_memory(catalog.pod_config["memoryTarget"])
        if f"{memory.quantity}B" != memory.go_limit:
            cause = f"OLM turns {memory.quantity} into a GOMEMLIMIT that stops the server; write {memory.size >> 20}Mi."
            raise Failure(SPEC_INVALID, f"spec.grpcPodConfig.memoryTarget: {cause}")
