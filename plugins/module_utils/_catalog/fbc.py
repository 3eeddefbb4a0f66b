"""Turns the files of a file-based catalog into the one JSON text that we store, or refuses them.

The text does not depend on how the files are named, ordered or formatted.
"""

from __future__ import annotations

import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .._engine.names import first_few, grouped, quoted, suggestion
from .._kube.errors import Failure, InvalidInput
from .._kube.files import IGNORE_FILE, MAX_TREE_BYTES
from .._kube.reasons import Reason
from .._kube.resources import Obj
from .bundles import channel_blobs, render_bundle
from .fbc_rules import Blob, blob_faults, bundle_warnings, package_faults, package_of, version_of
from .fbc_schema import BLOB, BLOBS, BUNDLE, CHANNEL, PACKAGE, typed
from .go_yaml import canonical_json, documents_in
from .metadata import text_digest
from .packages import Channel, Package, Packages, heads_of

_IGNORE_IT = f"If the file is not part of the catalog, name it in {IGNORE_FILE}."
# What the rules for a whole package need of a bundle. The rest is kept only as text.
_BUNDLE_SUMMARY = ("schema", "package", "name")
_Texts = tuple[tuple[str, str], ...]


class FileCatalog(NamedTuple):
    text: bytes  # One blob on each line.
    digest: str
    packages: Packages
    warnings: Sequence[str]


def load_catalog(
    field: str, files: Mapping[str, str], bundles: Mapping[str, Mapping[str, str]]
) -> FileCatalog:
    """`files` has the texts of `src` by path, and `bundles` the same for each bundle folder."""
    folders = tuple((folder, tuple(texts.items())) for folder, texts in bundles.items())
    return _load_catalog(field, tuple(files.items()), folders)


# The playbook watch gives the same texts to every pass, and a large catalog takes seconds to read.
@lru_cache(maxsize=64)
def _load_catalog(field: str, files: _Texts, bundles: tuple[tuple[str, _Texts], ...]) -> FileCatalog:
    collected = _Collector(field)
    for path, text in files:
        for number, document in enumerate(documents_in(f"{field}: {path}", text), 1):
            collected.add(path, number, document)
    rendered = []
    for folder, texts in bundles:
        blob, placement = render_bundle(field, folder, dict(texts))
        collected.add(folder, 1, blob)
        rendered.append(placement)
    blobs = channel_blobs(collected.blobs, rendered)

    by_package = grouped((package_of(one.fields), one) for one in blobs if one.fields["schema"] in BLOBS)
    faults = collected.faults + [
        fault for name in sorted(by_package) for fault in package_faults(by_package[name])
    ]
    if faults:
        raise InvalidInput(field, f"{first_few(faults, '; ')}.")
    warnings = [*dict.fromkeys(_unknown_schemas(blobs)), *collected.warnings]
    if not by_package:
        cause = first_few(warnings, " ") or f"No file has a blob with the schema {PACKAGE}."
        raise Failure(Reason.EMPTY, f"{field}: has no package to serve. {cause}")
    lines = sorted((package_of(one.fields), one.line or _line(field, one.fields)) for one in blobs)
    stored = b"".join(line for _package, line in lines)
    return FileCatalog(stored, text_digest(stored), _packages(one.fields for one in blobs), warnings)


class _Collector:
    """Checks each blob as it is read, so that only one bundle at a time is held as Python objects."""

    def __init__(self, field: str) -> None:
        self._field = field
        self._size = 0
        self.blobs: list[Blob] = []
        self.faults: list[str] = []
        self.warnings: list[str] = []

    def add(self, path: str, number: int, document: Any) -> None:
        where = f"{self._field}: {path}"
        if not isinstance(document, dict):
            raise InvalidInput(where, f"document {number} is not a mapping. {_IGNORE_IT}")
        try:
            fields = typed(document, BLOB)
            fields = typed(fields, BLOBS.get(fields.get("schema"), BLOB))
        except InvalidInput as error:
            raise InvalidInput(f"{self._field}: {Blob(path, document)}", error.message) from None
        if not fields.get("schema"):
            of_a_bundle = document.keys() & {"kind", "annotations"}
            advice = (
                f"A bundle folder goes in bundles, not in src. {_IGNORE_IT}" if of_a_bundle else _IGNORE_IT
            )
            raise InvalidInput(where, f"document {number} has no schema. {advice}")
        blob = Blob(path, {"name": "", "package": "", **fields} if fields["schema"] in BLOBS else fields)
        self.faults += [f"{blob}: {fault}" for fault in blob_faults(blob.fields)]
        line = _line(where, fields)
        if fields["schema"] == BUNDLE:
            if not self.faults:
                self.warnings += [f"{blob}: {words}" for words in bundle_warnings(fields)]
            versions = [one for one in fields.get("properties", ()) if one.get("type") == PACKAGE]
            blob = Blob(path, {**{key: blob.fields[key] for key in _BUNDLE_SUMMARY}, "properties": versions})
        self._size += len(line)
        if self._size > MAX_TREE_BYTES:
            raise InvalidInput(self._field, f"holds more than the limit of {MAX_TREE_BYTES >> 20} MiB.")
        self.blobs.append(blob._replace(line=line))


def _line(field: str, fields: Obj) -> bytes:
    """The order of these lists means nothing to opm."""
    if fields["schema"] == CHANNEL and "entries" in fields:
        entries = [
            {**one, "skips": sorted(one["skips"])} if "skips" in one else one for one in fields["entries"]
        ]
        fields = {**fields, "entries": entries}
    lists = ("entries", "properties", "relatedImages") if fields["schema"] in BLOBS else ()
    ordered = {
        key: sorted(fields[key], key=lambda item: canonical_json(field, item))
        for key in lists
        if key in BLOBS[fields["schema"]].fields and key in fields
    }
    return f"{canonical_json(field, {**fields, **ordered})}\n".encode()


def _unknown_schemas(blobs: Iterable[Blob]) -> Iterator[str]:
    for blob in blobs:
        schema = blob.fields["schema"]
        if schema.startswith(("olm.template.", "olm.semver")):
            yield f"{blob.path} is a template, and is not served. Use opm alpha render-template."
        elif schema not in BLOBS and schema.lower().startswith("olm"):
            hint = suggestion(schema, BLOBS)
            yield f"{blob.path} has the schema {quoted(schema)}, which opm ignores.{hint}"


def stored_packages(text: bytes) -> Packages:
    """The packages in a text that `load_catalog` made."""
    return _packages(map(json.loads, io.BytesIO(text)))


def _packages(blobs: Iterable[Obj]) -> Packages:
    defaults: dict[str, str] = {}
    channels: dict[str, dict[str, Channel]] = defaultdict(dict)
    versions: dict[str, dict[str, str]] = defaultdict(dict)
    for blob in blobs:
        if blob["schema"] == PACKAGE:
            defaults[blob["name"]] = blob["defaultChannel"]
        elif blob["schema"] == CHANNEL:
            channels[blob["package"]][blob["name"]] = Channel(heads_of(blob["entries"])[0], blob["entries"])
        elif blob["schema"] == BUNDLE:
            versions[blob["package"]][blob["name"]] = version_of(blob)[0]
    return {name: Package(default, channels[name], versions[name]) for name, default in defaults.items()}
