"""Finds mistakes in templates: a rendering that does not parse, an unused value, a misspelt name. Pure."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence, Set
from functools import partial
from typing import Any, NoReturn

from .._engine.names import first_few
from .._etcd.revisions import PLACEHOLDER
from .._kube.documents import check_documents
from .._kube.errors import InvalidInput
from .spec import OPTION_OF, Template

# $NAME, $(NAME), ${ NAME }, {{ NAME }}, {NAME}, and ${NAME with no closing brace.
_OTHER_SYNTAX = re.compile(r"(?:\$[({]?|\{\{?) {0,4}([A-Za-z_]\w{0,63})(?: {0,4}[)}]{1,2})?")
_SHORTEST, _LONGEST = 4, 64  # Among shorter names, one letter's difference is no sign of a typo.


def check_syntax(subject: str, key: str, text: str, *, secret: bool = False) -> None:
    """With `secret`, an error gives the position and quotes nothing, since a value may be a password."""
    try:
        if key.lower().endswith((".yaml", ".yml")):
            check_documents(subject, text, secret=secret)
        elif key.lower().endswith(".json"):
            json.loads(
                text, parse_int=str, parse_constant=_not_json, object_pairs_hook=partial(_unique_keys, secret)
            )
    except InvalidInput as error:
        raise InvalidInput(subject, f"its rendering {error.cause}") from None
    except ValueError as error:
        raise InvalidInput(subject, f"its rendering is not valid JSON: {error}.") from None
    except RecursionError:
        raise InvalidInput(subject, "its rendering is nested too deeply to be checked.") from None


def _unique_keys(secret: bool, pairs: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _value in pairs:
        if key in seen:
            raise ValueError(
                "an object has " + ("a duplicate key" if secret else f"the duplicate key {key[:80]!r}")
            )
        seen.add(key)


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


def check_usage(templates: Sequence[Template], given: Mapping[str, str], shell_names: Set[str]) -> list[str]:
    """Returns warnings. `given` maps each placeholder that has a value to the option that holds it.

    `shell_names` are the pod's own variables, which a template may rightly leave for the shell.
    """
    texts = {template.text: template.field for template in templates}
    used = {name: field for text, field in texts.items() for name in PLACEHOLDER.findall(text)}
    options_used = {given[name] for name in used if name in given}
    unused = {name: option for name, option in given.items() if option not in options_used}
    known = {*given, *OPTION_OF}
    nearby = {
        form: name for name in sorted(known, key=lambda name: (name in unused, name)) for form in _forms(name)
    }

    warnings = []
    for name, field in used.items():
        if name in known or name in shell_names:
            continue
        for meant in sorted({nearby[form] for form in _forms(name) if form in nearby}):
            if meant in unused:
                raise _misspelt(field, f"${{{name}}}", meant, unused[meant])
            warnings.append(
                f"{field} has ${{{name}}}, which is written as it stands. Did you mean ${{{meant}}}?"
            )
    if unused:
        _refuse_other_syntax(texts, unused, shell_names)
        warnings.insert(0, f"No template uses {first_few(list(dict.fromkeys(unused.values())))}.")
    return warnings[:10]


def _refuse_other_syntax(texts: Mapping[str, str], unused: Mapping[str, str], shell_names: Set[str]) -> None:
    for text, field in texts.items():
        for match in _OTHER_SYNTAX.finditer(text):
            name = match[1].upper() if match[0].startswith("{{") and match[1] not in unused else match[1]
            if name in unused and name not in shell_names and (match[0][0] == "$" or match[0][-1] == "}"):
                raise _misspelt(field, match[0], name, unused[name])


def _misspelt(field: str, written: str, meant: str, option: str) -> InvalidInput:
    return InvalidInput(
        field, f"has {written}, and no template uses {option}. Write ${{{meant}}}, or remove {option}."
    )


def _forms(name: str) -> set[tuple[str, str]]:
    """Two names share a form if they differ only in case, in punctuation, or by one mistyped letter.

    Digits must agree, since NODE_1 and NODE_2 are two names.
    """
    letters, digits = re.sub(r"[^a-z]", "", name.lower()), re.sub(r"\D", "", name)
    cuts = range(len(letters)) if _SHORTEST <= len(letters) <= _LONGEST else ()
    return {(form, digits) for form in (letters, *(letters[:cut] + letters[cut + 1 :] for cut in cuts))}
