from __future__ import annotations

from ..modules.resource_sync import ENTRY
from ..plugin_utils._action import ReconcileAction


class ActionModule(ReconcileAction):
    entry = ENTRY
