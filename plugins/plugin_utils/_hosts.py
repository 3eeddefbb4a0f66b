"""The hosts of a playbook. Each is a cluster with its own variables; without an inventory, localhost is."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

from ..module_utils._engine.names import first_few, grouped
from ..module_utils._engine.parallel import attempt
from ..module_utils._kube.errors import Failure, InvalidInput
from ..module_utils._kube.reasons import Reason
from ..module_utils._kube.resources import Obj
from ..module_utils._kube.settings import SERVER_OPTIONS
from ..module_utils._runner import validate
from ..module_utils._sync.namespaces import Patterns, namespace_patterns
from ._ansible_compat import Action
from ._roles import HOSTS, REPORT, SERIAL, declared_roles, entry_of
from ._spelling import refuse_misspellings
from ._variables import CONNECTION, TaskVariables, as_bool, shared_connection


class Hosts:
    """For a task that runs once on behalf of all hosts, which saves a fork for each of them."""

    def __init__(self, action: Action, task_vars: Mapping[str, Obj]) -> None:
        self._action, self._task_vars = action, task_vars
        self._variables: dict[str, TaskVariables] = {}
        self._reach = cache(lambda host: _Reach.of(self[host]))
        self.batch = [str(host) for host in task_vars["ansible_play_batch"]]
        # Hosts that failed in an earlier play are not among these.
        active = [str(host) for host in task_vars["ansible_play_hosts"]]
        end = max(map(active.index, self.batch)) + 1
        self.so_far, self.later = active[:end], active[end:]

    def __getitem__(self, host: str) -> TaskVariables:
        if host not in self._variables:
            self._variables[host] = TaskVariables(*self._action.variables_of(host, self._task_vars))
        return self._variables[host]

    @cached_property
    def is_fleet(self) -> bool:
        """Whether the hosts come from an inventory, even if a limit leaves only one."""
        return list(self._action.task.get_play().hosts) != ["localhost"]

    def plan(self) -> dict[str, list[str] | Failure]:
        """For each host of the batch, its roles or why its variables are refused."""
        of_the_play = TaskVariables(*self._action.variables_of(None, self._task_vars))
        overridden = self.is_fleet and self._share_one_connection(of_the_play)

        def roles_of(host: str) -> list[str]:
            _refuse_late_settings(self[host], of_the_play)
            roles = _roles_to_run(self[host])
            if self.is_fleet:
                _refuse_default_cluster(self[host])
                self._refuse_mutual_pruning(host)
            if overridden:
                raise InvalidInput(
                    CONNECTION,
                    "is set with -e or on the play, so every host would reach the same cluster. "
                    "Set it for each host or group in the inventory.",
                )
            return roles

        return {host: attempt(roles_of, host) for host in self.batch}

    def _share_one_connection(self, of_the_play: TaskVariables) -> bool:
        """Extra variables outrank the inventory's, so a cluster's file would silently redirect every host."""
        connection, hosts = of_the_play.readable(CONNECTION), (*self.so_far, *self.later)
        same = (self[host].readable(CONNECTION) == connection for host in hosts)
        return bool(connection) and len(hosts) > 1 and all(same)

    def _refuse_mutual_pruning(self, host: str) -> None:
        variables = self[host]
        if not as_bool(variables.readable("resource_sync_prune"), default=False):
            return
        rules = variables.readable("resource_sync_rules")
        others = [
            other
            for other in self._by_sync_set.get(_sync_set(variables), ())
            if self[other].readable("resource_sync_rules") != rules
            and self._reach(host).may_prune_copies_of(self._reach(other))
        ]
        if others:
            raise InvalidInput(
                "resource_sync_prune",
                f"would delete the copies of {first_few(others)}, which has the same connection and sync set "
                "but other rules. Give each host its own connection, or its own resource_sync_sync_set.",
            )

    @cached_property
    def _by_sync_set(self) -> dict[str, list[str]]:
        hosts = (host for host in (*self.so_far, *self.later) if "resource_sync_rules" in self[host])
        return grouped((_sync_set(self[host]), host) for host in hosts)


def _roles_to_run(variables: TaskVariables) -> list[str]:
    """The declared roles. Raises `Failure` for a mistake that must keep the host from any request."""
    refuse_misspellings(variables)
    roles = declared_roles(variables)
    if not roles:
        raise Failure(
            Reason.INVALID_INPUT,
            "Nothing is declared. Pass a file that sets resource_sync_rules or another role's variables, "
            f"as in -e @cluster.yml, or run on an inventory's hosts with -e {HOSTS}=all.",
        )
    for setting in ("reconcile_kube_base_dir", REPORT, "reconcile_kube_in_process"):
        variables.get(setting)  # Raises if its template fails.
    return roles


def _sync_set(variables: TaskVariables) -> str:
    """Equal for two hosts that have the same connection and sync set."""
    return json.dumps(
        [variables.readable(CONNECTION), variables.readable("resource_sync_sync_set")], sort_keys=True
    )


class _Reach(NamedTuple):
    """Where a host's resource_sync may have copies."""

    allowed: Patterns
    destinations: Patterns

    @classmethod
    def of(cls, variables: TaskVariables) -> _Reach:
        """Everywhere if a variable is wrong. The role reports that mistake."""
        spec = {name: entry_of("resource_sync").options[name] for name in ("allowed_namespaces", "rules")}
        try:
            options = validate(spec, variables.options("resource_sync", spec, ()))
            named = [
                (rule["destination"] or {}).get("namespaces") or ["*"] for rule in options["rules"] or ()
            ]
            allowed = options["allowed_namespaces"] or ["*"]
            return cls(namespace_patterns("", allowed), namespace_patterns("", list(chain(*named))))
        except InvalidInput:
            return cls(Patterns(globs=("*",)), Patterns(globs=("*",)))

    def may_prune_copies_of(self, other: _Reach) -> bool:
        return self.allowed.may_overlap(other.allowed) and self.allowed.may_overlap(other.destinations)


def _refuse_late_settings(variables: TaskVariables, of_the_play: TaskVariables) -> None:
    """Ansible chooses the hosts and the batches before it reads any host's variables."""
    for name in (HOSTS, SERIAL):
        if name in variables and (name not in of_the_play or variables.get(name) != of_the_play.get(name)):
            raise InvalidInput(
                name,
                "has no effect as a variable of a host or a group. "
                "Pass it with -e, or in the vars of your import_playbook.",
            )


def _refuse_default_cluster(variables: TaskVariables) -> None:
    connection = shared_connection(variables)
    if not (isinstance(connection, dict) and any(connection.get(name) for name in SERVER_OPTIONS)):
        raise InvalidInput(
            CONNECTION,
            "names no cluster, and a host never falls back to the current context. "
            "Give it a context, a kubeconfig or a host.",
        )
