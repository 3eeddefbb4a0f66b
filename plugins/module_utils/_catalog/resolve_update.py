"""Settles what an update or a rollback would serve, and refuses one that would strand a Subscription."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Callable, NamedTuple

from .._engine.names import first_few
from .._engine.parallel import attempt
from .._engine.pods import is_leaving, is_serving
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, annotations_of
from . import metadata
from .comparing import content_digest
from .content import packages_in
from .fbc import stored_packages
from .health import back_off_cause, endpoint_of
from .manifests import given_metadata
from .model import CONFIGMAP, CONTENT_KEYS, CONTENT_VERSION, FILES, IMAGE, Catalog
from .packages import Package, Packages, stranded
from .plan_versions import earlier_versions
from .rollout import content_in, source_type_of, version_in
from .snapshot import Endpoint, Registry
from .spec import Spec
from .versions import Version, pack, part_ref, stored_version, unpack

# Asks a pod for its packages.
AskPod = Callable[[Endpoint], list[str]]


class Subscriptions(NamedTuple):
    found: Sequence[Obj] = ()
    unchecked: str = ""  # Where we may not list them.


class UpdateReads(NamedTuple):
    """The reads that only an update needs."""

    config_maps: Callable[[Sequence[Ref]], Sequence[Obj]]  # With their data. A missing one is empty.
    subscriptions: Callable[[str], Subscriptions]  # Takes the catalog's namespace.


def _stored(registry: Registry, digest: str) -> Version | None:
    return stored_version(registry.catalog, digest, registry.stored_parts)


def rolled_back(registry: Registry, reads: UpdateReads) -> Registry:
    """The registry as if the task had given the version before the current one."""
    catalog, kind = registry.catalog, registry.catalog.source_type
    if not registry.runs_here or catalog.image_template:
        cause = "only a registry that this module runs, without an image template, keeps its versions."
        raise Failure(Reason.INVALID_INPUT, f"rollback: {cause}")
    live = registry.namespace.get(catalog.content) if kind == CONFIGMAP else None
    current = content_digest(live) if live else catalog.spec.get(CONTENT_VERSION, "")
    history = earlier_versions(registry, None if kind == IMAGE else current)
    history += _unfinished_rollback(registry, current)
    target = next((one for one in reversed(history) if kind == IMAGE or _stored(registry, one)), None)
    if target is None:
        raise Failure(Reason.INVALID_INPUT, "rollback: no earlier version of the catalog is stored.")
    if kind != CONFIGMAP:
        spec = {**catalog.spec, "image" if kind == IMAGE else CONTENT_VERSION: target}
        return replace(registry, catalog=replace(catalog, spec=spec, given=True), rolls_back=True)
    data = reads.config_maps([part_ref(catalog, target)])[0].get("data") or {}
    live = live or {"metadata": {}}
    content = {
        "metadata": given_metadata(live),
        "data": {**(live.get("data") or {}), **{key: data.get(key, "") for key in CONTENT_KEYS}},
        **{key: live.get(key) for key in ("binaryData", "immutable")},
    }
    return replace(registry, content=content, rolls_back=True)


def _unfinished_rollback(registry: Registry, named: str) -> list[str]:
    """The target of a rollback that was killed or did not wait, if any. The next one must not go past it.

    `named` is the version that the CatalogSource or the user's ConfigMap has, which are written first.
    """
    template = registry.template
    if template is None or source_type_of(template) != registry.catalog.source_type:
        return []
    if earlier_versions(registry, None)[-1:] == [named]:
        return [named]
    if metadata.ROLLED_BACK not in annotations_of(registry.deployment):
        return []
    is_finished = registry.rollout.serving or all(map(is_leaving, registry.rollout.others))
    # If that version has failed too, the next rollback goes further back.
    return [] if is_finished or back_off_cause(registry) else [version_in(template)]


def with_files(registry: Registry, spec: Spec) -> Registry:
    digest = registry.catalog.spec[CONTENT_VERSION]
    version, given = _stored(registry, digest), spec.contents.get(registry.catalog.name)
    if version is None and given is None:
        advice = "Run the task that gives it in content, or roll back."
        raise Failure(Reason.OBJECT_MISSING, f"The ConfigMaps of its content are not all there. {advice}")
    return replace(registry, content_digest=digest, version=version or (given and pack(digest, given.text)))


def with_update(registry: Registry, spec: Spec, reads: UpdateReads) -> Registry:
    """Adds the packages before and after, where they can be known."""
    if registry.runs_here and registry.served_content == registry.content_digest:
        return replace(registry, update=({}, {}))
    before = _served_packages(registry, reads)
    after = None if before is None else _wanted_packages(registry, spec, reads)
    return registry if before is None or after is None else replace(registry, update=(before, after))


def _wanted_packages(registry: Registry, spec: Spec, reads: UpdateReads) -> Packages | None:
    if given := spec.contents.get(registry.catalog.name):
        return given.packages
    if registry.catalog.source_type == FILES:
        return _stored_packages(registry, FILES, registry.content_digest, reads)
    return packages_in(registry.data)


def _served_packages(registry: Registry, reads: UpdateReads) -> Packages | None:
    """Empty for a new catalog. None if nothing changes, or if we cannot know them, as with an image."""
    rollout = registry.rollout
    # After a failed update, the Deployment names a version that nobody was ever served.
    pod = registry.template
    if not rollout.serving and rollout.old_answering and registry.deployment:
        pod = rollout.old_answering[0]
    digest = content_in(pod)
    if pod and _stored(registry, digest):
        return _stored_packages(registry, source_type_of(pod), digest, reads)
    # OLM's pod, or one that release 0.1.0 made, reads the user's own ConfigMap.
    live = registry.namespace.get(registry.existing.content) if registry.existing else None
    if live and "data" in live:
        return None if content_digest(live) == registry.content_digest else packages_in(live["data"])
    return None if registry.source or registry.deployment else {}


def _stored_packages(registry: Registry, kind: str, digest: str, reads: UpdateReads) -> Packages | None:
    version = _stored(registry, digest) or Version(digest)
    parts = reads.config_maps(version.refs(registry.catalog))
    if kind == CONFIGMAP:
        return packages_in(parts[0].get("data") or {})
    text = unpack(version, parts)
    return None if text is None else stored_packages(text)


def check_update(registry: Registry, spec: Spec, reads: UpdateReads) -> list[str]:
    """Returns warnings about Subscriptions, or raises the refusal."""
    catalog, old = registry.catalog, registry.existing
    if registry.update:
        return _check_subscriptions(catalog, *registry.update, spec.on_stranded, reads)
    if not old or old.config_map or old.spec.get(CONTENT_VERSION) == registry.content_digest:
        return []
    # It replaces an image, an address or content that is lost, so only the new packages are known.
    return _check_subscriptions(
        catalog, None, _wanted_packages(registry, spec, reads), spec.on_stranded, reads
    )


def _check_subscriptions(
    catalog: Catalog, before: Packages | None, after: Packages | None, on_stranded: str, reads: UpdateReads
) -> list[str]:
    """None stands for packages that are not known."""
    if after is None or before in ({}, after):
        return []
    found, unchecked = reads.subscriptions(catalog.namespace)
    subscribed = [
        one
        for one in found
        if (one["spec"].get("sourceNamespace"), one["spec"].get("source"))
        == (catalog.namespace, catalog.name)
    ]
    warnings = []
    if unchecked:
        cause = f"for lack of the right to list Subscriptions {unchecked}"
        warnings.append(f"{catalog.ref}: Whether the update strands a Subscription was not checked, {cause}.")
    if losses := first_few(list(stranded(before, after, subscribed)), "; "):
        if on_stranded == "fail":
            raise Failure(Reason.WOULD_STRAND, f"{losses}. To update anyway, set on_stranded to warn.")
        warnings.append(f"{catalog.ref}: {Reason.WOULD_STRAND}: {losses}.")
    return warnings


def check_image(
    registry: Registry, packages: list[str], on_stranded: str, ask_pod: AskPod, reads: UpdateReads
) -> list[str]:
    """Like `check_update`, for a new image whose trial has listed these packages."""
    catalog, pod = registry.catalog, next(filter(is_serving, registry.pods), None)
    if pod is None:
        return []
    served = attempt(ask_pod, endpoint_of(pod))
    if isinstance(served, Failure):
        return [f"{catalog.ref}: Whether the update strands a Subscription was not checked. {served.message}"]
    # The answers have no channels, so only a package that is gone as a whole can be found.
    removed = dict.fromkeys(set(served) - set(packages), Package("", {}, {}))
    return _check_subscriptions(catalog, removed, {}, on_stranded, reads)
