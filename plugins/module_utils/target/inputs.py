"""The templates and values that target_config is given, checked."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..engine.names import check_data_key, check_name, check_text, quoted
from ..kube.errors import InvalidInput
from ..kube.files import Files
from ..kube.resources import Obj
from .plan import REASON_KEY, VERSION_KEY
from .render import OPTION_OF, VARIABLE_NAME
from .turns import RECORD_NAME

MAX_ENTRIES = 10_000


class Template(NamedTuple):
    """One entry of `configmaps`."""

    field: str
    name: str
    key: str
    gated: bool | None  # None if it was left out: gated where there is a gate.
    text: str  # Empty when the ConfigMap is to be deleted.
    restart_group: str | None = None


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
        if name == RECORD_NAME:
            raise InvalidInput(f"{field}.name", f"{name} is where restarts are recorded; use another name.")
        group = entry["restart_group"]
        if group is not None and not (0 < len(group) <= 253 and group.isprintable()):
            raise InvalidInput(f"{field}.restart_group", "must be one line of 1 to 253 characters; or leave it out.")
        if key in (REASON_KEY, VERSION_KEY):
            raise InvalidInput(f"{field}.key", f"{key} is a key that every ConfigMap gets already.")
        if rendering and taken.setdefault((name, key), field) != field:
            raise InvalidInput(field, f"fills the key {key} of {name}, as {taken[name, key]} does.")
        templates.append(Template(field, name, key, entry["gated"], _text_of(field, entry, files) if rendering else "", group))
    return templates


def restart_groups(templates: Sequence[Template]) -> dict[str, str]:
    """The group of each gated ConfigMap, by name and in the order of the entries."""
    named: dict[str, str] = {}
    for template in templates:
        if template.restart_group and named.setdefault(template.name, template.restart_group) != template.restart_group:
            raise InvalidInput(f"{template.field}.restart_group", f"differs from that of an earlier entry for {template.name}.")
    return {template.name: named.get(template.name, template.name) for template in templates if template.gated is not False}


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
