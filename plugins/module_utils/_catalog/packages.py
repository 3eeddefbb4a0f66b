"""A catalog's packages, channels and versions, and which Subscriptions an update would strand."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .._kube.errors import Failure
from .._kube.resources import Obj, Ref, Resource
from .semantic_versions import in_range

SUBSCRIPTION = Resource("operators.coreos.com/v1alpha1", "Subscription", "subscriptions")
_VERSION_IN_NAME = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+.*")


class Channel(NamedTuple):
    head: str
    entries: Sequence[Obj]  # As in an olm.channel blob: name, replaces, skips and skipRange.


class Package(NamedTuple):
    default_channel: str
    channels: Mapping[str, Channel]
    versions: Mapping[str, str]  # By the name of the bundle.


Packages = Mapping[str, Package]


def superseded(entries: Iterable[Obj]) -> set[str]:
    """The bundles that these entries replace or skip by name."""
    return {name for entry in entries for name in (entry.get("replaces", ""), *entry.get("skips", ()))}


def heads_of(entries: Sequence[Obj]) -> list[str]:
    return sorted({entry["name"] for entry in entries} - superseded(entries))


def package_changes(before: Packages, after: Packages) -> Obj:
    """`heads` covers the packages that stay. A channel that comes or goes has an empty head on one side."""
    old, new = _heads(before), _heads(after)
    heads = [
        {"package": key[0], "channel": key[1], "before": old.get(key, ""), "after": new.get(key, "")}
        for key in sorted({*old, *new})
        if key[0] in before and key[0] in after and old.get(key) != new.get(key)
    ]
    return {"added": sorted({*after} - {*before}), "removed": sorted({*before} - {*after}), "heads": heads}


def as_text(packages: Packages) -> str:
    """One line for each channel, for --diff."""
    return "".join(
        f"{name}/{channel}: {head}\n" for (name, channel), head in sorted(_heads(packages).items())
    )


def _heads(packages: Packages) -> dict[tuple[str, str], str]:
    return {
        (name, key): one.head for name, package in packages.items() for key, one in package.channels.items()
    }


def stranded(before: Packages | None, after: Packages, subscriptions: Iterable[Obj]) -> Iterator[str]:
    """A sentence for each Subscription from which the update takes something away.

    Where `before` is not known, each is taken to have what it needs today.
    """
    for subscription in subscriptions:
        spec, installed = subscription["spec"], (subscription.get("status") or {}).get("installedCSV", "")
        name = spec.get("name", "")
        presumed = Package("", {spec.get("channel") or "": Channel(installed, [])}, {})
        old, new = presumed if before is None else before.get(name), after.get(name)
        if old is None:
            continue
        ref = Ref.of(SUBSCRIPTION, subscription)
        if new is None:
            yield f"{ref} would lose the package {name}"
            continue
        old_channel = old.channels.get(spec.get("channel") or old.default_channel)
        channel = spec.get("channel") or new.default_channel
        if old_channel and channel not in new.channels:
            yield f"{ref} would lose the channel {channel} of the package {name}"
        elif old_channel and installed:
            version = old.versions.get(installed) or "".join(_VERSION_IN_NAME.findall(installed))
            had, has = (_has_path(one, installed, version) for one in (old_channel, new.channels[channel]))
            if had and not has:
                yield f"{ref} would have no path from {installed} in the channel {channel} of {name}"


def _has_path(channel: Channel, installed: str, version: str) -> bool:
    """Whether the installed bundle is the head, or has an upgrade in this channel."""
    if installed == channel.head or installed in superseded(channel.entries):
        return True
    try:
        return any(
            in_range(version, entry["skipRange"]) for entry in channel.entries if entry.get("skipRange")
        )
    except Failure:
        return True  # A three-key ConfigMap is served without the library semver, so the range is trusted.
