"""Checks nested input against a schema, so that an error can name its place, such as `rules[3].source.name`.

`Walker` follows the rules for Kubernetes manifests. A subclass changes how a value is converted and how a
key is matched to a field, as `OptionWalker` does for a module's options.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._kube.errors import InvalidInput
from .._kube.resources import Obj
from .names import UNQUOTED, check_text, quoted, suggestion

MAX_LIST_ITEMS = 100_000
TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a mapping",
}
_OPTION_TYPES = {"path": str, **{kind.__name__: kind for kind in TYPE_NAMES}}
# Before 2.19, Ansible turns a templated list or mapping that holds a date into text.
_QUOTE_DATES = " If it is one, put any date or time in it in quotes."
_SELECTOR_IS_TEXT = (
    "must be text, as for kubectl --selector. Write `matchLabels: {tier: web, env: prod}` as "
    "'tier=web,env=prod', and matchExpressions as 'env in (a,b),!legacy'."
)
_CONSTRAINTS = ("mutually_exclusive", "required_one_of", "required_together", "required_if", "required_by")


@dataclass(eq=False)
class Schema:
    type: Any = object  # A key of TYPE_NAMES, or `object` for any value.
    fields: dict[str, Schema] = field(default_factory=dict)
    items: Schema | None = None  # For the entries of a list, or the values of a mapping with free keys.
    choices: Sequence[Any] = ()
    required: bool = False
    extra: Mapping[str, Any] = field(default_factory=dict)  # What only a subclass of Walker reads.


def schema_of(shape: Any) -> Schema:
    """Builds a schema from shorthand.

    A shape is a type, a tuple of allowed texts, `[shape]`, `{str: shape}` for a mapping with free keys, a
    dict of field names and shapes, or a `Schema`. A field whose name ends in `!` is required.
    """
    if isinstance(shape, tuple):
        return Schema(str, choices=shape)
    if isinstance(shape, list):
        return Schema(list, items=schema_of(shape[0]))
    if not isinstance(shape, dict):
        return shape if isinstance(shape, Schema) else Schema(shape)
    if str in shape:
        return Schema(dict, items=schema_of(shape[str]))
    fields = {
        name.rstrip("!"): replace(schema_of(inner), required=name.endswith("!"))
        for name, inner in shape.items()
    }
    return Schema(dict, fields)


class Walker:
    """Returns a copy of the input without null fields, or raises `InvalidInput` at the first mistake.

    Unless `strict`, unknown fields are kept, because a stored object may come from a newer CRD.
    """

    a_field, the_fields = "a field", "The fields here"

    def __init__(self, root: Schema, root_path: str = "", *, strict: bool = True) -> None:
        self._root, self._root_path, self._strict = root, root_path, strict

    def check(self, value: Any) -> Any:
        return self._walk(value, self._root, self._root_path)

    def _walk(self, value: Any, schema: Schema, path: str) -> Any:
        value = self.convert(value, schema, path)
        if schema.fields and isinstance(value, dict):
            return self.walk_fields(value, schema, path)
        if schema.items is None:
            return value
        if isinstance(value, list):
            return [self._walk(item, schema.items, f"{path}[{index}]") for index, item in enumerate(value)]
        # Kubernetes reads a label or a data key that has no value as empty text.
        empty = "" if schema.items.type is str else None
        return {
            str(key): self._walk(empty if item is None else item, schema.items, _join(path, str(key)[:317]))
            for key, item in value.items()
        }

    def walk_fields(self, value: Obj, schema: Schema, path: str) -> Obj:
        given = self.match_fields(value, schema, path)
        for name, inner in schema.fields.items():
            if inner.required and given.get(name) is None:
                raise InvalidInput(_join(path, name), "is required.")
        return {
            name: self._walk(item, schema.fields[name], _join(path, name)) if name in schema.fields else item
            for name, item in given.items()
            if item is not None
        }

    def match_fields(self, value: Obj, schema: Schema, path: str) -> Obj:
        """The mapping's values by field name."""
        for key in value:
            if self._strict and key not in schema.fields:
                raise self._unknown_field(str(key), schema, path)
        return value

    def convert(self, value: Any, schema: Schema, path: str) -> Any:
        """The value as the schema's type. A template may have put a number or a boolean in quotes."""
        if schema.type is str:
            check_text(path, value)
            if schema.choices and value not in schema.choices:
                raise _not_a_choice(value, schema, path)
        elif schema.type is int and isinstance(value, str) and re.fullmatch(r"[+-]?[0-9]{1,18}", value):
            return int(value)
        elif schema.type is bool and isinstance(value, str) and value.lower() in ("true", "false"):
            return value.lower() == "true"
        elif schema.type not in (object, type(value)):
            raise _wrong_type(schema, path)
        return value

    def _unknown_field(self, name: str, schema: Schema, path: str) -> InvalidInput:
        here = re.sub(r"\[\d+\]", "[]", path.removeprefix(self._root_path).lstrip("."))
        places = dict(_places_of(name, self._root, ""))
        nearest = suggestion(name, schema.fields)
        # A similar name right here is the likelier intent, unless the exact name exists further in.
        if places and (not nearest or any(_places_of(name, schema, ""))):
            closest = _closest(list(places), here)
            examples = " or ".join(_example(place, places[place]) for place in closest)
            advice = f" It belongs at {' or '.join(closest)}, as in {examples}."
        else:
            advice = nearest or f" {self.the_fields} are {', '.join(schema.fields)}."
        return InvalidInput(_join(path, name[:80]), f"is not {self.a_field}.{advice}")


