"""Runs a module's own code inside the Ansible worker, which saves shipping and starting it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..module_utils._runner import execute
from ..module_utils.engine.entry import Entry, Progress
from ..module_utils.kube.resources import Obj
from .plain_data import plain


def run_in_process(
    entry: Entry,
    arguments: Mapping[str, Any],
    *,
    check_mode: bool = False,
    diff: bool = False,
    environment: Mapping[str, str] | None = None,
    files: Mapping[str, str] | None = None,
    progress: Progress | None = None,
    read_only: bool = False,
) -> Obj:
    return execute(
        entry,
        plain(arguments),
        check_mode=check_mode,
        diff=diff,
        environment=environment or {},
        files=files or {},
        progress=progress or Progress(),
        read_only=read_only,
    )
