"""Checks the files that hold the playbooks' variables. Of a key given twice, Ansible keeps the last and only warns."""

from __future__ import annotations

import os
from typing import Any

import yaml
from ansible import context

from ...module_utils.kube.documents import load_documents
from ...module_utils.kube.files import Files
from ..file_search import FileSearch
from .variables import PREFIXES


def read_text(field: str, path: str, loader: Any) -> tuple[str, str]:
    """The file's absolute path and its text, decrypted if it is vaulted."""
    search, arguments = FileSearch([os.getcwd()], loader._vault.decrypt, local=True), {field: path}
    search.resolve({field: {"type": "path"}}, arguments, {field: ""})
    return arguments[field], Files(search.texts).read(field, arguments[field])


def parse(path: str, text: str) -> list[Any]:
    # BaseLoader passes over Ansible's tags.
    return load_documents(path, text, secret=True, unique_keys=True, loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))


def refuse_duplicate_keys(loader: Any) -> None:
    """A second `resource_sync_rules` in a file given with -e would replace the first, whose copies would then be pruned."""
    for argument in context.CLIARGS.get("extra_vars") or ():
        # A pipe can be read only once.
        if argument.startswith("@") and os.path.isfile(os.path.expanduser(argument[1:])):
            path, text = read_text("--extra-vars", argument[1:], loader)
            if any(prefix in text for prefix in PREFIXES):
                parse(path, text)