class OptionWalker(Walker):
    """Checks a module's arguments against its argument spec. No error quotes a free-form value.

    The result has every option under its main name, with None for one that was not given.

    `validator` is Ansible's ArgumentSpecValidator, which converts single values. Its own walk over a spec
    names no list index, quotes a credential that it rejects, and turns 1.10 into "1.1".
    """

    a_field, the_fields = "an option", "The options"

    def __init__(self, validator: Any, spec: Mapping[str, Any], path: str, **constraints: Any) -> None:
        super().__init__(_option_schema({"type": "dict", "options": spec, **constraints}), path)
        self._validator = validator

    def walk_fields(self, value: Obj, schema: Schema, path: str) -> Obj:
        given = super().walk_fields(value, schema, path)
        if constraints := {key: schema.extra[key] for key in _CONSTRAINTS if schema.extra.get(key)}:
            untyped = {name: {"type": "raw"} for name in schema.fields}
            if errors := self._validator(untyped, **constraints).validate(given).error_messages:
                raise InvalidInput(path or "options", f"{errors[0]}.")
        return {**dict.fromkeys(schema.fields), **given}

    def match_fields(self, value: Obj, schema: Schema, path: str) -> Obj:
        spec = schema.extra["options"]
        given: Obj = {}
        for key, item in value.items():
            name = key if key in spec else next((n for n in spec if key in spec[n].get("aliases", ())), None)
            if name is None:
                raise self._unknown_field(str(key), schema, path)
            if item is None and spec[name].get("context", {}).get("narrows"):
                cause = "has no value, as with an empty variable. Give it one, or leave it out."
                raise InvalidInput(_join(path, name), cause)
            if item is not None and given.setdefault(name, item) != item:
                cause = "is given twice, with different values, under its aliases."
                raise InvalidInput(_join(path, name), cause)
        return {
            name: given.get(name, option.get("default", {} if option.get("apply_defaults") else None))
            for name, option in spec.items()
        }

    def convert(self, value: Any, schema: Schema, path: str) -> Any:
        if schema.type is list:
            return _as_list(value, schema, path)
        if schema.choices:
            for choice in schema.choices:
                if str(choice).lower() == str(value).strip().lower():
                    return choice
            raise _not_a_choice(value, schema, path)
        # Ansible would read the text `c2VjcmV0IQ==` as key=value, and keys are shown.
        if (schema.fields or schema.extra.get("context", {}).get("secret")) and not isinstance(value, dict):
            raise _wrong_type(schema, path)
        if schema.type is str:
            if path.endswith("selector") and isinstance(value, (dict, list)) and value != UNQUOTED:
                raise InvalidInput(path, _SELECTOR_IS_TEXT)
            check_text(path, value)
        kind, no_log = schema.extra.get("type", "str"), schema.extra.get("no_log", False)
        if kind == "raw" or schema.fields or (type(value).__name__ == kind and not no_log):
            return value
        # This also registers a no_log value for masking, on the versions of ansible-core that do so.
        result = self._validator({"value": {"type": kind, "no_log": no_log}}).validate({"value": value})
        converted = result.validated_parameters["value"]
        if kind == "dict" and isinstance(value, str) and not isinstance(converted, dict):
            raise _wrong_type(schema, path, _QUOTE_DATES)
        if result.error_messages or (isinstance(value, bool) and kind != "bool"):
            raise _wrong_type(schema, path)
        return converted


