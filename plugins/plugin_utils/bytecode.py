"""Has Python's own loader import the collection's files. It keeps compiled code; Ansible's compiles them on every run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

_PLUGINS = __name__.rsplit(".", 2)[0] + "."


class OurFiles:
    """A finder for `sys.meta_path`. Packages, and all other collections, stay with Ansible's."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (name.startswith(_PLUGINS) and path):
            return None
        source = os.path.join(path[0], name.rpartition(".")[2] + ".py")
        return spec_from_file_location(name, source) if os.path.isfile(source) else None
