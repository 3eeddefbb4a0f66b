"""The options of catalog_registry and catalog_registry_info."""

from __future__ import annotations

from typing import Any

from ..engine.entry import NARROWS
from ..engine.ownership import ON_CONFLICT_OPTION
from .modes import AUTO, MODES

IMAGE_OPTIONS = ("configmap_server_image", "opm_image", "util_image")
CONTROLLER_FILES = {"src": "files"}
EXCLUSIVE = [
    ("src", "definition"),
    *((given, filter_) for given in ("src", "definition") for filter_ in ("name", "label_selector")),
]

_SHARED: dict[str, Any] = {
    "src": {"type": "path", **NARROWS},
    "definition": {"type": "raw", **NARROWS},
    "namespace": {"type": "str"},
    "name": {"type": "str", **NARROWS},
    "label_selector": {"type": "str", **NARROWS},
    "mode": {"type": "str", "choices": [AUTO, *MODES], "default": AUTO},
    **{option: {"type": "str"} for option in IMAGE_OPTIONS},
    "startup_timeout": {"type": "int"},
}
REGISTRY_OPTIONS = {
    **_SHARED,
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "on_conflict": ON_CONFLICT_OPTION,
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 300},
}
INFO_OPTIONS = {
    **_SHARED,
    "query": {"type": "bool", "default": False},
}
