from __future__ import annotations

from ..modules.target_config import ENTRY
from ..plugin_utils.action import ReconcileAction


class ActionModule(ReconcileAction):
    entry = ENTRY
