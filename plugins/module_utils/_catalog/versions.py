"""A version of a catalog's content, stored in immutable ConfigMaps that are named by its digest.

A pod reads only these, so a pod that starts again serves what it served before.
"""

from __future__ import annotations

import base64
import gzip
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, Obj, Ref, is_terminating, labels_of
from . import metadata
from .model import Catalog

PART_BYTES = 900 * 1024  # A ConfigMap holds 1 MiB.
MAX_PARTS = 72
PLAIN_KEY = "catalog.json"


class Version(NamedTuple):
    digest: str
    parts: int = 1  # How many ConfigMaps hold it.
    size: int = 0  # In bytes, before compression.
    # Of the compressed bytes, and empty if they are not compressed. Two builds of zlib may compress the same
    # text differently, and their parts must never be joined.
    checksum: str = ""
    payloads: Sequence[Obj] = ()  # The data of each ConfigMap; empty if they are stored already.

    def refs(self, catalog: Catalog) -> list[Ref]:
        return [part_ref(catalog, self.digest, number) for number in range(self.parts)]

    def key(self, number: int) -> str:
        return f"part-{number:03}" if self.checksum else PLAIN_KEY

    @property
    def annotation(self) -> str:
        return metadata.encode({"parts": self.parts, "size": self.size, "checksum": self.checksum})


def part_ref(catalog: Catalog, digest: str, number: int = 0) -> Ref:
    return catalog.sibling(CONFIG_MAP, f"-{digest}-{number}")


def pack(digest: str, text: bytes) -> Version:
    """Text that fits one ConfigMap stays readable, and needs no shell in the server's image."""
    if len(text) <= PART_BYTES:
        return Version(digest, 1, len(text), payloads=[{"data": {PLAIN_KEY: text.decode()}}])
    packed = gzip.compress(text, compresslevel=6, mtime=0)
    starts = range(0, len(packed), PART_BYTES)
    if len(starts) > MAX_PARTS:
        limit = f"{MAX_PARTS * PART_BYTES >> 20} MiB"
        raise Failure(
            Reason.CONFIG_MAP_ERROR, f"Compressed, the content is larger than the limit of {limit}."
        )
    version = Version(digest, len(starts), len(text), metadata.text_digest(packed))
    payloads = [
        {"binaryData": {version.key(number): base64.b64encode(packed[start : start + PART_BYTES]).decode()}}
        for number, start in enumerate(starts)
    ]
    return version._replace(payloads=payloads)


def copy_of(digest: str, data: Mapping[str, str]) -> Version:
    """The version for a three-key ConfigMap."""
    return Version(digest, payloads=[{"data": dict(data)}])


def unpack(version: Version, config_maps: Sequence[Obj]) -> bytes | None:
    """The text that `pack` was given; None if someone has replaced a part."""
    try:
        if version.checksum:
            parts = (one["binaryData"][version.key(number)] for number, one in enumerate(config_maps))
            text = gzip.decompress(b"".join(map(base64.b64decode, parts)))
        else:
            text = config_maps[0]["data"][PLAIN_KEY].encode()
    except (LookupError, OSError, EOFError, zlib.error):
        return None
    return text if metadata.text_digest(text) == version.digest else None


def digest_of(config_map: Obj | None) -> str:
    """The version that the ConfigMap is a part of; empty for any other, such as a copy that someone made."""
    digest, catalog = labels_of(config_map).get(metadata.VERSION), metadata.catalog_of(config_map)
    is_part = digest and config_map and config_map["metadata"]["name"].startswith(f"{catalog}-{digest}-")
    return digest if digest and is_part else ""


def stored_version(catalog: Catalog, digest: str, config_maps: Iterable[Obj]) -> Version | None:
    """None unless every part is among `config_maps`, of which the metadata is enough."""
    packings = {
        one["metadata"]["name"]: metadata.json_annotation(one, metadata.PACKING)
        for one in config_maps
        if digest_of(one) == digest and not is_terminating(one)
    }
    packing = packings.get(part_ref(catalog, digest).name, {})
    parts, size, checksum = (packing.get(key) for key in ("parts", "size", "checksum"))
    if not (isinstance(parts, int) and isinstance(size, int) and isinstance(checksum, str)):
        return None
    version = Version(digest, min(parts, MAX_PARTS), size, checksum)
    return version if all(packings.get(ref.name) == packing for ref in version.refs(catalog)) else None
