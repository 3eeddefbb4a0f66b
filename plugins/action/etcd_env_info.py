from __future__ import annotations

from ..modules.etcd_env_info import ENTRY
from ..plugin_utils._action import ReconcileAction


class ActionModule(ReconcileAction):
    entry = ENTRY
