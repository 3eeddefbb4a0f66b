"""Validates arguments against an argument spec, so that an error can say `rules[3].source.name` and never quotes a credential.

Ansible converts the values. Its own walk over a spec names no list index, quotes what it rejects, and turns 1.10 into "1.1".
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..engine.entry import NARROWS
from ..engine.names import check_text, quoted, suggestion
from ..kube.errors import InvalidInput
from ..kube.resources import Obj

MAX_LIST_ITEMS = 100_000
_CONVERTED = {"bool": "true or false", "int": "a whole number", "float": "a number", "dict": "a mapping", "list": "a list"}
_CONSTRAINTS = ("mutually_exclusive", "required_one_of", "required_together", "required_if", "required_by")


def validate(spec: Mapping[str, Any], arguments: Any, path: str = "", **constraints: Any) -> Obj:
    """Every option of `spec` under its main name, None where it was not given. No error quotes a free-form value."""
    if not isinstance(arguments, dict):
        raise InvalidInput(path, "must be a mapping.")
    prefix = f"{path}." if path else ""
    given = _by_main_name(spec, arguments, prefix)
    options: Obj = {}
    for name, option in spec.items():
        value = given.get(name, option.get("default"))
        if value is None and option.get("required"):
            raise InvalidInput(prefix + name, "is required.")
        if value is None and name in arguments and option.get("context") == NARROWS["context"]:
            raise InvalidInput(prefix + name, "has no value, and an empty option never means all. Give it one, or leave it out.")
        if value is None and option.get("apply_defaults"):
            value = {}
        options[name] = None if value is None else _converted(prefix + name, option, value)
    if any(constraints.values()):
        present = {name: value for name, value in options.items() if value is not None}
        result = ArgumentSpecValidator({name: {"type": "raw"} for name in spec}, **constraints).validate(present)
        if result.error_messages:
            raise InvalidInput(path or "options", f"{result.error_messages[0]}.")
    return options


def _by_main_name(spec: Mapping[str, Any], arguments: Obj, prefix: str) -> Obj:
    given: Obj = {}
    for spelling, value in arguments.items():
        name = spelling if spelling in spec else next((key for key in spec if spelling in spec[key].get("aliases", ())), None)
        if name is None:
            advice = suggestion(spelling, spec) or f" The options are {', '.join(spec)}."
            raise InvalidInput(prefix + spelling[:80], f"is not an option.{advice}")
        if value is not None and given.setdefault(name, value) != value:
            raise InvalidInput(prefix + name, "is given twice, with different values, under its aliases.")
    return given


def _converted(field: str, option: Mapping[str, Any], value: Any) -> Any:
    kind = option.get("type", "str")
    if kind == "list":
        return _converted_list(field, option, value)
    if "options" in option:
        return validate(option["options"], value, field, **{key: option[key] for key in _CONSTRAINTS if key in option})
    if "choices" in option:
        return _choice(field, option["choices"], value)
    if kind in ("str", "path"):
        check_text(field, value)
    if kind == "raw" or (type(value).__name__ == kind and not option.get("no_log")):
        return value
    # This also registers a no_log value for masking, on the versions of ansible-core that do so.
    result = ArgumentSpecValidator({"value": {"type": kind, "no_log": option.get("no_log", False)}}).validate({"value": value})
    # Before 2.19 Ansible turns a templated mapping that holds a date into text. 2.15 then passes that text as a mapping.
    if kind == "dict" and isinstance(value, str) and not isinstance(result.validated_parameters["value"], dict):
        raise InvalidInput(field, "must be a mapping. If it is one, put any date or time in it in quotes.")
    if result.error_messages or (isinstance(value, bool) and kind != "bool"):
        raise InvalidInput(field, f"must be {_CONVERTED.get(kind, kind)}.")
    return result.validated_parameters["value"]


def _converted_list(field: str, option: Mapping[str, Any], value: Any) -> list[Any]:
    elements = option.get("elements", "raw")
    if isinstance(value, str) and elements != "dict":
        value = [item.strip() for item in value.split(",")] if value.strip() else []
    if isinstance(value, str) and value.startswith("["):  # Before 2.19, what a templated list that holds a date becomes.
        raise InvalidInput(field, "must be a list. If it is one, put any date or time in it in quotes.")
    if not isinstance(value, list):
        raise InvalidInput(field, "must be a list.")
    if len(value) > (limit := option.get("context", {}).get("most", MAX_LIST_ITEMS)):
        raise InvalidInput(field, f"has {len(value):,} entries; the limit is {limit:,}. Split the task.")
    element = {**option, "type": elements}
    return [_converted(f"{field}[{index}]", element, item) for index, item in enumerate(value)]


def _choice(field: str, choices: Sequence[Any], value: Any) -> Any:
    for choice in choices:
        if str(choice).lower() == str(value).strip().lower():
            return choice
    raise InvalidInput(field, f"{quoted(value)} is not one of {', '.join(map(str, choices))}.")
