"""What a rule takes from its source, and the copy that results at a destination."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from .._engine.admission import Admission
from .._engine.change import DATA_FIELDS
from .._engine.names import first_few
from .._engine.read import Found
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, SECRET, Obj, Ref, annotations_of, labels_of
from . import metadata
from .copied_metadata import LeftOut, copied
from .merge import bundle, merge_keys
from .sources import PULL_KEY, REQUIRED_KEYS, TOKEN_TYPE, Source, body_of, lacking_key
from .spec import Rule
from .validate import checked_keys, lost_key, regression

# The API server wants JSON in a pull secret, so this is what an emptied one holds.
_NO_REGISTRIES = re.compile(rb'\s*\{\s*("auths"\s*:\s*(\{\s*\}|null)\s*)?\}\s*')
_SERVICE_CA = "service-ca.crt"
# OpenShift writes these keys into a ConfigMap that carries the marker.
_INJECTED_KEYS = (
    ("labels", "config.openshift.io/inject-trusted-cabundle", "ca-bundle.crt"),
    ("annotations", "service.beta.openshift.io/inject-cabundle", _SERVICE_CA),
    ("annotations", "service.alpha.openshift.io/inject-cabundle", _SERVICE_CA),
)


@dataclass(frozen=True)
class Payload:
    source: str  # How messages name it.
    body: Obj = field(repr=False)  # data, binaryData and type, as the destination's kind stores them.
    labels: dict[str, str] = field(repr=False)
    annotations: dict[str, str] = field(repr=False)
    from_secret: bool
    # The keys that the rule lists or the source's type requires, under their names in the copy.
    needed_keys: frozenset[str] = frozenset()
    injected_keys: frozenset[str] = frozenset()  # Those that OpenShift has injected into the source.
    emptied: str = ""  # One of several sources that lacks a value.
    changes_at: float | None = None  # When a certificate expires, and so leaves the bundle.
    # Only readers of a source know its uid, so nobody else can test a guess against a digest.
    digest_key: str = field(default="", repr=False)

    @cached_property
    def filled_keys(self) -> frozenset[str]:
        return _filled_keys(self.body)

    @cached_property
    def values(self) -> dict[str, bytes]:
        return decoded_data(self.body)

    @cached_property
    def admission(self) -> Admission:
        meta = {"labels": self.labels, "annotations": self.annotations}
        return Admission(self.body, meta, self.digest_key)


def build_payload(rule: Rule, found: Mapping[Ref, Found], now: float) -> Payload:
    """Raises `Failure` where the sources cannot serve the rule."""
    # A source that is unread comes first, because a missing one may be tolerated.
    ordered = sorted(rule.sources, key=lambda source: not isinstance(found.get(source.ref), Failure))
    parts = [_part(rule, source, source.inline or found[source.ref]) for source in ordered]
    payload = _combined(rule, parts, now) if rule.bundle or parts[1:] else parts[0]
    if not rule.type:
        return payload
    if lacking := lacking_key(rule.type, payload.body.get("data", {})):
        cause = f"The source {payload.source} lacks the key {lacking}, which the type {rule.type} needs."
        raise Failure(Reason.KEY_MISSING, cause)
    body = {**payload.body, "type": rule.type}
    needed = payload.needed_keys | (_required_keys(body) & body.get("data", {}).keys())
    return replace(payload, body=body, needed_keys=needed)


def _combined(rule: Rule, parts: Sequence[Payload], now: float) -> Payload:
    values, changes_at = [(part.source, part.values) for part in parts], None
    if rule.bundle:
        joined, changes_at = bundle(values, drop_expired=rule.bundle.drop_expired, now=now)
        body = body_of(rule.resource, {rule.bundle.key: joined})
    else:
        body = body_of(rule.resource, merge_keys(values))
    if rule.resource == SECRET:
        types = {part.body["type"] for part in parts} - {"Opaque"}
        body["type"] = types.pop() if len(types) == 1 and not rule.bundle else "Opaque"
    emptied = (part.source for part in parts if _lacks_a_value(part, in_bundle=bool(rule.bundle)))
    return Payload(
        source=first_few([part.source for part in parts]),
        body=body,
        labels={key: value for part in parts for key, value in part.labels.items()},
        annotations={key: value for part in parts for key, value in part.annotations.items()},
        from_secret=any(part.from_secret for part in parts),
        needed_keys=frozenset().union(*(part.needed_keys for part in parts if not rule.bundle)),
        emptied=next(emptied, ""),
        changes_at=changes_at,
        digest_key="".join(sorted(part.digest_key for part in parts)),
    )


def _lacks_a_value(part: Payload, *, in_bundle: bool) -> bool:
    """Where values are joined under one key, the other sources would hide that this one's is empty."""
    blank = (part.needed_keys & part.values.keys()) - part.filled_keys
    return not part.filled_keys or bool(blank if in_bundle else blank & {PULL_KEY})


