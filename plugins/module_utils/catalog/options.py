"""The options of catalog_registry and catalog_registry_info."""

from __future__ import annotations

from typing import Any

from ..engine.entry import NARROWS
from ..engine.ownership import ON_CONFLICT_OPTION
from .modes import AUTO, MODES
from .pod import Settings

IMAGE_OPTIONS = ("configmap_server_image", "opm_image", "util_image")
CONTROLLER_FILES = {"src": "files"}
EXCLUSIVE = [
    ("src", "definition"),
    *((given, filter_) for given in ("src", "definition") for filter_ in ("name", "label_selector")),
]

_SELECTION: dict[str, Any] = {
    "src": {"type": "path", **NARROWS},
    "definition": {"type": "raw", **NARROWS},
    "namespace": {"type": "str"},
    "name": {"type": "str", **NARROWS},
    "label_selector": {"type": "str", **NARROWS},
    "mode": {"type": "str", "choices": [AUTO, *MODES], "default": AUTO},
}
REGISTRY_OPTIONS = {
    **_SELECTION,
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "on_conflict": ON_CONFLICT_OPTION,
    **{option: {"type": "str", "default": getattr(Settings, option)} for option in IMAGE_OPTIONS},
    "startup_timeout": {"type": "int", "default": Settings.startup_timeout},
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 300},
}
INFO_OPTIONS = {
    **_SELECTION,
    **{option: {"type": "str"} for option in IMAGE_OPTIONS},
    "startup_timeout": {"type": "int"},
    "query": {"type": "bool", "default": False},
}
