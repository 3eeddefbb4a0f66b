"""Whether TLS data and pull secrets are usable. They are recognised by their keys. Pure."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from functools import lru_cache

from .._kube.resources import Obj, json_object
from .certificates import Unusable, check_chain, check_key, is_laid_out, read_certificates
from .sources import PULL_KEY, lacking_key

_LOGIN_FIELDS = ("auth", "password", "identitytoken", "registrytoken")
# The keys that are checked together.
_GROUPS = (("tls.crt", "tls.key"), ("ca.crt",), (PULL_KEY,), (".dockercfg",))
# The names and values of one group, in a form that a cache can take as its key.
_Entries = tuple[tuple[str, bytes], ...]


def regression(
    old: Mapping[str, bytes], new: Mapping[str, bytes], renamed: Mapping[str, str], now: float
) -> str:
    """Why `new` is unusable where `old` is usable; empty otherwise. `renamed` is the rule's rename_keys."""
    for what, names in _checks(renamed):
        changed = any(new.get(name, b"").strip() and new[name] != old.get(name) for name in names)
        if changed and names[0] in old:
            before, after = _only(old, names), _only(new, names)
            fault = _fault(what, after, now) or _lost_layout(what, before, after)
            # The old value is judged by the keys that it has, so a key that is added must match too.
            if fault and not _fault(what, before, now):
                return fault
    return ""


def unusable(values: Mapping[str, bytes], renamed: Mapping[str, str], now: float) -> str:
    """The first fault of these values, whatever they replace; empty if there is none."""
    for what, names in _checks(renamed):
        entries = _only(values, names)
        # Some issuers write an empty ca.crt where they know no CA.
        no_ca = what == "ca.crt" and not values.get(names[0], b"").strip()
        if not no_ca and (fault := _fault(what, entries, now) or _lost_layout(what, (), entries)):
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
    return {name for group in _GROUPS for key in group for name in (key, renamed.get(key, key))}


def read_pull_secret(value: bytes) -> Obj:
    """The parsed .dockerconfigjson, which always has `auths`."""
    config = _json_object(value)
    if "auths" not in config and config:
        raise Unusable("has no auths")
    return {**config, "auths": _registries(config.get("auths") or {})}


def _checks(renamed: Mapping[str, str]) -> list[tuple[str, tuple[str, ...]]]:
    """Each group's first key, with the group's names: as they are, and as rename_keys changes them."""
    return [
        (group[0], names)
        for group in _GROUPS
        for names in dict.fromkeys([group, tuple(renamed.get(key, key) for key in group)])
    ]


def _only(data: Mapping[str, bytes], names: tuple[str, ...]) -> _Entries:
    """Empty without the first name, because a private key cannot be checked without its certificate."""
    return tuple((name, data[name]) for name in names if name in data) if names[0] in data else ()


@lru_cache(maxsize=32)
def _lost_layout(what: str, old: _Entries, new: _Entries) -> str:
    """Badly laid out PEM passes if the old value had the same flaw, as its consumers evidently accept it."""
    spoilt = [name for name, value in new if what.endswith(".crt") and not is_laid_out(value)]
    if not (spoilt and all(is_laid_out(value) for _name, value in old)):
        return ""
    causes = "a lost line break, indentation or a byte order mark"
    return f"{spoilt[0]} has a BEGIN or END marker that is not alone on its line, as after {causes}"


@lru_cache(maxsize=32)
def _fault(what: str, entries: _Entries, now: float) -> str:
    """Cached, because all the copies of a rule ask the same."""
    if not entries:
        return ""
    (name, value), *private_key = entries
    try:
        if what == "tls.crt":
            leaf = check_chain(value, now)
            if private_key:
                name, value = private_key[0]
                check_key(value, leaf)
        elif what == "ca.crt":
            if all(one.not_after < now for one in read_certificates(value)):
                raise Unusable("holds only expired certificates")
        elif what == PULL_KEY:
            _check_logins(read_pull_secret(value))
        else:
            _registries(_json_object(value))
    except Unusable as fault:
        return f"{name} {fault}"
    return ""


def _check_logins(config: Obj) -> None:
    """With a credential helper, `docker login` writes the registry's name and keeps the login elsewhere."""
    entries = config["auths"].values()
    has_login = any(entry.get(key) for entry in entries for key in _LOGIN_FIELDS)
    # A pull secret with nothing in it passes here, because allow_empty decides about those.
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
