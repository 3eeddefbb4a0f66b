"""The annotation olm.catalogImageTemplate, from which OLM sets spec.image on every CatalogSource that carries it."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import Callable

from ..engine.names import quoted
from ..kube.errors import Failure
from ..kube.resources import Obj, annotations_of
from . import marks
from .comparing import pruned
from .model import IMAGE_TEMPLATE, SPEC_INVALID, Catalog
from .quantities import parse_memory

_VARIABLES = ("{kube_major_version}", "{kube_minor_version}", "{kube_patch_version}")


def with_image(catalog: Catalog, source: Obj | None, server_version: Callable[[], Obj], *, olm_runs_it: bool) -> Catalog:
    """The catalog with the image that it is to run. For a new template that is what OLM would make of it."""
    if catalog.problem or catalog.spec["sourceType"] != "grpc":
        return catalog
    image = olms_image(catalog, source) if olm_runs_it else ""
    if not image and catalog.image_template:
        image = _filled(catalog.image_template, server_version()["gitVersion"])
    return replace(catalog, spec={**catalog.spec, "image": image}) if image else catalog


def olms_image(catalog: Catalog, source: Obj | None) -> str:
    """The stored image, if the stored template is one that our write leaves in place."""
    stored = annotations_of(source).get(IMAGE_TEMPLATE)
    if not (source and stored):
        return ""
    was_given = IMAGE_TEMPLATE in marks.recalled(source, marks.MANIFEST_KEYS).get("annotations", ())
    stays = stored == catalog.annotations.get(IMAGE_TEMPLATE, "" if was_given else stored)
    return source["spec"].get("image", "") if stays else ""


def as_olm_writes(spec: Obj) -> Obj:
    """OLM writes the whole spec along with the image, which drops empty fields and a zero, and respells a quantity."""
    spec = pruned({**spec, "priority": spec.get("priority") or None})
    config = spec.get("grpcPodConfig", {})
    with suppress(KeyError, ValueError):
        config["memoryTarget"] = parse_memory(config["memoryTarget"]).quantity
    return spec


def _filled(template: str, git_version: str) -> str:
    image = template
    for variable, number in zip(_VARIABLES, re.findall(r"[0-9]+", git_version)):
        image = image.replace(variable, number)
    if re.search(r"[{}\s]|://", image):
        advice = f"The variables are {', '.join(_VARIABLES)}."
        raise Failure(SPEC_INVALID, f"metadata.annotations.{IMAGE_TEMPLATE}: {quoted(image)} is not an image. {advice}")
    return image
