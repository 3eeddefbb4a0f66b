from __future__ import annotations

from ansible_collections.reconcile.kube.plugins.plugin_utils._operator.actions import ReportAction


class ActionModule(ReportAction):
    pass
