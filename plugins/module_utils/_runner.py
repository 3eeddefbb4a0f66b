"""Runs a module's entry, in the Ansible worker's own process or as an ordinary module."""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ._engine.conditions import condition
from ._engine.operator import follow_operator
from ._engine.report import failure_message, report
from ._engine.run import Entry, Progress, Run
from ._engine.schema import OptionWalker
from ._engine.session import Session
from ._kube.errors import Failure
from ._kube.files import Files
from ._kube.reasons import Reason
from ._kube.resources import Obj

# The argument in which the action plugin sends a shipped module the settings for `execute` and, on a local
# connection, its working directory.
CONTROLLER_KEY = "_reconcile_kube"


def execute(
    entry: Entry,
    arguments: Obj,
    *,
    check_mode: bool = False,
    diff: bool = False,
    environment: Mapping[str, str] | None = None,
    files: Mapping[str, str] | None = None,
    progress: Progress | None = None,
    read_only: bool = False,
    refusal: Sequence[str] = (),
) -> Obj:
    """Returns the task's result and never raises.

    `environment` is the task's own, and overrides the process's. `files` were read on the controller.
    `refusal` is the reason and message of an error found there, which the operator resource must show.
    """
    run = Run(
        Session(),
        check_mode=check_mode,
        diff=diff,
        environ={**os.environ, **(environment or {})},
        files=Files(files),
        progress=progress or Progress(),
        read_only=read_only,
    )

    def work() -> None:
        try:
            if refusal:
                raise Failure(Reason(refusal[0]), refusal[1])
            run.options = validate(
                entry.argument_spec, arguments, mutually_exclusive=entry.mutually_exclusive
            )
        except Failure:
            _tell_operator(entry, run, arguments)
            raise
        entry.main(run)

    try:
        return complete(entry, run, work)
    finally:
        run.session.close()


def complete(entry: Entry, run: Run, work: Callable[[], None]) -> Obj:
    """Calls `work` and then the run's finishers. Returns the result and never raises."""
    _guarded(run, work)
    for finisher in run.finishers:
        _guarded(run, partial(finisher, _result(entry, run, diff=False)))
    return _result(entry, run, diff=run.diff)


def internal_error(error: Exception) -> Failure:
    """The exception's text is left out, because it could quote a Secret."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    where = " < ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in reversed(frames))
    message = f"Internal error: {type(error).__name__} at {where}. Please report it."
    return Failure(Reason.INTERNAL_ERROR, message)


def refuse(entry: Entry, failure: Failure) -> Obj:
    """The result of a task that failed before its module could start."""
    run = Run(Session(), check_mode=False, diff=False, environ={}, files=Files(), progress=Progress())
    run.failures.append(failure)
    return _result(entry, run, diff=False)


def _tell_operator(entry: Entry, run: Run, arguments: Obj) -> None:
    """Publishes invalid options on the operator resource, which would otherwise still look healthy."""
    if entry.publishes_to_operator:
        # An unknown option fails here again, and nothing is published: it could be a misspelt `context`,
        # and then we would write to the wrong cluster.
        unchecked = {name: {"type": "raw"} for name in entry.options if name != "operator"}
        with suppress(Failure):
            run.options = validate({**entry.argument_spec, **unchecked}, arguments)
            follow_operator(run)


def _guarded(run: Run, work: Callable[[], None]) -> None:
    try:
        work()
    except Failure as failure:
        run.failures.append(failure)
    except Exception as error:
        run.failures.append(internal_error(error))  # The result must still tell what was written.


def _result(entry: Entry, run: Run, *, diff: bool) -> Obj:
    result: Obj = {"changed": False}
    if entry.writes:
        result = report(run.outcomes, run.failures, check_mode=run.check_mode, diff=diff)
        result["conditions"] = list(entry.unchecked_conditions)
        if entry.degraded:
            type_, reason = entry.degraded
            degraded = (
                condition(type_, True, reason, result["msg"])
                if result.get("failed")
                else condition(type_, False)
            )
            result["conditions"].append(degraded)
    elif run.failures or run.outcomes:
        message = failure_message(run.outcomes, run.failures)
        result.update({"failed": True, "msg": message} if message else {})
    # A `msg` that the module set never replaces the message of a failure.
    failed = {"failed": True, "msg": result["msg"]} if result.get("failed") else {}
    result = {**result, **run.result, **failed}
    if run.failures:
        # The audit reads Forbidden as "only rights are missing", so any other reason comes first.
        result.setdefault(
            "reason",
            min((failure.reason for failure in run.failures), key=lambda reason: reason == Reason.FORBIDDEN),
        )
    if run.server:
        result["server"] = run.server
    if warnings := run.all_warnings():
        result["warnings"] = warnings
    return json.loads(json.dumps(result))  # Ansible takes only plain types, and a `Reason` is not one.


class _QuietModule(AnsibleModule):
    """Hides the arguments from AnsibleModule, which would copy an inline kubeconfig to syslog and results."""

    @property
    def params(self) -> Obj:
        return self._ansibles_own

    @params.setter
    def params(self, given: Obj) -> None:
        """AnsibleModule sets this before it validates or logs anything, so it finds nothing of ours."""
        self.argument_spec: Obj = {}
        self._ansibles_own = {key: value for key, value in given.items() if key.startswith("_ansible_")}
        self.arguments = {key: value for key, value in given.items() if key not in self._ansibles_own}


def run_as_module(entry: Entry) -> None:
    """Used under become or async, with another interpreter, or on a remote host."""
    module = _QuietModule(argument_spec=entry.argument_spec, supports_check_mode=True)
    settings = module.arguments.pop(CONTROLLER_KEY, {})
    # So that a relative KUBECONFIG names the same file as it does in-process.
    with suppress(OSError):
        os.chdir(settings.pop("cwd", "") or os.curdir)
    result = execute(entry, module.arguments, check_mode=module.check_mode, **settings)
    for warning in result.pop("warnings", []):
        module.warn(warning)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)


def validate(spec: Mapping[str, Any], arguments: Any, path: str = "", **constraints: Any) -> Obj:
    """Every option of `spec` under its main name, with None for one that was not given."""
    return OptionWalker(ArgumentSpecValidator, spec, path, **constraints).check(arguments)
