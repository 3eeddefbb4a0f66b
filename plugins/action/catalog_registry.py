from __future__ import annotations

from ..modules.catalog_registry import ENTRY
from ..plugin_utils._action import ReconcileAction


class ActionModule(ReconcileAction):
    entry = ENTRY
