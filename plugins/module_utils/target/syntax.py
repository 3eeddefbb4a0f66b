"""Check that a rendering parses as what its key says it is. Pure."""

from __future__ import annotations

import json
import re
from functools import partial
from typing import Any, NoReturn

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
_DEEP_INDENT = re.compile(r"[ \t?:-]{100}")


def check_syntax(subject: str, key: str, text: str, *, secret: bool = False) -> None:
    """With `secret`, an error gives the position and quotes nothing, since a value in the rendering may be a password."""
    try:
        if key.lower().endswith((".yaml", ".yml")) and not _plainly_valid_yaml(text):
            load_documents(subject, text, secret=secret, unique_keys=True, loader=_ANY_TAG_LOADER)
        elif key.lower().endswith(".json"):
            json.loads(text, parse_int=str, parse_constant=_not_json, object_pairs_hook=partial(_unique_keys, secret))
    except InvalidInput as error:
        raise InvalidInput(subject, f"its rendering {error.cause}") from None
    except ValueError as error:
        raise InvalidInput(subject, f"its rendering is not valid JSON: {error}.") from None
    except RecursionError:
        raise InvalidInput(subject, "its rendering is nested too deeply to be checked.") from None


def _plainly_valid_yaml(text: str) -> bool:
    """Leaves the work to libyaml. Loading hundreds of pods would take longer than writing them."""
    if not hasattr(_ANY_TAG_LOADER, "raw_parse") or _NEEDS_LOADING.search(text):
        return False
    if text.count("[") + text.count("{") > _FEW_BRACKETS or _DEEP_INDENT.search(text):
        return False
    try:
        nodes = list(yaml.compose_all(text, yaml.CBaseLoader))
    except yaml.YAMLError:
        return False
    while nodes:
        node = nodes.pop()
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            if len({key.value for key, _value in node.value if isinstance(key, yaml.ScalarNode)}) < len(node.value):
                return False
            nodes += [value for _key, value in node.value]
    return True


def _unique_keys(secret: bool, pairs: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _value in pairs:
        if key in seen:
            raise ValueError("an object has " + ("a duplicate key" if secret else f"the duplicate key {key[:80]!r}"))
        seen.add(key)


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")
