"""What a rule takes from its source, and the copy that results at a destination."""

from __future__ import annotations

import base64
import re
from dataclasses import dataclass, field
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
from .spec import Rule

_TOKEN_TYPE = "kubernetes.io/service-account-token"
# A Secret of these types needs one key of each group.
_REQUIRED_KEYS = {
    "kubernetes.io/tls": ({"tls.crt"}, {"tls.key"}),
    "kubernetes.io/dockerconfigjson": ({".dockerconfigjson"},),
    "kubernetes.io/dockercfg": ({".dockercfg"},),
    "kubernetes.io/ssh-auth": ({"ssh-privatekey"},),
    "kubernetes.io/basic-auth": ({"username", "password"},),
}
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
    source: Ref
    body: Obj = field(repr=False)  # data, binaryData and type, as the destination's kind stores them.
    labels: dict[str, str] = field(repr=False)
    annotations: dict[str, str] = field(repr=False)
    from_secret: bool
    # The keys that the rule lists or the source's type requires, under their names in the copy.
    needed_keys: frozenset[str] = frozenset()
    injected_keys: frozenset[str] = frozenset()  # Those that OpenShift has injected into the source.

    @cached_property
    def filled_keys(self) -> frozenset[str]:
        return _filled_keys(self.body)

    def admission(self, source: Obj) -> Admission:
        # Only readers of the source know its uid, so nobody else can test a guess against a digest.
        meta = {"labels": self.labels, "annotations": self.annotations}
        return Admission(self.body, meta, source["metadata"].get("uid", ""))


def build_payload(rule: Rule, ref: Ref, source: Found) -> Payload:
    """Raises `Failure` where the source cannot serve the rule."""
    if isinstance(source, Failure):
        raise Failure(source.reason, f"The source {ref} could not be read. {source.message}")
    if source is None:
        raise Failure(Reason.SOURCE_MISSING, f"The source {ref} does not exist.")
    if source.get("type") == _TOKEN_TYPE and not (source.get("data") or {}).get("token"):
        raise Failure(
            Reason.TOKEN_NOT_ISSUED, f"The source {ref} does not have a token yet; run again once it has."
        )
    body = {name: _chosen(rule, source.get(name) or {}) for name in DATA_FIELDS}
    _check_keys(rule, ref, [key for name in DATA_FIELDS for key in source.get(name) or {}])
    if ref.resource == CONFIG_MAP and rule.resource == SECRET:
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in body["data"].items()}
        body = {"data": {**encoded, **body["binaryData"]}}
    elif ref.resource == SECRET and rule.resource == CONFIG_MAP:
        body = _as_config_map(body["data"])
    typed = {"type": _secret_type(source, body["data"])} if rule.resource == SECRET else {}
    left_out = _left_out(rule, source)
    return Payload(
        source=ref,
        body={**{name: values for name, values in body.items() if values}, **typed},
        labels={**copied(labels_of(source), rule.copy_labels, left_out), **(rule.labels or {})},
        annotations={
            **copied(annotations_of(source), rule.copy_annotations, left_out),
            **(rule.annotations or {}),
        },
        from_secret=ref.resource == SECRET or metadata.is_from_secret(source),
        needed_keys=_needed_keys(rule, source),
        injected_keys=frozenset(
            key
            for part, marker, key in _INJECTED_KEYS
            if (source["metadata"].get(part) or {}).get(marker) == "true"
            and key not in (rule.rename_keys or {}).values()
        ),
    )


def would_empty(rule: Rule, payload: Payload, found: Obj | None) -> Failure | None:
    """The failure for a write that would replace data of `found` by nothing; None for any other write."""
    if found is None or rule.allow_empty:
        return None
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
    advice = "Fill the source, or set allow_empty on the rule."
    return Failure(
        Reason.SOURCE_EMPTY, f"The source {payload.source} has {what}, so the copy keeps its data. {advice}"
    )


def injection_conflict(ref: Ref, rule: Rule, payload: Payload, found: Obj | None) -> Failure | None:
    """The failure for a copy whose data OpenShift's CA injection would overwrite after every run."""
    if ref.resource != CONFIG_MAP:
        return None
    for part, marker, key in _INJECTED_KEYS:
        if _wanted_entries(payload, found, part).get(marker) != "true":
            continue
        # The service CA's controller replaces all data. The trusted bundle's sets its one key.
        contested = {name for name in payload.body.get("data", {}) if key in (name, _SERVICE_CA)}
        if key in payload.injected_keys and ref.cluster == payload.source.cluster:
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
    keys = {"include": rule.include_keys, "rename": rule.rename_keys}
    ours = metadata.origin_annotations(ref, payload.source, keys, observed)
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
    return frozenset().union(*_REQUIRED_KEYS.get(obj.get("type", ""), ()))


def _needed_keys(rule: Rule, source: Obj) -> frozenset[str]:
    rename = rule.rename_keys or {}
    return frozenset(rename.get(key, key) for key in rule.include_keys or {*rename, *_required_keys(source)})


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


def _chosen(rule: Rule, values: dict[str, str | None]) -> dict[str, str]:
    rename, included = rule.rename_keys or {}, set(rule.include_keys)
    return {
        rename.get(key, key): value or "" for key, value in values.items() if not included or key in included
    }


def _check_keys(rule: Rule, ref: Ref, present: list[str]) -> None:
    rename = rule.rename_keys or {}
    if missing := sorted({*rule.include_keys, *rename}.difference(present)):
        has = ", ".join(sorted(present)[:20]) or "none"
        raise Failure(
            Reason.KEY_MISSING, f"The source {ref} lacks the key {', '.join(missing)}; its keys are {has}."
        )
    if not rule.include_keys and (taken := sorted(set(rename.values()) & (set(present) - rename.keys()))):
        raise Failure(
            Reason.KEY_COLLISION,
            f"rename_keys would overwrite the key {taken[0]} of the source {ref}; use include_keys.",
        )


def _as_config_map(encoded: dict[str, str]) -> dict[str, dict[str, str]]:
    body: dict[str, dict[str, str]] = {"data": {}, "binaryData": {}}
    for key, value in encoded.items():
        try:
            body["data"][key] = base64.b64decode(value).decode()
        except UnicodeDecodeError:
            body["binaryData"][key] = value
    return body


def _secret_type(source: Obj, data: dict[str, str]) -> str:
    type_: str = source.get("type") or "Opaque"
    if type_ == _TOKEN_TYPE or any(group.isdisjoint(data) for group in _REQUIRED_KEYS.get(type_, ())):
        return "Opaque"
    return type_


def _left_out(rule: Rule, source: Obj) -> LeftOut:
    globs = any(patterns and patterns.globs for patterns in (rule.copy_labels, rule.copy_annotations))
    values = decoded_data(source) if rule.include_keys and globs else {}
    return LeftOut([value for key, value in values.items() if key not in rule.include_keys])
