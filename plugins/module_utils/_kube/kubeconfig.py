"""Reads kubeconfigs as kubectl does: the first file to define a name wins, and paths are relative to it."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from .documents import load_documents
from .errors import InvalidInput
from .files import Files
from .resources import Obj

_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}


class KubeconfigEntry(NamedTuple):
    """One cluster, user or context of a kubeconfig."""

    field: str
    values: Obj
    path: str
    files: Files
    name: str = ""

    def text(self, key: str) -> str:
        value = self.values.get(key) or ""
        if not isinstance(value, str):
            raise InvalidInput(self.field, f"{key} must be text; put it in quotes.")
        return value

    def locate(self, path: str) -> str:
        return os.path.join(os.path.dirname(self.path), os.path.expanduser(path))

    def pem(self, key: str) -> str:
        """The PEM text under `<key>-data`, or in the file that `key` names."""
        if inline := self.text(f"{key}-data"):
            try:
                # Comments may be Latin-1.
                return base64.b64decode(inline).decode("utf-8-sig", errors="replace")
            except ValueError:
                raise InvalidInput(self.field, f"{key}-data is not base64 of a PEM file.") from None
        if not self.text(key):
            return ""
        path = self.locate(self.text(key))
        if self.files.is_content(path):
            raise InvalidInput(
                self.field, f"{key} must be a path; content goes, in base64, under {key}-data."
            )
        if key == "client-key":
            return read_credential(f"{self.field} {key}", path, self.files)
        return self.files.read(f"{self.field} {key}", path)


class Context(NamedTuple):
    cluster: KubeconfigEntry
    user: KubeconfigEntry


def read_credential(field: str, path: str, files: Files) -> str:
    """A missing file's path is not quoted, because it may be a credential that was put in the wrong field."""
    try:
        return files.read(field, path)
    except InvalidInput:
        if os.path.lexists(path):
            raise
        raise InvalidInput(
            field, "names no file that exists. It must be a path, and not the credential itself."
        ) from None


def _is_inline(kubeconfig: str) -> bool:
    """Whether a string is a kubeconfig's text, such as a file lookup returns, and not a list of paths."""
    return "\n" in kubeconfig or kubeconfig.lstrip("\ufeff \t").startswith("{")


def paths_in(kubeconfig: Any) -> list[str]:
    """The files that the option names; none for a mapping, inline text, or a list that holds either."""
    if isinstance(kubeconfig, str) and not _is_inline(kubeconfig):
        return [path for path in kubeconfig.split(os.pathsep) if path]
    if isinstance(kubeconfig, list) and all(
        isinstance(path, str) and path and not _is_inline(path) for path in kubeconfig
    ):
        return kubeconfig
    return []


def load_context(field: str, kubeconfig: Any, name: str, files: Files) -> Context:
    sections: dict[str, dict[str, KubeconfigEntry]] = {section: {} for section in _SECTIONS}
    for path, document in _documents(field, kubeconfig, files):
        name = name or str(document.get("current-context") or "")
        for section, key in _SECTIONS.items():
            entries = document.get(section) or []
            if not isinstance(entries, list) or not all(_is_entry(entry, key) for entry in entries):
                raise InvalidInput(
                    field, f"{section} must be a list of mappings with the keys name and {key}."
                )
            for entry in entries:
                named = f"{field} ({key} {entry['name']})"
                found = KubeconfigEntry(named, entry.get(key) or {}, path, files, str(entry["name"]))
                sections[section].setdefault(found.name, found)

    def find(section: str, wanted: str) -> KubeconfigEntry:
        if wanted not in sections[section]:
            known = ", ".join(sorted(sections[section])[:20]) or "none"
            raise InvalidInput(field, f"has no {_SECTIONS[section]} named {wanted!r}; it has {known}.")
        return sections[section][wanted]

    if not any(sections.values()):
        raise InvalidInput(field, "is empty or not a kubeconfig: it has no clusters, users or contexts.")
    if not name:
        raise InvalidInput(field, "has no current-context; set the option context.")
    context = find("contexts", name).values
    user = (
        find("users", str(context["user"])) if context.get("user") else KubeconfigEntry(field, {}, "", files)
    )
    return Context(find("clusters", str(context.get("cluster") or "")), user)


def _is_entry(entry: Any, key: str) -> bool:
    return isinstance(entry, Mapping) and "name" in entry and isinstance(entry.get(key) or {}, Mapping)


def _documents(field: str, kubeconfig: Any, files: Files) -> list[tuple[str, Obj]]:
    if isinstance(kubeconfig, dict):
        return [("", kubeconfig)]
    if isinstance(kubeconfig, str) and _is_inline(kubeconfig):
        texts = {"": kubeconfig}
    else:
        paths = [os.path.abspath(os.path.expanduser(path)) for path in paths_in(kubeconfig)]
        if not paths:
            raise InvalidInput(field, "must be a path, a list of paths, a mapping or a kubeconfig's text.")
        if any(map(files.is_content, paths)):
            raise InvalidInput(field, "is neither a file nor a kubeconfig; if it is base64, decode it first.")
        # A missing file is an error. Otherwise the next file's current-context would pick the cluster.
        texts = {path: files.read(field, path) for path in paths}
    found = [
        (path, document)
        for path, text in texts.items()
        for document in load_documents(f"{field} {path}".strip(), text, secret=True)
    ]
    if not all(isinstance(document, dict) for _path, document in found):
        raise InvalidInput(
            field, "is not a kubeconfig: it must be a mapping with clusters, users and contexts."
        )
    return found
