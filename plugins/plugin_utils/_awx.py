"""Turns the answers to an AWX survey into role variables, without trusting whoever launched the job."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ..module_utils._engine.names import check_text, quoted, suggestion
from ..module_utils._kube.documents import load_documents
from ..module_utils._kube.errors import InvalidInput
from ..module_utils._kube.resources import Obj
from ..module_utils._runner import validate
from ._ansible_compat import unsafe_in_json
from ._roles import ROLES, entry_of

PREFIX = "kube_survey_"
TEXT_BOX = "kube_survey_variables"
QUESTIONS = {
    "kube_survey_prune": "resource_sync_prune",
    "kube_survey_prune_limit": "resource_sync_prune_limit",
    "kube_survey_on_conflict": "resource_sync_on_conflict",
}
MAX_TYPED = 256 * 1024
MAX_EXPANDED = 1024 * 1024

# The variable's name, and the spec of the module's option.
OPTIONS: dict[str, Obj] = {
    f"{role}_{name}": option for role in ROLES for name, option in entry_of(role).options.items()
}
CLOSED = {
    "resource_sync_clusters": "it names servers and credentials",
    "resource_sync_allowed_namespaces": "it is the limit within which a survey's rules work",
    "target_config_etcd": "it names servers and credentials",
}
# Keys that Ansible could interpret. Unlike a value, a key cannot be marked as unsafe.
_ACTIVE_KEY = re.compile(r"\{|^#|^__ansible")


def survey_variables(
    answers: Obj, *, may_set: Sequence[str] = ("*",), fixed: Mapping[str, Any] | None = None
) -> Obj:
    """`answers` are the variables that start with PREFIX. `fixed` are the job's extra variables."""
    variables: Obj = {}
    for field, name, value in _given(answers):
        _check_name(field, name, may_set)
        checked = _checked(field, OPTIONS[name], value)
        if variables.setdefault(name, checked) != checked:
            raise InvalidInput(field, f"contradicts {name} in {TEXT_BOX}.")
    if not variables.keys().isdisjoint(("resource_sync_rules", "resource_sync_sync_set")):
        # A rule typed for one job must not prune all that the file's rules keep.
        variables.setdefault("resource_sync_prune", False)
    for name, value in variables.items():
        if fixed and fixed.get(name, value) != value:
            raise InvalidInput(
                name,
                "is an extra variable of the job, and the answers need another value. Move it to the file.",
            )
    return variables


def as_text(value: Any) -> Any:
    """The value in the JSON form that Ansible loads and never evaluates."""
    if isinstance(value, dict):
        for key in filter(_ACTIVE_KEY.search, value):
            raise InvalidInput(TEXT_BOX, f"has the key {quoted(key)}, which Ansible might not leave as text.")
        return {key: as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_text(item) for item in value]
    return unsafe_in_json(value) if isinstance(value, str) else value


def _given(answers: Obj) -> list[tuple[str, str, Any]]:
    """Where each value was entered, its variable, and the value."""
    known = (TEXT_BOX, *QUESTIONS)
    for name in answers.keys() - known:
        raise InvalidInput(name, f"is not a question of the survey.{suggestion(name, known)}")
    answered = {name: value for name, value in answers.items() if value is not None and str(value).strip()}
    typed = _read_text_box(check_text(TEXT_BOX, answered.pop(TEXT_BOX, "")))
    return [
        *((f"{TEXT_BOX}.{name[:80]}", name, value) for name, value in typed.items() if value is not None),
        *((question, QUESTIONS[question], value) for question, value in answered.items()),
    ]


def _read_text_box(text: str) -> Obj:
    if len(text) > MAX_TYPED:
        raise InvalidInput(
            TEXT_BOX, f"is longer than the limit of {MAX_TYPED:,} characters. Put it in the project's file."
        )
    documents = load_documents(TEXT_BOX, text, unique_keys=True) or [{}]
    if len(documents) > 1 or not isinstance(documents[0], dict):
        raise InvalidInput(
            TEXT_BOX,
            "must be one YAML mapping of variables, such as 'resource_sync_rules:' and a list below it.",
        )
    try:
        expanded = json.dumps(documents[0], allow_nan=False, ensure_ascii=False)
    except ValueError:
        raise InvalidInput(TEXT_BOX, "holds .nan or .inf; put it in quotes.") from None
    if len(expanded) > MAX_EXPANDED:
        raise InvalidInput(
            TEXT_BOX, f"is longer than the limit of {MAX_EXPANDED:,} characters, with its aliases expanded."
        )
    return json.loads(expanded)


def _check_name(field: str, name: str, may_set: Sequence[str]) -> None:
    if name not in OPTIONS:
        advice = suggestion(name, OPTIONS) if not name.startswith(("ansible_", "reconcile_kube_")) else ""
        raise InvalidInput(field, f"is not a variable of a role, and a survey can set no other.{advice}")
    if name in CLOSED:
        raise InvalidInput(
            field, f"cannot be set from a survey: {CLOSED[name]}. Put it in the project's file."
        )
    if not any(fnmatchcase(name, pattern) for pattern in may_set):
        raise InvalidInput(field, f"cannot be set from this survey: kube_job_may_set does not list {name}.")


def _checked(field: str, option: Obj, value: Any) -> Any:
    """Validates as the module would, so that a path is found under an alias or in any other spelling."""
    converted = validate({field: option}, {field: value})[field]
    _refuse_paths(field, option, converted)
    # Validation fills in every suboption, which the module will do again.
    return value if "options" in option else converted


def _refuse_paths(field: str, option: Obj, value: Any) -> None:
    if value is None:
        return
    if "path" in (option.get("type"), option.get("elements")) or option.get("context", {}).get("paths"):
        raise InvalidInput(
            field, "cannot be set from a survey: it names a file on the runner. Give the content instead."
        )
    if "options" not in option:
        return
    entries = (
        {f"{field}[{index}]": entry for index, entry in enumerate(value)}
        if isinstance(value, list)
        else {field: value}
    )
    for place, entry in entries.items():
        for name, inner in option["options"].items():
            _refuse_paths(f"{place}.{name}", inner, entry[name])
