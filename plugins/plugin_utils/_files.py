"""The controller's files: finds and reads those that options name, and saves those that tasks pass on."""

from __future__ import annotations

import base64
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Callable

import yaml
from ansible import constants
from ansible.errors import AnsibleError
from ansible.parsing.vault import is_encrypted

from ..module_utils._kube.documents import load_documents
from ..module_utils._kube.errors import Failure, InvalidInput
from ..module_utils._kube.files import (
    MAX_FILE_BYTES,
    MAX_TREE_BYTES,
    Files,
    binary_key,
    decode,
    read_bytes,
    read_folder,
    read_tree,
    tree_key,
)
from ..module_utils._kube.kubeconfig import paths_in

Decrypt = Callable[[bytes], bytes]
# Takes an option's field, Ansible's folder for it, and the path as written. Returns the module's path.
_Finder = Callable[[str, str, str], str]

_COLLECTION = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
_OUR_FOLDERS = tuple(os.path.join(_COLLECTION, folder, "") for folder in ("roles", "playbooks"))


def is_in_collection(path: str) -> bool:
    """Whether the path lies in one of this collection's roles or playbooks."""
    return os.path.join(os.path.realpath(path), "").startswith(_OUR_FOLDERS)


class FileSearch:
    """Makes path options absolute. `texts` collects the files that the module could not read by itself."""

    def __init__(self, bases: Sequence[str], decrypt: Decrypt, *, local: bool) -> None:
        self._bases = list(dict.fromkeys(bases))
        self._decrypt = decrypt
        self._local = local
        self.texts: dict[str, Any] = {}  # The argument for `Files`.

    def resolve(
        self,
        spec: Mapping[str, Any],
        arguments: Any,
        folders: Mapping[str, str],
        place: str = "",
        prefix: str = "",
    ) -> None:
        """Changes `arguments` in place. It skips values of the wrong type, which validation reports later.

        `folders` are the entry's `controller_files`. In a suboption, `place` is like "configmaps." and
        `prefix` like "configmaps[0].".
        """
        if not isinstance(arguments, dict):
            return
        for name, option in spec.items():
            for spelling in filter(arguments.get, (name, *option.get("aliases", ()))):
                value, field, folder = arguments[spelling], prefix + name, folders.get(place + name)
                if "options" in option:
                    for index, item in enumerate(value) if isinstance(value, list) else [(None, value)]:
                        inner = f"{field}." if index is None else f"{field}[{index}]."
                        self.resolve(option["options"], item, folders, f"{place}{name}.", inner)
                elif folder is not None and option.get("type") == "dict":
                    deliver = partial(self._deferring_errors, self._binary_file)
                    for key, path in value.items() if isinstance(value, dict) else ():
                        value[key] = _each(path, deliver, f"{field}.{key}", folder)
                elif folder is not None:
                    find = partial(self._text_file, tree=option.get("context", {}).get("tree"))
                    arguments[spelling] = _each(value, partial(self._deferring_errors, find), field, folder)
                elif self._local and name == "kubeconfig" and paths_in(value):
                    arguments[spelling] = _each(paths_in(value), self._credential_file, field, "files")
                elif self._local and option.get("type") == "path":
                    arguments[spelling] = _each(value, self._credential_file, field, "files")

    def _candidates(self, folder: str, path: str) -> list[str]:
        path = os.path.expanduser(os.path.expandvars(path))
        places = (os.path.join(base, inner, path) for base in self._bases for inner in (folder, ""))
        return list(dict.fromkeys(map(os.path.abspath, places)))

    def _find(self, folder: str, path: str) -> str | None:
        return next(filter(os.path.exists, self._candidates(folder, path)), None)

    def _deferring_errors(self, find: _Finder, field: str, folder: str, path: str) -> str:
        """An error is handed to the module, which raises it only if it needs the file."""
        try:
            return find(field, folder, path)
        except Failure as error:
            self.texts[field] = {"cause": error.cause if isinstance(error, InvalidInput) else error.message}
            return field

    def _text_file(self, field: str, folder: str, path: str, tree: Sequence[str] | None) -> str:
        if "\n" in path:
            raise InvalidInput(field, "must be the path of a file, not its content.")
        found = self._find(folder, path)
        if found is None:
            raise InvalidInput(
                field, f"no such file; looked for {', '.join(self._candidates(folder, path))}."
            )

        def read(file: str) -> str:
            limit = MAX_FILE_BYTES if tree is None else MAX_TREE_BYTES
            return self._text(field, file, read_bytes(field, file, limit))

        if tree is not None:
            self.texts[tree_key(found, tree)] = read_tree(field, found, tree, read)
        elif os.path.isdir(found):
            self.texts[found] = {
                "cause": f"{found} is a folder; name a file.",
                "manifests": read_folder(field, found, read),
            }
        elif found not in self.texts:
            self.texts[found] = read(found)
        return found

    def _binary_file(self, field: str, folder: str, path: str) -> str:
        if Files().is_content(path):
            return path  # The module refuses it, without quoting it.
        found = self._find(folder, path)
        if found is None:
            # The path is not quoted, because it may be a password that was meant for `data`.
            places = ", ".join(self._candidates(folder, ""))
            raise InvalidInput(field, f"names no file. A relative path is looked for in {places}.")
        if binary_key(found) not in self.texts:
            content = self._decrypted(field, found, read_bytes(field, found))
            self.texts[binary_key(found)] = base64.b64encode(content).decode()
        return found

    def _credential_file(self, field: str, folder: str, path: str) -> str:
        """The module reads it, as the user it runs as, unless it is vaulted."""
        found = self._find(folder, path)
        if found is None:
            return path if path.startswith("~") or "\n" in path else self._candidates(folder, path)[-1]
        if (
            os.path.isfile(found)
            and os.access(found, os.R_OK)
            and is_encrypted(content := read_bytes(field, found))
        ):
            self.texts[found] = self._text(field, found, content)
        return found

    def _text(self, field: str, path: str, content: bytes) -> str:
        return decode(field, path, self._decrypted(field, path, content))

    def _decrypted(self, field: str, path: str, content: bytes) -> bytes:
        try:
            return self._decrypt(content) if is_encrypted(content) else content
        except AnsibleError:
            raise InvalidInput(field, f"{path} is vaulted, and no vault password given opens it.") from None


def _each(value: Any, find: _Finder, field: str, folder: str) -> Any:
    if isinstance(value, list):
        return [find(field, folder, item) if item and isinstance(item, str) else item for item in value]
    return find(field, folder, value) if isinstance(value, str) else value


def save_json(value: Any) -> str:
    """The path of a new private file, for a later task. Ansible removes its folder when the playbook ends."""
    with tempfile.NamedTemporaryFile(
        "w", suffix=".json", dir=constants.DEFAULT_LOCAL_TMP, delete=False
    ) as file:
        file.write(json.dumps(value))
    return file.name


def read_variable_file(field: str, path: str, decrypt: Decrypt) -> tuple[str, str]:
    """The file's absolute path and its text, decrypted if it is vaulted."""
    search, arguments = FileSearch([os.getcwd()], decrypt, local=True), {field: path}
    search.resolve({field: {"type": "path"}}, arguments, {field: ""})
    return arguments[field], Files(search.texts).read(field, arguments[field])


def parse_variable_file(path: str, text: str) -> list[Any]:
    """Refuses a key that is given twice. Ansible would keep the last value, and only warn."""
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # It ignores Ansible's tags, such as !vault.
    return load_documents(path, text, secret=True, unique_keys=True, loader=loader)
