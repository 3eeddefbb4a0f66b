from __future__ import annotations

from ansible_collections.reconcile.kube.plugins.plugin_utils._operator.actions import PlanAction


class ActionModule(PlanAction):
    pass
