"""Everything that can be found wrong with a catalog before a write."""

from __future__ import annotations

from ..engine.wording import first_few
from ..kube.errors import Failure
from ..kube.resources import Obj, is_terminating
from . import marks
from .addresses import service_at
from .content import ContentReport, check_content
from .deployment import served_content
from .job import Job
from .manifests import Manifests
from .model import ADDRESS, CONFIG_MAP_ERROR, REGISTRY_SERVER_ERROR, SPEC_INVALID
from .modes import OLM
from .sources import content_digest
from .validation import check_fit_for_olm, check_images, check_pod


class Vetting:
    def __init__(self, manifests: Manifests, warnings: list[str]) -> None:
        self._manifests = manifests
        self._warnings = warnings
        self._reports: dict[str, ContentReport] = {}

    def vet(self, job: Job) -> None:
        """Raises the `Failure` that stops the job, or gives the job its content."""
        catalog, namespace = job.catalog, job.scope.namespace
        if catalog.problem:
            raise catalog.problem
        if namespace is None or is_terminating(namespace):
            raise Failure(REGISTRY_SERVER_ERROR, f"The namespace {catalog.namespace} does not exist, or is being deleted.")
        check_pod(catalog, namespace)
        names_itself = catalog.source == ADDRESS and service_at(catalog.address) == catalog.service
        if names_itself and marks.marked_catalog(job.scope.get(catalog.service)) == catalog.name:
            advice = "Apply the manifest that has its image or ConfigMap."
            raise Failure(SPEC_INVALID, f"spec.address: names this catalog's own registry, which would be removed. {advice}")
        if job.mode == OLM:
            check_fit_for_olm(catalog)
        elif catalog.source != ADDRESS:
            check_images(catalog, job.settings)
        if catalog.poll[1]:
            self._warnings.append(f"{catalog.ref}: {catalog.poll[1]}")
        if catalog.config_map:
            self._vet_content(job)

    def _vet_content(self, job: Job) -> None:
        ref = job.catalog.content
        given = self._manifests.contents.get(ref)
        if isinstance(given, Failure):
            raise given
        config_map: Obj | None = given or job.scope.get(ref)
        if config_map is None:
            raise Failure(CONFIG_MAP_ERROR, f"{ref} was not found; create it, or add it to the manifests.")
        job.content, job.content_digest = given, content_digest(config_map)
        if job.content_digest == served_content(job.scope.get(job.catalog.deployment)):
            return  # It was checked when it was rolled out, and parsing it is most of a quiet run's work.
        if job.content_digest not in self._reports:
            self._reports[job.content_digest] = check_content(config_map.get("data") or {})
        report = self._reports[job.content_digest]
        if report.errors:
            raise Failure(CONFIG_MAP_ERROR, f"{ref} would crash the server: {first_few(report.errors, '; ')}.")
        if report.warnings:
            self._warnings.append(f"{ref}: {first_few(report.warnings, '; ')}.")
