"""Reads the files and folders that options name."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Callable

from .errors import InvalidInput, library_missing

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_TREE_BYTES = 256 * 1024 * 1024
MAX_TREE_FILES = 100_000
IGNORE_FILE = ".indexignore"
_NOT_MANIFESTS = (".md", ".txt", ".png", ".svg", "~")
_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")


class Files:
    """Reads from the texts that the action plugin read and decrypted on the controller, or else from disk.

    A file that the plugin could not read arrives as `{"cause": ...}`, and fails only a task that needs it.
    A folder has `manifests` beside its cause: the text of each of its manifest files, by path.
    A folder that was read to any depth is under its `tree_key`.
    """

    def __init__(self, delivered: Mapping[str, Any] | None = None) -> None:
        self._delivered = delivered or {}

    def exists(self, path: str) -> bool:
        return path in self._delivered or binary_key(path) in self._delivered or os.path.exists(path)

    def is_content(self, path: str) -> bool:
        """Whether a credential, plain or in base64, was given in place of a path. No error may quote it."""
        return "\n" in path or "-----BEGIN" in path or (len(path) > 150 and not self.exists(path))

    def was_delivered(self, path: str) -> bool:
        """Whether the text came from the controller. If so, the file may be vaulted or on another machine."""
        return path in self._delivered

    def read(self, field: str, path: str, limit: int = MAX_FILE_BYTES) -> str:
        """The file's text without a BOM. Line ends stay as they are."""
        delivered = self._delivered.get(path)
        if isinstance(delivered, str):
            return delivered
        if delivered:
            raise InvalidInput(field, delivered["cause"])
        text = decode(field, path, read_bytes(field, path, limit))
        if text.startswith("$ANSIBLE_VAULT;"):
            raise InvalidInput(
                field, f"{path} is vaulted. Only a file that an option names on the controller is decrypted."
            )
        return text

    def read_binary(self, field: str, path: str) -> bytes:
        """The file's content, byte for byte."""
        if (delivered := self._delivered.get(binary_key(path))) is not None:
            return base64.b64decode(delivered)
        if isinstance(refusal := self._delivered.get(path), Mapping):
            raise InvalidInput(field, refusal["cause"])
        return read_bytes(field, path)

    def read_manifests(self, field: str, path: str) -> str | dict[str, str]:
        """A file's text, or for a folder the text of each of its manifest files, by path."""
        delivered = self._delivered.get(path)
        if isinstance(delivered, Mapping) and "manifests" in delivered:
            return dict(delivered["manifests"])
        if delivered is None and os.path.isdir(path):
            return read_folder(field, path, lambda file: self.read(field, file))
        return self.read(field, path)

    def read_tree(self, field: str, path: str, subfolders: Sequence[str] = ()) -> dict[str, str]:
        """The text of each file under a folder, or of one file, by path."""
        if (delivered := self._delivered.get(tree_key(path, subfolders))) is not None:
            return dict(delivered)
        return read_tree(field, path, subfolders, lambda file: self.read(field, file, MAX_TREE_BYTES))


def tree_key(path: str, subfolders: Sequence[str]) -> str:
    """Where a whole tree is delivered. Another option may want only the manifests in the same folder."""
    return f"{path}//{','.join(subfolders)}"


def binary_key(path: str) -> str:
    """Where a file is delivered in base64. Another option may want the same file as text."""
    return f"base64:{path}"


def read_folder(field: str, folder: str, read: Callable[[str], str]) -> dict[str, str]:
    """The YAML and JSON files directly in the folder, except hidden ones such as an editor's lock files."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise InvalidInput(field, f"cannot read {folder}: {error.strerror}.") from None
    texts, size = {}, 0
    for name in names:
        path = os.path.join(folder, name)
        if name.lower().endswith(_MANIFEST_SUFFIXES) and not name.startswith(".") and not os.path.isdir(path):
            texts[path] = read(path)
            size += len(texts[path])
            if size > MAX_FILE_BYTES:
                raise InvalidInput(
                    field, f"the files in {folder} are larger than the limit of {MAX_FILE_BYTES >> 20} MiB."
                )
    return texts


def read_bytes(field: str, path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with open(path, "rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InvalidInput(field, f"cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise InvalidInput(field, "is not a path: it holds a NUL character.") from None
    if len(content) > limit:
        raise InvalidInput(field, f"{path} is larger than the limit of {limit >> 20} MiB.")
    return content


def decode(field: str, path: str, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(
            field, f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8."
        ) from None


def read_tree(field: str, root: str, subfolders: Sequence[str], read: Callable[[str], str]) -> dict[str, str]:
    """Reads a folder to any depth, as opm does: the text of each file that no .indexignore names, by path.

    `root` may be one file. With `subfolders` it is a bundle, and only the files directly in those are read,
    except hidden files, documentation and images.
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
