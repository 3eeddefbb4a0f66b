"""Checks an AWX job's file and survey answers, and names the files that include_vars is to load."""

from __future__ import annotations

import os

from ..module_utils._kube.errors import InvalidInput
from ..module_utils._kube.resources import Obj
from ..module_utils._runner import validate
from ..plugin_utils._ansible_compat import Action
from ..plugin_utils._awx import OPTIONS, PREFIX, as_text, survey_variables
from ..plugin_utils._files import parse_variable_file, read_variable_file, save_json
from ..plugin_utils._variables import plain

_FILE = "kube_job_file"
_SETTINGS = {
    _FILE: {"type": "path"},
    "kube_job_may_set": {"type": "list", "elements": "str", "default": ["*"]},
}


class ActionModule(Action):
    def perform(self, task_vars: Obj) -> Obj:
        settings = validate(
            _SETTINGS, {f"kube_job_{name}": value for name, value in plain(self.task.args).items()}
        )
        # If the answers were task arguments, Ansible would evaluate any that AWX had not marked as unsafe.
        answers = plain({name: task_vars[name] for name in task_vars if name.startswith(PREFIX)})
        extra = self.task.get_variable_manager().extra_vars
        fixed = plain({name: extra[name] for name in extra if name in OPTIONS})
        variables = survey_variables(answers, may_set=settings["kube_job_may_set"], fixed=fixed)

        files = []
        if settings[_FILE]:
            path = self._checked_file(settings[_FILE])
            files += [save_json(as_text({"reconcile_kube_base_dir": os.path.dirname(path)})), path]
        # set_fact would pass each value through Jinja, so the answers travel in a file too.
        return {
            "changed": False,
            "files": [*files, save_json(as_text(variables))],
            "from_survey": sorted(variables),
        }

    def _checked_file(self, given: str) -> str:
        """include_vars runs under no_log, where it could not say what is wrong."""
        path, text = read_variable_file(_FILE, given, self.decrypt)
        documents = parse_variable_file(path, text)
        if len(documents) != 1 or not isinstance(documents[0], dict):
            raise InvalidInput(path, "must be one YAML mapping of variables.")
        for name in documents[0]:
            if name.startswith((PREFIX, "kube_job_")):
                raise InvalidInput(
                    path, f"sets {name}, which is read before this file. Set it on the job template."
                )
        return path
