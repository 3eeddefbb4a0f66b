"""The action plugin of a step of the playbooks site and audit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Callable, ClassVar

from ansible.plugins.action import ActionBase

from ...module_utils.kube.errors import Failure
from ...module_utils.kube.resources import Obj
from ..task_variables import TaskVariables


class StepAction(ActionBase):
    """A step reads the earlier results from the variables as they stand: Jinja would walk every entry again."""

    steps: ClassVar[Mapping[str, Callable[[TaskVariables], Obj]]]
    _VALID_ARGS = frozenset({"step"})
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Obj | None = None) -> Obj:
        super().run(tmp, task_vars)
        try:
            return {"changed": False, **self.steps[self._task.args["step"]](TaskVariables(self._templar, task_vars or {}))}
        except Failure as failure:
            return {"changed": False, "failed": True, "msg": failure.message}
