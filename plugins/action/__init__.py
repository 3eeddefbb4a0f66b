"""Speeds up start-up. Ansible runs this once, before it imports our action plugins and before it forks."""

from __future__ import annotations

import gc
import os
import ssl
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

# Deep inside our own imports it takes 30 ms longer, because Python's frame stack keeps growing and shrinking.
with suppress(ImportError):
    import urllib3  # noqa: F401

_PLUGINS = __name__.rpartition(".")[0] + "."


class CachingFinder:
    """Has Python's own loader import our files. It caches bytecode, where Ansible's compiles on every run."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (name.startswith(_PLUGINS) and path):
            return None
        source = os.path.join(path[0], name.rpartition(".")[2] + ".py")
        return spec_from_file_location(name, source) if os.path.isfile(source) else None


sys.meta_path.insert(0, CachingFinder)
# OpenSSL sets itself up for its first context. Otherwise the worker of each task would do that again.
ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
# Each garbage collection would otherwise walk all of Ansible's objects, and copy their pages in a worker.
gc.freeze()
os.register_at_fork(after_in_child=gc.freeze)