def _part(rule: Rule, origin: Source, source: Found) -> Payload:
    """What the rule takes from one source."""
    ref = origin.name
    if isinstance(source, Failure):
        raise Failure(source.reason, f"The source {ref} could not be read. {source.message}")
    if source is None:
        raise Failure(Reason.SOURCE_MISSING, f"The source {ref} does not exist.")
    if source.get("type") == TOKEN_TYPE and not (source.get("data") or {}).get("token"):
        raise Failure(
            Reason.TOKEN_NOT_ISSUED, f"The source {ref} does not have a token yet; run again once it has."
        )
    body = {name: _chosen(origin, source.get(name) or {}) for name in DATA_FIELDS}
    _check_keys(origin, [key for name in DATA_FIELDS for key in source.get(name) or {}])
    if origin.resource == CONFIG_MAP and rule.resource == SECRET:
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in body["data"].items()}
        body = {"data": {**encoded, **body["binaryData"]}}
    elif origin.resource == SECRET and rule.resource == CONFIG_MAP:
        body = body_of(CONFIG_MAP, {key: base64.b64decode(value) for key, value in body["data"].items()})
    typed = {"type": _secret_type(source, body["data"])} if rule.resource == SECRET else {}
    left_out = _left_out(rule, origin, source)
    return Payload(
        source=ref,
        body={**{name: values for name, values in body.items() if values}, **typed},
        labels={**copied(labels_of(source), rule.copy_labels, left_out), **(rule.labels or {})},
        annotations={
            **copied(annotations_of(source), rule.copy_annotations, left_out),
            **(rule.annotations or {}),
        },
        from_secret=origin.resource == SECRET or metadata.is_from_secret(source),
        needed_keys=_needed_keys(origin, source),
        injected_keys=frozenset(
            key
            for part, marker, key in _INJECTED_KEYS
            if (source["metadata"].get(part) or {}).get(marker) == "true"
            and key not in origin.rename_keys.values()
        ),
        digest_key=source["metadata"].get("uid", ""),
    )


def would_empty(rule: Rule, payload: Payload, found: Obj | None) -> Failure | None:
    """The failure for a write that would replace data of `found` by nothing; None for any other write."""
    if found is None or rule.allow_empty:
        return None
    advice = "Fill the source, or set allow_empty on the rule."
    if payload.emptied:
        cause = f"The source {payload.emptied} lacks a value, so the copy keeps its data."
        return Failure(Reason.SOURCE_EMPTY, f"{cause} {advice}")
    # A source that was recreated without its type still feeds a copy that has it.
    needed = payload.needed_keys | (_required_keys(found) & payload.body.get("data", {}).keys())
    if payload.filled_keys and needed <= payload.filled_keys:
        return None
    lost = _filled_keys(found) - payload.filled_keys - _injected(payload, found).keys()
    if payload.filled_keys:
        lost &= needed
    if not lost:
        return None
    what = f"no value for {first_few(sorted(lost))}" if payload.filled_keys else "no data to copy"
    return Failure(
        Reason.SOURCE_EMPTY, f"The source {payload.source} has {what}, so the copy keeps its data. {advice}"
    )


def would_spoil(
    rule: Rule, payload: Payload, found: Obj | None, keys: Sequence[str], now: float
) -> Failure | None:
    """The failure for a write that would replace a usable certificate or pull secret by an unusable one."""
    if found is None or checked_keys(rule.renamed).isdisjoint(keys):
        return None
    try:
        chooses_keys = any(source.include_keys or source.rename_keys for source in rule.sources)
        fault = regression(decoded_data(found), payload.values, rule.renamed, now)
        if not (fault or chooses_keys or rule.allow_empty):
            fault = lost_key(decoded_data(found), payload.values, found.get("type", ""), now)
    except Failure as failure:
        return failure
    cause = f"The source {payload.source} is not usable: {fault}. The copy keeps its data."
    return Failure(Reason.SOURCE_INVALID, cause) if fault else None


def injection_conflict(ref: Ref, rule: Rule, payload: Payload, found: Obj | None) -> Failure | None:
    """The failure for a copy whose data OpenShift's CA injection would overwrite after every run."""
    if ref.resource != CONFIG_MAP:
        return None
    for part, marker, key in _INJECTED_KEYS:
        if _wanted_entries(payload, found, part).get(marker) != "true":
            continue
        # The service CA's controller replaces all data. The trusted bundle's sets its one key.
        contested = {name for name in payload.body.get("data", {}) if key in (name, _SERVICE_CA)}
        if key in payload.injected_keys and ref.cluster == rule.origins[0].cluster:
            contested.discard(key)  # The same controller filled the source, so it agrees with us.
        if contested:
            whose = "the rule" if marker in getattr(payload, part) else "the copy"
            cause = f"{marker} makes OpenShift overwrite {first_few(sorted(contested))}"
            advice = (
                f"Remove that {part[:-1]} from {whose},"
                " and have the bundle injected into a ConfigMap of its own."
            )
            return Failure(Reason.INJECTION_CONFLICT, f"{rule.field} is refused: {cause}. {advice}")
    return None


