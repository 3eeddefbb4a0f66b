"""Reads a folder to any depth, as opm does: every file except those that an .indexignore names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Callable

from .errors import InvalidInput, library_missing

MAX_TREE_BYTES = 256 * 1024 * 1024
MAX_TREE_FILES = 100_000
IGNORE_FILE = ".indexignore"
_NOT_MANIFESTS = (".md", ".txt", ".png", ".svg", "~")


def read_tree(field: str, root: str, subfolders: Sequence[str], read: Callable[[str], str]) -> dict[str, str]:
    """Each file's text, by path. `root` may be one file.

    With `subfolders`, it is a bundle. Like opm, this then reads only the files directly in those, and passes
    over hidden ones and such as a README.
    """
    paths: dict[str, str] = {}  # By the real path, so that a file and a link to it count once.
    size = 0
    for path in _walk(field, root, subfolders, read) if os.path.isdir(root) else [root]:
        real = os.path.realpath(path)
        paths[real] = min(path, paths.get(real, path), key=lambda one: (one.count(os.sep), one))
        size += os.path.getsize(path) if os.path.isfile(path) else 0
        if size > MAX_TREE_BYTES or len(paths) > MAX_TREE_FILES:
            limits = f"{MAX_TREE_BYTES >> 20} MiB or {MAX_TREE_FILES:,} files"
            raise InvalidInput(field, f"{root} holds more than the limit of {limits}.")
    return {path: read(path) for path in sorted(paths.values())}


def _walk(field: str, root: str, subfolders: Sequence[str], read: Callable[[str], str]) -> Iterator[str]:
    real_root = Path(root).resolve()

    def is_file(path: str) -> bool:
        """False for a link to a folder inside the root, whose files are read where they really are."""
        if os.path.islink(path) and not Path(os.path.realpath(path)).is_relative_to(real_root):
            advice = f"Copy its target there, or name the link in {IGNORE_FILE}."
            raise InvalidInput(
                field, f"{path} is a symbolic link out of {root}, and is not followed. {advice}"
            )
        if not (os.path.isfile(path) or os.path.isdir(path)):
            raise InvalidInput(field, f"{path} is not a regular file.")
        return os.path.isfile(path)

    def is_of_bundle(folder: str, entry: os.DirEntry[str]) -> bool:
        if folder == root:
            return entry.name in subfolders
        return not (
            entry.name.startswith(".") or entry.name.lower().endswith(_NOT_MANIFESTS) or entry.is_dir()
        )

    pending: list[tuple[str, list[tuple[str, Any]]]] = [(root, [])]
    while pending:
        folder, rules = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            raise InvalidInput(field, f"cannot read {folder}: {error.strerror}.") from None
        ignore_file = os.path.join(folder, IGNORE_FILE)
        if os.path.lexists(ignore_file) and is_file(ignore_file):
            rules = [(folder, _patterns(field, ignore_file, read(ignore_file))), *rules]
        for entry in entries:
            if entry.name == IGNORE_FILE or (subfolders and not is_of_bundle(folder, entry)):
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append((entry.path, rules))
            elif not _is_ignored(entry.path, rules) and is_file(entry.path):
                yield entry.path


def _patterns(field: str, path: str, text: str) -> Any:
    try:
        from pathspec import GitIgnoreSpec
    except ImportError:
        raise library_missing(f"Reading {path}", "pathspec") from None
    try:
        return GitIgnoreSpec.from_lines(text.splitlines())
    except ValueError as error:
        raise InvalidInput(field, f"{path}: {error}.") from None


def _is_ignored(path: str, rules: Sequence[tuple[str, Any]]) -> bool:
    """The nearest .indexignore that has a matching pattern decides."""
    verdicts = (patterns.check_file(os.path.relpath(path, folder)).include for folder, patterns in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)
