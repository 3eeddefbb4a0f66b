from __future__ import annotations

from ..modules.target_config import ENTRY
from ..plugin_utils._action import ReconcileAction


class ActionModule(ReconcileAction):
    entry = ENTRY
