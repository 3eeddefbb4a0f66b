"""Makes one set of keys from several sources: by merging them, or by joining their certificates. Pure."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj
from .certificates import Certificate, Unusable, has_content, join, read_certificates
from .sources import PULL_KEY
from .validate import read_pull_secret

# Each source's name for messages, and its values.
Parts = Sequence[tuple[str, Mapping[str, Any]]]


def merge_keys(parts: Parts) -> dict[str, bytes]:
    pull_secrets = [(source, data[PULL_KEY]) for source, data in parts if data.get(PULL_KEY, b"").strip()]
    if len({value for _source, value in pull_secrets}) > 1:
        merged = _merge_pull_secrets(pull_secrets)
        parts = [(source, {**data, PULL_KEY: merged}) for source, data in parts]
    return _union(parts, "the key {}")


def bundle(parts: Parts, *, drop_expired: bool, now: float) -> tuple[bytes, float | None]:
    """The bundle, and the time at which it next changes by itself."""
    certificates: list[Certificate] = []
    for source, data in parts:
        for key, value in sorted(data.items()):
            try:
                certificates += read_certificates(value, only_certificates=True) if has_content(value) else []
            except Unusable as fault:
                raise _invalid(source, f"{key} {fault}") from None
    kept = [one for one in certificates if one.not_after >= now or not drop_expired]
    if not kept:
        cause = "every certificate has expired" if certificates else "the sources hold no certificate"
        raise Failure(Reason.SOURCE_INVALID, f"The bundle would be empty: {cause}. The copies stay.")
    return join(kept).encode(), min(one.not_after for one in kept) + 1 if drop_expired else None


def _invalid(source: str, fault: str) -> Failure:
    return Failure(Reason.SOURCE_INVALID, f"The source {source} is not usable: {fault}. The copies stay.")


def _merge_pull_secrets(values: Sequence[tuple[str, bytes]]) -> bytes:
    configs = []
    for source, value in values:
        try:
            configs.append((source, read_pull_secret(value)))
        except Unusable as fault:
            raise _invalid(source, f"{PULL_KEY} {fault}") from None
    auths = _union([(source, config["auths"]) for source, config in configs], "the registry {}")
    merged = _union([(source, {**config, "auths": auths}) for source, config in configs], "the field {}")
    return json.dumps(merged, sort_keys=True, separators=(",", ":")).encode()


def _union(parts: Parts, what: str) -> Obj:
    union: Obj = {}
    for source, entries in parts:
        for key, value in entries.items():
            if union.setdefault(key, value) != value:
                first = next(other for other, its_entries in parts if key in its_entries)
                # A registry may be written as a URL with credentials.
                named = what.format(key.rpartition("@")[2][:253])
                raise Failure(
                    Reason.KEY_COLLISION,
                    f"The sources {first} and {source} have different values for {named}. The copies stay.",
                )
    return union
