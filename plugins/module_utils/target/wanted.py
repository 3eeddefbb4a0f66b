"""Render every template into the data of its ConfigMap, or refuse them all. Pure."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from ..kube.errors import InvalidInput
from .inputs import Template
from .render import Renderer, RenderError, Values, byte_size
from .syntax import check_syntax

CONFIG_MAP_BYTES = 1024 * 1024
MAX_TOTAL_BYTES = 64 * CONFIG_MAP_BYTES


def render_all(templates: Sequence[Template], values: Values, common_keys: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """The data of each ConfigMap, by name."""
    render = functools.lru_cache(maxsize=None)(Renderer(values, CONFIG_MAP_BYTES).render)
    data: dict[str, dict[str, str]] = {}
    total = 0
    for template in templates:
        subject = f"{template.field} ({template.name}, key {template.key})"
        try:
            text = render(template.text)
        except RenderError as error:
            raise InvalidInput(subject, f"{error}.") from None
        if not text.strip():
            raise InvalidInput(subject, "renders to blank text; give its variables a value.")
        total += byte_size(text)
        if total > MAX_TOTAL_BYTES:
            raise InvalidInput("configmaps", f"render to more than the limit of {MAX_TOTAL_BYTES >> 20} MiB for one task.")
        check_syntax(subject, template.key, text, secret=bool(values.env or values.variables))
        data.setdefault(template.name, dict(common_keys))[template.key] = text
    for name, content in data.items():
        size = sum(map(byte_size, content.values()))
        if size > CONFIG_MAP_BYTES:
            raise InvalidInput("configmaps", f"{name} renders to {size} bytes, and a ConfigMap holds at most {CONFIG_MAP_BYTES}.")
    return data
