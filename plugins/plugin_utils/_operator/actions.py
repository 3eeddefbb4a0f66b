"""The three actions of the operator's playbooks.

They read the resource and earlier results from the task's raw variables, so nothing passes through Jinja.
"""

from __future__ import annotations

import tempfile

from ansible import constants

from ...module_utils._engine.run import Entry, Run
from ...module_utils._kube.operator_proxy import PRIMARY_VARIABLE
from ...module_utils._kube.resources import Obj
from ...module_utils._runner import execute
from .._ansible_compat import Action
from .._variables import plain
from .plan import plan
from .resources import KINDS, CustomResource
from .status import overview, report


class _Step(Action):
    def perform(self, variables: Obj) -> Obj:
        kind = next(kind for kind in KINDS if kind.variable in variables)
        resource = CustomResource.of(kind, plain(variables[kind.variable]))
        entry = Entry({}, lambda run: self.step(run, resource, variables), writes=False)
        return execute(entry, {}, environment={PRIMARY_VARIABLE: resource.primary})

    def step(self, run: Run, resource: CustomResource, variables: Obj) -> None:
        raise NotImplementedError


class PlanAction(_Step):
    def step(self, run: Run, resource: CustomResource, variables: Obj) -> None:
        # Ansible removes its own temporary folder when the playbook ends.
        plan(run, resource, tempfile.mkdtemp(dir=constants.DEFAULT_LOCAL_TMP))


class ReportAction(_Step):
    def step(self, run: Run, resource: CustomResource, variables: Obj) -> None:
        report(
            run,
            resource,
            [plain(variables.get(name, {})) for name in ("plan", f"{resource.kind.role}_result", "removal")],
        )


class OverviewAction(_Step):
    def step(self, run: Run, resource: CustomResource, variables: Obj) -> None:
        overview(run, resource, removed=variables["report"]["removed"])
