"""Runs a module's entry, in the Ansible worker's own process or as an ordinary module: arguments in, result out."""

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

from .engine.conditions import condition
from .engine.entry import NARROWS, Entry, Progress, Run
from .engine.names import check_text, quoted, suggestion
from .engine.operator import follow_operator
from .engine.report import failure_message, report
from .engine.session import Session
from .kube.errors import Failure, InvalidInput
from .kube.files import Files
from .kube.resources import Obj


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


# The action plugin's parcel for the module: the task's environment, the files it read and, on a local connection, its folder.
CONTROLLER_KEY = "_reconcile_kube"


class _QuietModule(AnsibleModule):
    """Keeps the arguments from AnsibleModule, which would copy an inline kubeconfig to syslog and into the result."""

    def _load_params(self) -> None:
        super()._load_params()
        self.arguments = {key: self.params.pop(key) for key in list(self.params) if not key.startswith("_ansible_")}
        self.argument_spec: dict[str, object] = {}


def run_as_module(entry: Entry) -> None:
    module = _QuietModule(argument_spec=entry.argument_spec, supports_check_mode=True)
    parcel = module.arguments.pop(CONTROLLER_KEY, {})
    # So that a relative KUBECONFIG names the same file as it does in-process.
    with suppress(OSError):
        os.chdir(parcel.get("cwd") or os.curdir)
    result = execute(
        entry,
        module.arguments,
        check_mode=module.check_mode,
        diff=module._diff,
        environment=parcel.get("environment", {}),
        files=parcel.get("files", {}),
        progress=Progress(),
        read_only=parcel.get("read_only", False),
    )
    for warning in result.pop("warnings", []):
        module.warn(warning)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)


MAX_LIST_ITEMS = 100_000
_CONVERTED = {"bool": "true or false", "int": "a whole number", "float": "a number", "dict": "a mapping", "list": "a list"}
_CONSTRAINTS = ("mutually_exclusive", "required_one_of", "required_together", "required_if", "required_by")


def validate(spec: Mapping[str, Any], arguments: Any, path: str = "", **constraints: Any) -> Obj:
    """Every option of `spec` under its main name, None where it was not given. No error quotes a free-form value."""
    if not isinstance(arguments, dict):
        raise InvalidInput(path, "must be a mapping.")
    prefix = f"{path}." if path else ""
    given = _by_main_name(spec, arguments, prefix)
    options: Obj = {}
    for name, option in spec.items():
        value = given.get(name, option.get("default"))
        if value is None and option.get("required"):
            raise InvalidInput(prefix + name, "is required.")
        if value is None and name in arguments and option.get("context") == NARROWS["context"]:
            raise InvalidInput(prefix + name, "has no value, and an empty option never means all. Give it one, or leave it out.")
        if value is None and option.get("apply_defaults"):
            value = {}
        options[name] = None if value is None else _converted(prefix + name, option, value)
    if any(constraints.values()):
        present = {name: value for name, value in options.items() if value is not None}
        result = ArgumentSpecValidator({name: {"type": "raw"} for name in spec}, **constraints).validate(present)
        if result.error_messages:
            raise InvalidInput(path or "options", f"{result.error_messages[0]}.")
    return options


def _by_main_name(spec: Mapping[str, Any], arguments: Obj, prefix: str) -> Obj:
    given: Obj = {}
    for spelling, value in arguments.items():
        name = spelling if spelling in spec else next((key for key in spec if spelling in spec[key].get("aliases", ())), None)
        if name is None:
            advice = suggestion(spelling, spec) or f" The options are {', '.join(spec)}."
            raise InvalidInput(prefix + spelling[:80], f"is not an option.{advice}")
        if value is not None and given.setdefault(name, value) != value:
            raise InvalidInput(prefix + name, "is given twice, with different values, under its aliases.")
    return given


def _converted(field: str, option: Mapping[str, Any], value: Any) -> Any:
    kind = option.get("type", "str")
    if kind == "list":
        return _converted_list(field, option, value)
    if "options" in option:
        return validate(option["options"], value, field, **{key: option[key] for key in _CONSTRAINTS if key in option})
    if "choices" in option:
        return _choice(field, option["choices"], value)
    if kind in ("str", "path"):
        check_text(field, value)
    if kind == "raw" or (type(value).__name__ == kind and not option.get("no_log")):
        return value
    # This also registers a no_log value for masking, on the versions of ansible-core that do so.
    result = ArgumentSpecValidator({"value": {"type": kind, "no_log": option.get("no_log", False)}}).validate({"value": value})
    # Before 2.19 Ansible turns a templated mapping that holds a date into text. 2.15 then passes that text as a mapping.
    if kind == "dict" and isinstance(value, str) and not isinstance(result.validated_parameters["value"], dict):
        raise InvalidInput(field, "must be a mapping. If it is one, put any date or time in it in quotes.")
    if result.error_messages or (isinstance(value, bool) and kind != "bool"):
        raise InvalidInput(field, f"must be {_CONVERTED.get(kind, kind)}.")
    return result.validated_parameters["value"]


def _converted_list(field: str, option: Mapping[str, Any], value: Any) -> list[Any]:
    elements = option.get("elements", "raw")
    if isinstance(value, str) and elements != "dict":
        value = [item.strip() for item in value.split(",")] if value.strip() else []
    if isinstance(value, str) and value.startswith("["):  # Before 2.19, what a templated list that holds a date becomes.
        raise InvalidInput(field, "must be a list. If it is one, put any date or time in it in quotes.")
    if not isinstance(value, list):
        raise InvalidInput(field, "must be a list.")
    if len(value) > (limit := option.get("context", {}).get("most", MAX_LIST_ITEMS)):
        raise InvalidInput(field, f"has {len(value):,} entries; the limit is {limit:,}. Split the task.")
    element = {**option, "type": elements}
    return [_converted(f"{field}[{index}]", element, item) for index, item in enumerate(value)]


def _choice(field: str, choices: Sequence[Any], value: Any) -> Any:
    for choice in choices:
        if str(choice).lower() == str(value).strip().lower():
            return choice
    raise InvalidInput(field, f"{quoted(value)} is not one of {', '.join(map(str, choices))}.")
