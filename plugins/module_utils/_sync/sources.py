"""The sources of a rule: objects in a cluster, or values that the task gives itself."""

from __future__ import annotations

import base64
import codecs
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._engine import names
from .._kube.errors import InvalidInput
from .._kube.files import Files
from .._kube.resources import CONFIG_MAP, SECRET, Obj, Ref, Resource
from .metadata import INLINE

PULL_KEY = ".dockerconfigjson"
TOKEN_TYPE = "kubernetes.io/service-account-token"
# A Secret of these types needs one key of each group.
REQUIRED_KEYS = {
    "kubernetes.io/tls": ({"tls.crt"}, {"tls.key"}),
    "kubernetes.io/dockerconfigjson": ({PULL_KEY},),
    "kubernetes.io/dockercfg": ({".dockercfg"},),
    "kubernetes.io/ssh-auth": ({"ssh-privatekey"},),
    "kubernetes.io/basic-auth": ({"username", "password"},),
}
_MAX_BYTES = 1024 * 1024


@dataclass(frozen=True, eq=False)
class Source:
    name: str  # How messages name it.
    resource: Resource
    ref: Ref = INLINE
    include_keys: tuple[str, ...] = ()
    rename_keys: Mapping[str, str] = field(default_factory=dict)
    inline: Obj | None = field(default=None, repr=False)  # The task's values, as an object of this kind.


def body_of(resource: Resource, values: Mapping[str, bytes]) -> Obj:
    """`data` and `binaryData`, as an object of this kind stores these values."""
    body: Obj = {}
    for key, value in values.items():
        try:
            text = value.decode() if resource == CONFIG_MAP else None
        except UnicodeDecodeError:
            text = None
        part = "binaryData" if text is None and resource == CONFIG_MAP else "data"
        body.setdefault(part, {})[key] = base64.b64encode(value).decode() if text is None else text
    return body


def lacking_key(type_: str, keys: Mapping[str, object] | set[str]) -> str:
    """A key that a Secret of this type requires and that is not among `keys`; empty if there is none."""
    lacking = (group for group in REQUIRED_KEYS.get(type_, ()) if group.isdisjoint(keys))
    return " or ".join(sorted(next(lacking, ())))


def inline_object(place: str, resource: Resource, source: Obj, files: Files) -> Obj:
    """No error quotes a value."""
    for option in ("namespace", "name", "cluster"):
        if source[option] is not None:
            raise InvalidInput(f"{place}.{option}", "cannot stand beside data or files, which replace it.")
    values: dict[str, bytes] = {}
    size = 0
    for option in ("data", "files"):
        if source[option] == {}:
            raise InvalidInput(f"{place}.{option}", "is empty. Give it a key, or leave it out.")
        for key, given in (source[option] or {}).items():
            at = f"{place}.{option}.{_key(f'{place}.{option}', key)}"
            if key in values:
                raise InvalidInput(at, "is also a key of data.")
            value = _text(at, key, given) if option == "data" else _file(at, given, files)
            # After a byte order mark, the API server finds no JSON and Go finds no PEM block.
            bare = value.removeprefix(codecs.BOM_UTF8)
            values[key] = bare if key == PULL_KEY or bare.startswith(b"-----BEGIN ") else value
            size += len(values[key])
            if size > _MAX_BYTES:
                raise InvalidInput(place, "is larger than Kubernetes' limit of 1 MiB.")
    return {"metadata": {}, **body_of(resource, values), **({"type": "Opaque"} if resource == SECRET else {})}


def chosen_keys(place: str, options: Obj) -> tuple[tuple[str, ...], dict[str, str]]:
    """The include_keys and rename_keys of a rule or of one of its sources."""
    if options["include_keys"] == []:
        raise InvalidInput(
            f"{place}.include_keys", "is empty, and an empty list never means all. List keys or leave it out."
        )
    include = sorted(
        {names.check_data_key(f"{place}.include_keys", key) for key in options["include_keys"] or []}
    )
    rename: dict[str, str] = {}
    for old, new in (options["rename_keys"] or {}).items():
        names.check_data_key(f"{place}.rename_keys", old)
        rename[old] = names.check_data_key(
            f"{place}.rename_keys.{old}", names.check_text(f"{place}.rename_keys.{old}", new)
        )
        if include and old not in include:
            raise InvalidInput(f"{place}.rename_keys", f"{old!r} is not in include_keys.")
    final: set[str] = set()
    for key in include or rename:
        if rename.get(key, key) in final:
            raise InvalidInput(f"{place}.rename_keys", f"gives two keys the name {rename.get(key, key)!r}.")
        final.add(rename.get(key, key))
    return tuple(include), rename


def _key(place: str, key: str) -> str:
    try:
        return names.check_data_key(place, key)
    except InvalidInput:
        # With a space missing after the colon, YAML reads the value as a part of the key.
        cause = "has a key that is not valid (at most 253 letters, digits, '-', '_' and '.')."
        raise InvalidInput(place, cause) from None


def _text(place: str, key: str, value: object) -> bytes:
    # Before 2.19, Ansible turns a variable that holds JSON into a mapping or a list.
    if isinstance(value, (dict, list)) and value != names.UNQUOTED:
        if key not in (PULL_KEY, ".dockercfg"):
            raise InvalidInput(place, "must be text. End its template with `| string`, or `| to_json`.")
        value = json.dumps(value)
    try:
        return names.check_text(place, value).encode()
    except UnicodeEncodeError:
        raise InvalidInput(place, "is not UTF-8 text. Give a binary value under files.") from None


def _file(place: str, path: object, files: Files) -> bytes:
    if files.is_content(checked := names.check_text(place, path)):
        raise InvalidInput(place, "must be the path of a file, not its content.")
    return files.read_binary(place, checked)
