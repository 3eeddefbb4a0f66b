"""The role static_pod_rollout. Its logic runs on the controller, and only file operations go to the node."""

from __future__ import annotations

import os
import socket
from functools import partial

from ansible import constants
from ansible.errors import AnsibleError

from ..module_utils._engine.names import suggestion
from ..module_utils._engine.run import Entry
from ..module_utils._kube.errors import Failure, InvalidInput
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj
from ..module_utils._rollout.reconcile import reconcile
from ..module_utils._rollout.spec import ROLE, ROLE_VARIABLES, Play
from ..plugin_utils._action import ModuleRunner
from ..plugin_utils._roles import refuse_duplicate_keys
from ..plugin_utils._spelling import refuse_misspellings
from ..plugin_utils._variables import TaskVariables, plain

_RESULT, _CHECKED = f"{ROLE}_result", f"{ROLE}_checked"
_INPUTS = (*ROLE_VARIABLES, f"{ROLE}_hosts")


class ActionModule(ModuleRunner):
    def run_modules(self, variables: TaskVariables) -> Obj:
        facts: Obj = {}
        refuse_duplicate_keys(self.decrypt)
        refuse_misspellings(variables)
        _refuse_unknown_variables(variables)
        main = partial(reconcile, self._play(variables), partial(self._on_node, variables, facts))
        arguments = {name: value for name in ROLE_VARIABLES if (value := variables.get(name)) is not None}
        result = self.module_call(ROLE, Entry(ROLE_VARIABLES, main, writes=False), arguments, variables)()
        return {**result, "ansible_facts": facts} if facts else result

    def runs_in_process(self, variables: TaskVariables) -> bool:
        return True

    @property
    def _is_local(self) -> bool:
        """The kubeconfig and the certificates are the controller's, however the node is reached."""
        return True

    def _play(self, variables: TaskVariables) -> Play:
        host, hosts = str(variables.raw["inventory_hostname"]), variables.raw["ansible_play_hosts_all"]
        only_check = self.task.args["step"] == "check"
        if not only_check and len(variables.raw["ansible_play_batch"]) > 1:
            raise InvalidInput("serial", "must be 1 in this play, so that a failure stops it at one node.")
        earlier = (variables.raw["hostvars"][name].get(_RESULT) or {} for name in hosts[: hosts.index(host)])
        return Play(
            # Ansible makes this folder once for each run, with a random name.
            run_id=f"{socket.gethostname()}/{os.path.basename(constants.DEFAULT_LOCAL_TMP)}",
            host=host,
            only_check=only_check,
            is_last=host == hosts[-1],
            checked_revision=0 if only_check else variables.registered(_CHECKED).get("revision", 0),
            replaced_members=frozenset(str(one["member"]) for one in earlier if one.get("changed")),
        )

    def _on_node(self, variables: TaskVariables, facts: Obj, arguments: Obj) -> Obj:
        try:
            result = self.execute_module("reconcile.kube._static_pod_manifest", arguments, variables.raw)
        except AnsibleError as error:
            result = {"failed": True, "msg": str(error)}
        if result.get("failed"):
            cause = " ".join(filter(None, (result.get("msg"), result.get("module_stderr"))))
            raise Failure(Reason.NODE_FAILED, f"Could not {arguments['step']} {arguments['dest']}. {cause}")
        # These name the node's Python, which is then looked for only once.
        facts.update(result.get("ansible_facts", {}))
        return plain(result)  # Before 2.19, Ansible's text is a subclass that the YAML parser refuses.


def _refuse_unknown_variables(variables: TaskVariables) -> None:
    """With a misspelt revision, the run that was meant to go back would install the latest."""
    for name in variables:
        if name.startswith("static_pod_") and name not in (*_INPUTS, _RESULT, _CHECKED):
            advice = suggestion(name, _INPUTS)
            if (name.startswith(ROLE) or advice) and not variables.refer_to(name):
                raise InvalidInput(name, f"is not a variable of reconcile.kube.{advice}")
