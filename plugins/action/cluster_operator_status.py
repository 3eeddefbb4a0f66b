from __future__ import annotations

from ..modules.cluster_operator_status import ENTRY
from ..plugin_utils.action import ReconcileAction


class ActionModule(ReconcileAction):
    entry = ENTRY
