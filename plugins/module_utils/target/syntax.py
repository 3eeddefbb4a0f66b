"""Check that a rendering parses as what its key says it is. Pure."""

from __future__ import annotations

import json
import re
from typing import NoReturn

from ..kube.documents import load_documents
from ..kube.errors import InvalidInput

try:
    import yaml
except ImportError:
    _ANY_TAG_LOADER = None
else:
    # The file's reader may know tags that we do not, such as !Ref.
    _ANY_TAG_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

# What the parser lets through and only loading finds: an undefined alias, or Jinja read as a mapping inside a key.
_NEEDS_LOADING = re.compile(r"\*[\w-]|\{\s*\{")
# The parser slows down with depth, which only the full check limits.
_FEW_BRACKETS = 1000


def check_syntax(subject: str, key: str, text: str) -> None:
    try:
        if key.lower().endswith((".yaml", ".yml")) and not _plainly_valid_yaml(text):
            load_documents(subject, text, loader=_ANY_TAG_LOADER)
        elif key.lower().endswith(".json"):
            json.loads(text, parse_int=str, parse_constant=_not_json)
    except InvalidInput as error:
        raise InvalidInput(subject, f"its rendering {error.cause}") from None
    except ValueError as error:
        raise InvalidInput(subject, f"its rendering is not valid JSON: {error}.") from None
    except RecursionError:
        raise InvalidInput(subject, "its rendering is nested too deeply to be checked.") from None


def _plainly_valid_yaml(text: str) -> bool:
    """Runs libyaml without building anything. Loading hundreds of pods would take longer than writing them."""
    parse = getattr(_ANY_TAG_LOADER, "raw_parse", None)
    if parse is None or _NEEDS_LOADING.search(text) or text.count("[") + text.count("{") > _FEW_BRACKETS:
        return False
    try:
        parse(yaml.CBaseLoader(text))
    except yaml.YAMLError:
        return False
    return True


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")
