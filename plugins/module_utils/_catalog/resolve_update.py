"""Settles what an update or a rollback would serve, and refuses one that would strand a Subscription."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
from .health import BACKS_OFF, judge_rollout
from .manifests import given_metadata
from .model import CONFIGMAP, CONTENT_KEYS, CONTENT_VERSION, FILES, IMAGE, PORT, Catalog
from .packages import Packages, by_name_only, stranded
from .rollout import earlier_versions, our_rollout, served_content, source_type_of, template_of, version_in
from .snapshot import Registry
from .spec import Spec
from .versions import Version, pack, stored_version, unpack

# Asks a pod for its packages. It takes a namespace, a pod and a port.
AskPod = Callable[[tuple[str, str, int]], list[str]]


class Subscriptions(NamedTuple):
    found: Sequence[Obj] = ()
    unchecked: str = ""  # Where we may not list them.


class UpdateReads(NamedTuple):
    """The reads that only an update needs."""

    config_maps: Callable[[Sequence[Ref]], Sequence[Obj]]  # With their data. A missing one is empty.
    subscriptions: Callable[[str], Subscriptions]  # Takes the catalog's namespace.


def stored(registry: Registry, digest: str) -> Version | None:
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
    target = next((one for one in reversed(history) if kind == IMAGE or stored(registry, one)), None)
    if target is None:
        raise Failure(Reason.INVALID_INPUT, "rollback: no earlier version of the catalog is stored.")
    if kind != CONFIGMAP:
        spec = {**catalog.spec, "image" if kind == IMAGE else CONTENT_VERSION: target}
        return replace(registry, catalog=replace(catalog, spec=spec, given=True), rolls_back=True)
    data = _download(registry, Version(target), reads)[0].get("data") or {}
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
    template = template_of(registry.deployment)
    if template is None or source_type_of(template) != registry.catalog.source_type:
        return []
    if earlier_versions(registry, None)[-1:] == [named]:
        return [named]
    rollout = our_rollout(registry, registry.deployment)
    if metadata.ROLLED_BACK not in annotations_of(registry.deployment) or all(
        map(is_leaving, rollout.others)
    ):
        return []
    found = judge_rollout(rollout, registry.namespace, 0)
    # From a version that has failed too, the way leads further back.
    return [version_in(template)] if found and found.reason not in BACKS_OFF else []


def with_files(registry: Registry, spec: Spec) -> Registry:
    digest = registry.catalog.spec[CONTENT_VERSION]
    version, given = stored(registry, digest), spec.contents.get(registry.catalog.name)
    if version is None and given is None:
        advice = "Run the task that gives it in content, or roll back."
        raise Failure(Reason.OBJECT_MISSING, f"The ConfigMaps of its content are not all there. {advice}")
    return replace(registry, content_digest=digest, version=version or (given and pack(digest, given.text)))


def with_update(registry: Registry, spec: Spec, data: Mapping[str, str], reads: UpdateReads) -> Registry:
    """Adds the packages before and after, where they can be known. `data` is a three-key ConfigMap's."""
    if registry.runs_here and served_content(registry.deployment) == registry.content_digest:
        return replace(registry, update=({}, {}))
    before = _served_packages(registry, reads)
    if before is None:
        return registry
    after = wanted_packages(registry, spec, data, reads)
    return registry if after is None else replace(registry, update=(before, after))


def wanted_packages(
    registry: Registry, spec: Spec, data: Mapping[str, str], reads: UpdateReads
) -> Packages | None:
    if given := spec.contents.get(registry.catalog.name):
        return given.packages
    if registry.catalog.source_type == FILES:
        return _stored_packages(registry, FILES, registry.content_digest, reads)
    return packages_in(data)


def _served_packages(registry: Registry, reads: UpdateReads) -> Packages | None:
    """Empty for a new catalog. None if nothing changes, or if we cannot know them, as with an image."""
    rollout = our_rollout(registry, registry.deployment)
    # After a failed update, the Deployment names a version that nobody was ever served.
    pod = template_of(registry.deployment)
    if not rollout.serving and rollout.old_answering and registry.deployment:
        pod = rollout.old_answering[0]
    digest = annotations_of(pod).get(metadata.CONTENT, "")
    if pod and stored(registry, digest):
        return _stored_packages(registry, source_type_of(pod), digest, reads)
    # OLM's pod, or one that release 0.1.0 made, reads the user's own ConfigMap.
    live = registry.namespace.get(registry.former_content) if registry.former_content else None
    if live and "data" in live:
        return None if content_digest(live) == registry.content_digest else packages_in(live["data"])
    return None if registry.source or registry.deployment else {}


def _stored_packages(registry: Registry, kind: str, digest: str, reads: UpdateReads) -> Packages | None:
    version = stored(registry, digest) or Version(digest)
    parts = _download(registry, version, reads)
    if kind == CONFIGMAP:
        return packages_in(parts[0].get("data") or {})
    text = unpack(version, parts)
    return None if text is None else stored_packages(text)


def _download(registry: Registry, version: Version, reads: UpdateReads) -> Sequence[Obj]:
    return reads.config_maps(version.refs(registry.catalog))


def check_subscriptions(
    catalog: Catalog, before: Packages | None, after: Packages | None, on_stranded: str, reads: UpdateReads
) -> list[str]:
    """Returns warnings, or raises the refusal. None stands for packages that are not known."""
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
    """Like `check_subscriptions`, for a new image whose trial has listed these packages."""
    catalog, pod = registry.catalog, next(filter(is_serving, registry.pods), None)
    if pod is None:
        return []
    served = attempt(ask_pod, (catalog.namespace, pod["metadata"]["name"], PORT))
    if isinstance(served, Failure):
        return [f"{catalog.ref}: Whether the update strands a Subscription was not checked. {served.message}"]
    removed = by_name_only(set(served) - set(packages))
    return check_subscriptions(catalog, removed, {}, on_stranded, reads)
