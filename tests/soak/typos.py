"""The slips of the keyboard that a job's arguments allow."""

import json
from dataclasses import dataclass
from functools import reduce
from operator import getitem

# Options that point at something which exists. A copy's own name is not one of them, because a new name is a
# rename.
_REFERENCES = {
    "namespace",
    "namespaces",
    "namespace_selector",
    "name",
    "sync_set",
    "cluster",
    "clusters",
    "configMap",
}
_LISTS = {"rules", "namespaces", "clusters", "definition", "configmaps"}


@dataclass(frozen=True)
class Typo:
    path: tuple[str | int, ...]
    value: object

    def made_in(self, arguments):
        mistyped = json.loads(json.dumps(arguments))
        reduce(getitem, self.path[:-1], mistyped)[self.path[-1]] = self.value
        return mistyped

    def __repr__(self):
        return f"{'.'.join(map(str, self.path))} is {self.value!r}"


def typos_in(value, path=()):
    """Each name, glob and selector with its first letter doubled, and each list emptied, as by an empty
    variable.
    """
    option = next((step for step in reversed(path) if isinstance(step, str)), "")
    if isinstance(value, dict):
        for key, item in value.items():
            yield from typos_in(item, (*path, key))
    elif isinstance(value, (list, tuple)):
        if option in _LISTS:
            yield Typo(path, [])
        for index, item in enumerate(value):
            yield from typos_in(item, (*path, index))
    elif isinstance(value, str) and option in _REFERENCES and path[-2:] != ("destination", "name"):
        yield Typo(path, value[0] + value)
