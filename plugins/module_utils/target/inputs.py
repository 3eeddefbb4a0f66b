"""The templates and values that target_config is given, checked."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..engine.names import check_data_key, check_name, check_text, quoted
from ..kube.errors import InvalidInput
from ..kube.files import Files
from ..kube.resources import Obj
from .render import OPTION_OF, VARIABLE_NAME

MAX_ENTRIES = 10_000
REASON_KEY, VERSION_KEY = "forceRedeploymentReason", "version"


class Template(NamedTuple):
    """One entry of `configmaps`."""

    field: str
    name: str
    key: str
    gated: bool
    text: str  # Empty when the ConfigMap is to be deleted.


def templates_of(options: Obj, files: Files) -> list[Template]:
    entries = options["configmaps"]
    if len(entries) > MAX_ENTRIES:
        raise InvalidInput("configmaps", f"has {len(entries):,} entries; the limit is {MAX_ENTRIES:,}.")
    rendering = options["state"] == "present"
    templates = []
    taken: dict[tuple[str, str], str] = {}
    for index, entry in enumerate(entries):
        field = f"configmaps[{index}]"
        name, key = check_name(f"{field}.name", entry["name"]), check_data_key(f"{field}.key", entry["key"])
        if key in (REASON_KEY, VERSION_KEY):
            raise InvalidInput(f"{field}.key", f"{key} is a key that every ConfigMap gets already.")
        if rendering and taken.setdefault((name, key), field) != field:
            raise InvalidInput(field, f"fills the key {key} of {name}, as {taken[name, key]} does.")
        templates.append(Template(field, name, key, entry["gated"], _text_of(field, entry, files) if rendering else ""))
    return templates


def check_env(env: Obj | None) -> dict[str, str]:
    texts = _texts("env", env or {})
    if "" in texts:
        raise InvalidInput("env", "has a variable with an empty name.")
    return texts


def check_variables(variables: Obj | None) -> dict[str, str]:
    texts = _texts("variables", variables or {})
    for name in texts:
        if name in OPTION_OF:
            raise InvalidInput(f"variables.{name}", f"is a built-in placeholder; set it with the option {OPTION_OF[name]}.")
        if not re.fullmatch(VARIABLE_NAME, name):
            raise InvalidInput("variables", f"{quoted(name)} is not a name of letters, digits, '_', '-' and '.'.")
    return texts


def check_unicode(field: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InvalidInput(field, f"is not valid Unicode text at character {error.start + 1}.") from None
    return text


def _texts(field: str, mapping: Obj) -> dict[str, str]:
    for name, value in mapping.items():
        if check_unicode(field, name) in ("true", "false", "null"):
            raise InvalidInput(field, f"has the name {name}, as YAML reads a bare ON or NO; put the name in quotes.")
        check_unicode(f"{field}.{name[:80]}", check_text(f"{field}.{name[:80]}", value))
    return mapping


def _text_of(field: str, entry: Obj, files: Files) -> str:
    if bool(entry["src"]) == (entry["template"] is not None):
        raise InvalidInput(field, "needs src or template, and not both.")
    field += ".src" if entry["src"] else ".template"
    if isinstance(entry["template"], (dict, list)):
        # Before 2.19 Ansible turns templated JSON into data, and its spelling is lost.
        raise InvalidInput(field, "must be text, but arrived as data. Use src, or end the Jinja expression with '| string'.")
    text = files.read(field, entry["src"]) if entry["src"] else check_unicode(field, check_text(field, entry["template"]))
    # An empty file is valid YAML, and as a static pod it stops the member.
    if not text.strip():
        raise InvalidInput(field, "is empty.")
    return text