def wanted_copy(ref: Ref, rule: Rule, payload: Payload, sync_set: str, observed: Obj | None) -> Obj:
    """The observed object with our data and our metadata. Whatever else is on it stays."""
    if rule.is_plain:
        keys = {"include": rule.sources[0].include_keys, "rename": rule.sources[0].rename_keys}
        ours = metadata.origin_annotations(ref, rule.origins[0], keys, observed)
    else:
        ours = metadata.composed_annotations(ref, rule.origins)
    if rule.type:
        ours[metadata.TYPE_CHOSEN] = "true"
    if rule.service_accounts:
        ours[metadata.IN_ACCOUNTS] = "true"
    if payload.from_secret and ref.resource == CONFIG_MAP:
        ours[metadata.FROM_SECRET] = "true"
    meta: Obj = dict(observed["metadata"]) if observed else {"name": ref.name, "namespace": ref.namespace}
    for part, wanted in (("labels", payload.labels), ("annotations", payload.annotations)):
        meta[part] = _wanted_entries(payload, observed, part)
        if wanted:
            ours[metadata.MANAGED[part]] = ",".join(sorted(wanted))
    meta["labels"].update(metadata.copy_labels(sync_set))
    meta["annotations"].update(ours)

    copy = {"metadata": meta, **payload.body}
    if observed and observed.get("immutable"):
        copy["immutable"] = True
    if observed and (injected := _injected(payload, observed)):
        copy["data"] = {**injected, **copy.get("data", {})}
    return copy


def _wanted_entries(payload: Payload, observed: Obj | None, part: str) -> dict[str, str]:
    """The copy's labels or annotations: the rule's, and those that someone else put there."""
    stale = (*metadata.managed_keys(observed, part), *metadata.ANNOTATIONS)
    present = labels_of(observed) if part == "labels" else annotations_of(observed)
    return {**{key: value for key, value in present.items() if key not in stale}, **getattr(payload, part)}


def _injected(payload: Payload, observed: Obj) -> dict[str, str]:
    """The data that OpenShift has injected into a ConfigMap, and that stays."""
    data = {} if "type" in payload.body else observed.get("data") or {}
    return {
        key: data[key]
        for part, marker, key in _INJECTED_KEYS
        if key in data and key not in payload.body.get("binaryData", {})
        if _wanted_entries(payload, observed, part).get(marker) == "true"
    }


def _required_keys(obj: Obj) -> frozenset[str]:
    return frozenset().union(*REQUIRED_KEYS.get(obj.get("type", ""), ()))


def _needed_keys(origin: Source, source: Obj) -> frozenset[str]:
    rename = origin.rename_keys
    listed = (key for part in DATA_FIELDS for key in (origin.inline or {}).get(part, ()))
    keys = origin.include_keys or {*rename, *listed, *_required_keys(source)}
    return frozenset(rename.get(key, key) for key in keys)


def _filled_keys(obj: Obj) -> frozenset[str]:
    """The keys whose value is more than white space."""
    return frozenset(
        key
        for key, value in decoded_data(obj).items()
        if value.strip()
        and not (key in (".dockerconfigjson", ".dockercfg") and _NO_REGISTRIES.fullmatch(value))
    )


def decoded_data(obj: Obj) -> dict[str, bytes]:
    """The values of a Secret, which always has a type, or of a ConfigMap."""
    return {
        key: base64.b64decode(value or "")
        if name == "binaryData" or "type" in obj
        else (value or "").encode()
        for name in DATA_FIELDS
        for key, value in (obj.get(name) or {}).items()
    }


def _chosen(origin: Source, values: dict[str, str | None]) -> dict[str, str]:
    rename, included = origin.rename_keys, set(origin.include_keys)
    return {
        rename.get(key, key): value or "" for key, value in values.items() if not included or key in included
    }


def _check_keys(origin: Source, present: list[str]) -> None:
    ref, rename = origin.name, origin.rename_keys
    if missing := sorted({*origin.include_keys, *rename}.difference(present)):
        has = ", ".join(sorted(present)[:20]) or "none"
        raise Failure(
            Reason.KEY_MISSING, f"The source {ref} lacks the key {', '.join(missing)}; its keys are {has}."
        )
    if not origin.include_keys and (taken := sorted(set(rename.values()) & (set(present) - rename.keys()))):
        raise Failure(
            Reason.KEY_COLLISION,
            f"rename_keys would overwrite the key {taken[0]} of the source {ref}; use include_keys.",
        )


def _secret_type(source: Obj, data: dict[str, str]) -> str:
    type_: str = source.get("type") or "Opaque"
    return "Opaque" if type_ == TOKEN_TYPE or lacking_key(type_, data) else type_


def _left_out(rule: Rule, origin: Source, source: Obj) -> LeftOut:
    globs = any(patterns and patterns.globs for patterns in (rule.copy_labels, rule.copy_annotations))
    values = decoded_data(source) if origin.include_keys and globs else {}
    return LeftOut([value for key, value in values.items() if key not in origin.include_keys])
