"""Render every template into the data of its ConfigMap, or refuse them all. Pure. Private to the collection."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import NoReturn

from ..kube.documents import load_documents
from ..kube.errors import InvalidInput
from .options import Template
from .render import Renderer, RenderError, Values, byte_size

try:
    import yaml
except ImportError:
    _ANY_TAG_LOADER = None
else:
    # The file's reader may know tags that we do not, such as !Ref.
    _ANY_TAG_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

CONFIG_MAP_BYTES = 1024 * 1024
MAX_TOTAL_BYTES = 64 * CONFIG_MAP_BYTES


def render_all(templates: Sequence[Template], values: Values, common_keys: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """The data of each ConfigMap, by name."""
    render = functools.lru_cache(maxsize=None)(Renderer(values, CONFIG_MAP_BYTES).render)
    data: dict[str, dict[str, str]] = {}
    parsed: set[tuple[str, str]] = set()
    total = 0
    for template in templates:
        subject = f"{template.field} ({template.name}, key {template.key})"
        try:
            text = render(template.text)
        except RenderError as error:
            raise InvalidInput(subject, f"{error}.") from None
        total += byte_size(text)
        if total > MAX_TOTAL_BYTES:
            raise InvalidInput("configmaps", f"render to more than the limit of {MAX_TOTAL_BYTES >> 20} MiB for one task.")
        extension = "".join(template.key.lower().rpartition(".")[1:])
        if (extension, text) not in parsed:
            _check_syntax(subject, extension, text)
            parsed.add((extension, text))
        data.setdefault(template.name, dict(common_keys))[template.key] = text
    for name, content in data.items():
        size = sum(map(byte_size, content.values()))
        if size > CONFIG_MAP_BYTES:
            raise InvalidInput("configmaps", f"{name} renders to {size} bytes, and a ConfigMap holds at most {CONFIG_MAP_BYTES}.")
    return data


def _check_syntax(subject: str, extension: str, text: str) -> None:
    try:
        if extension in (".yaml", ".yml"):
            load_documents(subject, text, loader=_ANY_TAG_LOADER)
        elif extension == ".json":
            json.loads(text, parse_int=str, parse_constant=_not_json)
    except InvalidInput as error:
        raise InvalidInput(subject, f"its rendering {error.cause}") from None
    except ValueError as error:
        raise InvalidInput(subject, f"its rendering is not valid JSON: {error}.") from None
    except RecursionError:
        raise InvalidInput(subject, "its rendering is nested too deeply to be checked.") from None


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")
