"""Shortens the start of an ordinary module, which imports all its code from a zip file. Each module imports this first."""

from __future__ import annotations

import functools
import gc
import zipimport

if isinstance(__spec__.loader, zipimport.zipimporter):
    gc.disable()  # Importing makes no garbage. `run_as_module` turns it on again.
    # Python compiles a zipped file once to learn its name, and straight away again to run it.
    if compile_source := vars(zipimport).get("_compile_source"):
        vars(zipimport)["_compile_source"] = functools.lru_cache(maxsize=1)(compile_source)
