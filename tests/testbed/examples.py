"""The YAML examples in the manual and in each module's EXAMPLES, for tests to run."""

import importlib
import re
import textwrap
from dataclasses import dataclass

import yaml

from .paths import ROOT
from .ways import PLUGINS

_HEADING_OR_BLOCK = re.compile(
    r"^#+ (?P<heading>[^\n]*)$|^ *```(?P<language>\w*)\n(?P<text>.*?)^ *```$", re.MULTILINE | re.DOTALL
)


@dataclass(frozen=True)
class Example:
    heading: str
    text: str

    @property
    def data(self):
        """For a list of tasks or plays, this is what the `playbook` fixture takes."""
        return yaml.safe_load(self.text)


def page_examples(page, heading=None, language="yaml"):
    """The fenced blocks of a page such as "docs/sync.md", or only those directly under `heading`.

    There must be some.
    """
    examples, current = [], ""
    for match in _HEADING_OR_BLOCK.finditer((ROOT / page).read_text()):
        current = match["heading"] or current
        if match["language"] == language and heading in (None, current):
            examples.append(Example(current, textwrap.dedent(match["text"])))
    assert examples, f"{page} has no {language} example under {heading or 'any heading'}"
    return examples


def module_examples(name):
    """The tasks in a module's EXAMPLES."""
    return yaml.safe_load(importlib.import_module(f"{PLUGINS}.modules.{name}").EXAMPLES)
