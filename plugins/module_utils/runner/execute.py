"""The entry point that both ways of running share: arguments in, result out, and never an exception."""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Callable

from ..engine.conditions import condition
from ..engine.entry import Entry, Progress, Run
from ..engine.operator import follow_operator
from ..engine.report import failure_message, report
from ..engine.session import Session
from ..kube.errors import Failure, InvalidInput
from ..kube.files import Files
from ..kube.resources import Obj
from .options import validate


def execute(
    entry: Entry,
    arguments: Obj,
    *,
    check_mode: bool,
    diff: bool,
    environment: Mapping[str, str],
    files: Mapping[str, str],
    progress: Progress,
    read_only: bool = False,
) -> Obj:
    """`environment` is the task's own, laid over the process's. `files` are texts that were read on the controller."""
    environ = {**os.environ, **environment}
    run = Run(
        Session(), check_mode=check_mode, diff=diff, environ=environ, files=Files(files), progress=progress, read_only=read_only
    )

    def work() -> None:
        try:
            run.options = validate(entry.argument_spec, arguments, mutually_exclusive=entry.mutually_exclusive)
        except InvalidInput:
            _tell_operator(entry, run, arguments)
            raise
        entry.main(run)

    try:
        _guarded(run, work)
        for finisher in run.finishers:
            _guarded(run, partial(finisher, _result(entry, run, diff=False)))
        return _result(entry, run, diff=diff)
    finally:
        run.session.close()


def refuse(entry: Entry, failure: Failure) -> Obj:
    """The result of a task that failed before its module could start."""
    run = Run(Session(), check_mode=False, diff=False, environ={}, files=Files(), progress=Progress())
    run.failures.append(failure)
    return _result(entry, run, diff=False)


def _tell_operator(entry: Entry, run: Run, arguments: Obj) -> None:
    """Arranges for a refusal to replace the operator resource's old, healthy condition."""
    if entry.publishes_to_operator:
        # An unknown option fails here again. It could be a misspelt `context`, so no cluster may be told of it.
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
        # The result must still tell what was written. The exception's text stays out: it could quote a Secret.
        frames = traceback.extract_tb(error.__traceback__)[-3:]
        where = " < ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in reversed(frames))
        message = f"Internal error: {type(error).__name__} at {where}. Please report it."
        run.failures.append(Failure("InternalError", message))


def _result(entry: Entry, run: Run, *, diff: bool) -> Obj:
    result: Obj = {"changed": False}
    if entry.writes:
        result = report(run.outcomes, run.failures, check_mode=run.check_mode, diff=diff)
        result["conditions"] = list(entry.unchecked_conditions)
        if entry.degraded:
            type_, reason = entry.degraded
            degraded = condition(type_, True, reason, result["msg"]) if result.get("failed") else condition(type_, False)
            result["conditions"].append(degraded)
    elif run.failures or run.outcomes:
        message = failure_message(run.outcomes, run.failures)
        result.update({"failed": True, "msg": message} if message else {})
    # A module's own words never replace those of a failure.
    result = {**result, **run.result, **({"failed": True, "msg": result["msg"]} if result.get("failed") else {})}
    if run.failures:
        # The audit takes "Forbidden" to mean that rights were all that was lacking, so any other reason comes first.
        result.setdefault("reason", min((failure.reason for failure in run.failures), key=lambda reason: reason == "Forbidden"))
    if run.server:
        result["server"] = run.server
    if warnings := run.all_warnings():
        result["warnings"] = warnings
    return json.loads(json.dumps(result))  # Ansible takes only plain types, and a `Reason` is not one.
