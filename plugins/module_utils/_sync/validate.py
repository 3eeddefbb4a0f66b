"""Whether TLS data and pull secrets are usable. They are recognised by their keys. Pure."""

from __future__ import annotations

import base64
from collections.abc import Collection, Mapping
from functools import lru_cache

from .._kube.resources import Obj, json_object
from .certificates import Unusable, check_chain, check_key, is_laid_out, read_certificates
from .sources import PULL_KEY, lacking_key

_OLD_PULL_KEY = ".dockercfg"
_LOGIN_FIELDS = ("auth", "password", "identitytoken", "registrytoken")
# The keys that are checked together.
_GROUPS = (("tls.crt", "tls.key"), ("ca.crt",), (PULL_KEY,), (_OLD_PULL_KEY,))


def regression(
    old: Mapping[str, bytes], new: Mapping[str, bytes], renamed: Mapping[str, str], now: float
) -> str:
    """Why `new` is unusable where `old` is usable; empty otherwise. `renamed` is the rule's rename_keys."""
    for group in _GROUPS:
        for names in _spellings(group, renamed):
            changed = any(new.get(name, b"").strip() and new[name] != old.get(name) for name in names)
            if not (changed and names[0] in old):
                continue
            fault = _fault(group[0], _only(new, names), now)
            if not fault and group[0].endswith(".crt"):
                fault = _lost_layout(_only(old, names), _only(new, names))
            # The old value is judged by the keys that it has, so a key that is added must match too.
            if fault and not _fault(group[0], _only(old, names), now):
                return fault
    return ""


def unusable(values: Mapping[str, bytes], renamed: Mapping[str, str], now: float) -> str:
    """The first fault of these values, whatever they replace; empty if there is none."""
    for group in _GROUPS:
        for names in _spellings(group, renamed):
            entries = _only(values, names)
            # Some issuers write an empty ca.crt where they know no CA.
            if not entries or (group[0] == "ca.crt" and not entries[0][1].strip()):
                continue
            fault = _fault(group[0], entries, now)
            if not fault and group[0].endswith(".crt"):
                fault = _lost_layout((), entries)
            if fault:
                return fault
    return ""


def lost_key(old: Mapping[str, bytes], new: Mapping[str, bytes], old_type: str, now: float) -> str:
    """The fault of a usable certificate or pull secret that loses a key; empty otherwise."""
    for group in (_GROUPS[0], (PULL_KEY,)):
        lost = [key for key in group if not new.get(key, b"").strip()]
        # An Opaque Secret may give up its certificate and key together, and serve another purpose.
        needed = lacking_key(old_type, {*new} - {*lost}) or not new.keys().isdisjoint(group)
        if lost and needed and old.keys() >= {*group} and not _fault(group[0], _only(old, group), now):
            return f"{lost[0]} is missing or empty"
    return ""


def checked_keys(renamed: Mapping[str, str]) -> set[str]:
    return {name for group in _GROUPS for names in _spellings(group, renamed) for name in names}


def read_pull_secret(value: bytes) -> Obj:
    """The parsed .dockerconfigjson, which always has `auths`."""
    config = _json_object(value)
    if "auths" not in config and config:
        raise Unusable("has no auths")
    return {**config, "auths": _registries(config.get("auths") or {})}


def _spellings(group: tuple[str, ...], renamed: Mapping[str, str]) -> Collection[tuple[str, ...]]:
    return {group: None, tuple(renamed.get(key, key) for key in group): None}


def _only(data: Mapping[str, bytes], names: tuple[str, ...]) -> tuple[tuple[str, bytes], ...]:
    return tuple((name, data[name]) for name in names if name in data) if names[0] in data else ()


@lru_cache(maxsize=32)
def _lost_layout(old: tuple[tuple[str, bytes], ...], new: tuple[tuple[str, bytes], ...]) -> str:
    """If the consumers live with such PEM already, they can go on."""
    spoilt = [name for name, value in new if not is_laid_out(value)]
    if not (spoilt and all(is_laid_out(value) for _name, value in old)):
        return ""
    causes = "a lost line break, indentation or a byte order mark"
    return f"{spoilt[0]} has a BEGIN or END marker that is not alone on its line, as after {causes}"


@lru_cache(maxsize=32)
def _fault(what: str, entries: tuple[tuple[str, bytes], ...], now: float) -> str:
    """Cached, because all the copies of a rule ask the same."""
    if not entries:
        return ""
    data, name = dict(entries), entries[0][0]
    try:
        if what == "tls.crt":
            leaf = check_chain(data[name], now)
            if entries[1:]:
                name = entries[1][0]
                check_key(data[name], leaf)
        elif what == "ca.crt":
            if all(one.not_after < now for one in read_certificates(data[name])):
                raise Unusable("holds only expired certificates")
        elif what == PULL_KEY:
            _check_logins(read_pull_secret(data[name]))
        else:
            _registries(_json_object(data[name]))
    except Unusable as fault:
        return f"{name} {fault}"
    return ""


def _check_logins(config: Obj) -> None:
    """With a credential helper, `docker login` writes the registry's name and keeps the login elsewhere."""
    entries = config["auths"].values()
    has_login = any(entry.get(key) for entry in entries for key in _LOGIN_FIELDS)
    # One that is simply empty is a matter for allow_empty.
    if not has_login and (entries or len(config) > 1):
        raise Unusable("holds no login, as when Docker keeps that in a credsStore")


def _json_object(value: bytes) -> Obj:
    if (parsed := json_object(value)) is None:
        raise Unusable("is not a JSON object")
    return parsed


def _registries(entries: object) -> Obj:
    """The kubelet ignores the whole Secret if one entry is malformed."""
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise Unusable("does not map registries to credentials")
    for entry in entries.values():
        if not all(isinstance(entry.get(key) or "", str) for key in ("username", "password", "auth")):
            raise Unusable("has a username, password or auth that is not text")
        if (auth := entry.get("auth")) and b":" not in _decoded(auth):
            raise Unusable("has an auth that is not the base64 of user:password")
    return entries


def _decoded(auth: str) -> bytes:
    """Like the kubelet, this allows line breaks and missing padding."""
    text = auth.replace("\r", "").replace("\n", "")
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        return b""