def _option_schema(option: Mapping[str, Any]) -> Schema:
    kind, required = _OPTION_TYPES.get(option.get("type", "str"), object), option.get("required", False)
    if kind is list:
        items = _option_schema({**option, "type": option.get("elements", "raw"), "elements": "raw"})
        return Schema(list, items=items, required=required, extra=option)
    fields = {name: _option_schema(inner) for name, inner in option.get("options", {}).items()}
    return Schema(kind, fields, None, option.get("choices", ()), required, option)


def _as_list(value: Any, schema: Schema, path: str) -> list[Any]:
    if isinstance(value, str) and schema.extra.get("elements") != "dict":
        value = [item.strip() for item in value.split(",")] if value.strip() else []
    if not isinstance(value, list):
        raise _wrong_type(schema, path, _QUOTE_DATES if isinstance(value, str) and value[:1] == "[" else "")
    if len(value) > (limit := schema.extra.get("context", {}).get("most", MAX_LIST_ITEMS)):
        raise InvalidInput(path, f"has {len(value):,} entries; the limit is {limit:,}. Split the task.")
    return value


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _wrong_type(schema: Schema, path: str, advice: str = "") -> InvalidInput:
    return InvalidInput(path, f"must be {TYPE_NAMES.get(schema.type) or schema.extra['type']}.{advice}")


def _not_a_choice(value: Any, schema: Schema, path: str) -> InvalidInput:
    choices = ", ".join(filter(None, map(str, schema.choices)))
    return InvalidInput(path, f"{quoted(value)} is not one of {choices}.")


def _places_of(name: str, schema: Schema, path: str) -> Iterator[tuple[str, Schema]]:
    """Each field of that name under `schema`, with a path such as `rules[].destination.namespaces`."""
    if schema.items:
        yield from _places_of(name, schema.items, f"{path}[]")
    for key, inner in schema.fields.items():
        if key == name:
            yield _join(path, key), inner
        yield from _places_of(name, inner, _join(path, key))


def _closest(places: list[str], here: str) -> list[str]:
    """The one or two places that share most of their path with `here` and, of those, are least nested."""
    distance = {
        place: (-sum(map(str.__eq__, place.split("."), here.split("."))), place.count("."), place.count("[]"))
        for place in places
    }
    return [place for place in places if distance[place] == min(distance.values())][:2]


def _example(place: str, schema: Schema) -> str:
    """The place as YAML, such as `rules: [{destination: {namespaces: [...]}}]`."""
    *parents, name = place.split(".")
    text = f"{name}: " + {list: "[...]", dict: "{...}"}.get(schema.type, "...")
    for parent in reversed(parents):
        text = f"{parent[:-2]}: [{{{text}}}]" if parent.endswith("[]") else f"{parent}: {{{text}}}"
    return f"`{text}`"
