"""Replaces an image's tag by the digest that it had, so that a pod which starts again pulls the same image.

Only a node can tell the digest, because it has the secrets and the mirrors. So a catalog's first pod starts
with the tag, and is replaced once it serves. After that, a poll or the trial of a new image gives the digest.
"""

from __future__ import annotations

from .._kube.resources import Obj, annotations_of
from . import metadata
from .model import IMAGE
from .rollout import catalog_image, image_id, our_rollout, template_of, was_edited
from .snapshot import Registry


def stored_pin(registry: Registry) -> str:
    """The digest that the Deployment has for the catalog's tag; empty if it has none."""
    tag, _, digest = annotations_of(template_of(registry.deployment)).get(metadata.PINNED, "").partition("@")
    return digest if tag == registry.catalog.spec.get("image") else ""


def wanted_pin(registry: Registry) -> str:
    """Empty for an image that is given by digest, or whose digest is not known yet."""
    image, template = registry.catalog.spec.get("image", ""), template_of(registry.deployment)
    if registry.catalog.source_type != IMAGE or "@" in image or template is None:
        return ""
    if known := registry.progress.pulled.partition("@")[2] or stored_pin(registry):
        return known
    rollout = our_rollout(registry, registry.deployment)
    if catalog_image(template) != image or not rollout.serving or was_edited(rollout):
        return ""
    return image_id(rollout.pod).partition("@")[2]


def awaits_pin(registry: Registry) -> bool:
    return registry.runs_here and wanted_pin(registry) != stored_pin(registry)


def given_image(template: Obj) -> str:
    """The image as the catalog named it when this pod template was written."""
    return annotations_of(template).get(metadata.PINNED, "").partition("@")[0] or catalog_image(template)


def pinned(image: str, digest: str) -> str:
    """Without the tag, which some container runtimes refuse beside a digest."""
    folder, slash, name = image.rpartition("/")
    return f"{folder}{slash}{name.partition(':')[0]}@{digest}" if digest else image
