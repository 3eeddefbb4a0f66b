"""Finds and reads the files that options name, where a playbook's author expects them."""

from __future__ import annotations

import base64
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Callable

import yaml
from ansible.errors import AnsibleError
from ansible.parsing.vault import is_encrypted

from ..module_utils._kube.documents import load_documents
from ..module_utils._kube.errors import Failure, InvalidInput
from ..module_utils._kube.files import (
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
from ..module_utils._kube.resources import Obj

Decrypt = Callable[[bytes], bytes]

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

    def resolve(self, spec: Mapping[str, Any], arguments: Obj, controller_files: Mapping[str, str]) -> None:
        """Changes `arguments` in place. It skips values of the wrong type, which validation reports later."""
        self._walk(spec, arguments, controller_files, "", "")

    def _walk(
        self, spec: Mapping[str, Any], arguments: Any, folders: Mapping[str, str], place: str, prefix: str
    ) -> None:
        if not isinstance(arguments, dict):
            return
        for name, option in spec.items():
            for spelling in (name, *option.get("aliases", ())):
                value, field = arguments.get(spelling), prefix + name
                if not value:
                    continue
                if "options" in option:
                    items = enumerate(value) if isinstance(value, list) else [(None, value)]
                    for index, item in items:
                        inner = f"{field}." if index is None else f"{field}[{index}]."
                        self._walk(option["options"], item, folders, f"{place}{name}.", inner)
                elif place + name in folders and option.get("type") == "dict":
                    for key, path in value.items() if isinstance(value, dict) else ():
                        value[key] = self._each(
                            path, self._binary_file, f"{field}.{key}", folders[place + name]
                        )
                elif place + name in folders:
                    deliver = partial(self._delivered_file, tree=option.get("context", {}).get("tree"))
                    arguments[spelling] = self._each(value, deliver, field, folders[place + name])
                elif self._local and name == "kubeconfig" and paths_in(value):
                    arguments[spelling] = self._each(paths_in(value), self._local_file, field, "files")
                elif self._local and option.get("type") == "path":
                    arguments[spelling] = self._each(value, self._local_file, field, "files")

    @staticmethod
    def _each(value: Any, find: Callable[[str, str, str], str], field: str, folder: str) -> Any:
        if isinstance(value, list):
            return [find(field, folder, item) if item and isinstance(item, str) else item for item in value]
        return find(field, folder, value) if isinstance(value, str) else value

    def _candidates(self, folder: str, path: str) -> list[str]:
        path = os.path.expanduser(os.path.expandvars(path))
        places = (os.path.join(base, inner, path) for base in self._bases for inner in (folder, ""))
        return list(dict.fromkeys(map(os.path.abspath, places)))

    def _delivered_file(self, field: str, folder: str, path: str, tree: Sequence[str] | None) -> str:
        """An error is handed to the module, which raises it only if it needs the file."""
        try:
            return self._controller_file(field, folder, path, tree)
        except Failure as error:
            self.texts[field] = {"cause": error.cause if isinstance(error, InvalidInput) else error.message}
            return field

    def _controller_file(self, field: str, folder: str, path: str, tree: Sequence[str] | None) -> str:
        if "\n" in path:
            raise InvalidInput(field, "must be the path of a file, not its content.")
        candidates = self._candidates(folder, path)
        found = next(filter(os.path.exists, candidates), None)
        if found is None:
            raise InvalidInput(field, f"no such file; looked for {', '.join(candidates)}.")

        def read(file: str) -> str:
            return self._text(field, file, read_bytes(field, file))

        def read_large(file: str) -> str:
            return self._text(field, file, read_bytes(field, file, MAX_TREE_BYTES))

        if tree is not None:
            self.texts[tree_key(found, tree)] = read_tree(field, found, tree, read_large)
        elif os.path.isdir(found):
            self.texts[found] = {
                "cause": f"{found} is a folder; name a file.",
                "manifests": read_folder(field, found, read),
            }
        elif found not in self.texts:
            self.texts[found] = read(found)
        return found

    def _binary_file(self, field: str, folder: str, path: str) -> str:
        """Like `_delivered_file`, for a file that need not be text."""
        if Files().is_content(path):
            return path  # The module refuses it, without quoting it.
        candidates = self._candidates(folder, path)
        try:
            if (found := next(filter(os.path.exists, candidates), None)) is None:
                # The path is not quoted, because it may be a password that was meant for `data`.
                places = ", ".join(self._candidates(folder, ""))
                raise InvalidInput(field, f"names no file. A relative path is looked for in {places}.")
            if binary_key(found) not in self.texts:
                content = self._decrypted(field, found, read_bytes(field, found))
                self.texts[binary_key(found)] = base64.b64encode(content).decode()
        except InvalidInput as error:
            self.texts[field] = {"cause": error.cause}
            return field
        return found

    def _local_file(self, field: str, folder: str, path: str) -> str:
        """A credential file. The module reads it, as the user it runs as, unless it is vaulted."""
        candidates = self._candidates(folder, path)
        found = next(filter(os.path.exists, candidates), None)
        if found is None:
            return path if path.startswith("~") or "\n" in path else candidates[-1]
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


def read_variable_file(field: str, path: str, decrypt: Decrypt) -> tuple[str, str]:
    """The file's absolute path and its text, decrypted if it is vaulted."""
    search, arguments = FileSearch([os.getcwd()], decrypt, local=True), {field: path}
    search.resolve({field: {"type": "path"}}, arguments, {field: ""})
    return arguments[field], Files(search.texts).read(field, arguments[field])


def parse_variable_file(path: str, text: str) -> list[Any]:
    """Refuses a key that is given twice. Ansible would keep the last value, and only warn."""
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # It ignores Ansible's tags, such as !vault.
    return load_documents(path, text, secret=True, unique_keys=True, loader=loader)
