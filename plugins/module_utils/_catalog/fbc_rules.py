"""The rules by which `opm serve` refuses a file-based catalog. One bad package would stop all of them."""

from __future__ import annotations

import base64
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._engine.names import first_few, quoted
from .._kube.documents import check_documents
from .._kube.errors import InvalidInput
from .._kube.resources import Obj
from .fbc_schema import (
    BLOBS,
    BUNDLE,
    BUNDLE_OBJECT,
    CHANNEL,
    CSV_METADATA,
    DEPRECATIONS,
    PACKAGE,
    PROPERTY_VALUES,
    typed,
)
from .packages import heads_of
from .semantic_versions import parse_range, parse_version

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_CUSTOM_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9._-]*")
_HOST_PART = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_PATH_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE = re.compile(
    rf"(?:(?=[^/]*[.:]){_HOST_PART}(?:\.{_HOST_PART})*(?::[0-9]+)?/)?{_PATH_PART}(?:/{_PATH_PART})*"
    r"(?::\w[\w.-]{0,127})?(?:@(?:sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}))?",
    re.ASCII,
)
_IS_CSV = re.compile(rb'kind"?: ?"?ClusterServiceVersion')
# gRPC's default. One larger bundle would keep OLM from listing any bundle of the catalog.
MAX_REPLY_BYTES = 4 * 1024 * 1024
_MAX_PLAN_BYTES = 1400 * 1024  # etcd takes 1.5 MiB in one request, unless it is set to take more.
_MAX_IMAGE_LENGTH = 520
_MAX_RELEASE_LENGTH = 20
_KINDS = {CHANNEL: "channel", BUNDLE: "bundle"}


class Blob(NamedTuple):
    path: str
    fields: Obj
    line: bytes = b""  # As it is stored. Empty for a blob that we made or changed.

    def __str__(self) -> str:
        """The file, the package, and the channel or bundle."""
        package, kind = package_of(self.fields), _KINDS.get(str(self.fields.get("schema")))
        parts = [self.path, f"package {quoted(package)}" if package else ""]
        return ", ".join(
            filter(None, [*parts, f"{kind} {quoted(self.fields.get('name', ''))}" if kind else ""])
        )


def package_of(fields: Obj) -> str:
    return str(fields.get("name" if fields.get("schema") == PACKAGE else "package") or "")


def version_of(bundle: Obj) -> tuple[str, str]:
    """The version and the release; empty where the bundle's olm.package property is wrong."""
    value = next(
        (one.get("value") for one in bundle.get("properties", ()) if one.get("type") == PACKAGE), None
    )
    try:
        value = typed(value, PROPERTY_VALUES[PACKAGE])
    except InvalidInput:
        return "", ""
    return value.get("version", ""), value.get("release", "")


def is_image(text: str) -> bool:
    return len(text) <= _MAX_IMAGE_LENGTH and _IMAGE.fullmatch(text) is not None


def blob_faults(fields: Obj) -> Iterator[str]:
    """What is wrong with one blob, whatever the others hold."""
    schema = fields["schema"]
    if schema not in BLOBS:
        for key in ("schema", "package"):
            if fields.get(key) and not _CUSTOM_NAME.fullmatch(fields[key]):
                yield f"the {key} {quoted(fields[key])} may have only letters, digits, '.', '_' and '-'"
        return
    for key in {PACKAGE: ("name", "defaultChannel"), DEPRECATIONS: ("package",)}.get(
        schema, ("package", "name")
    ):
        if not fields.get(key):
            yield f"{key} is missing from an {schema} blob"
    try:
        if schema == PACKAGE:
            if fields["name"] and not _DNS_LABEL.fullmatch(fields["name"]):
                yield "the name must be at most 63 lower-case letters, digits and '-'"
            _decoded("icon.base64data", fields.get("icon", {}).get("base64data", ""))
        elif schema == CHANNEL:
            yield from _channel_faults(fields.get("entries", []))
        elif schema == BUNDLE:
            yield from _bundle_faults(fields)
    except InvalidInput as error:
        yield error.message.rstrip(".")


def _decoded(field: str, text: str) -> bytes:
    try:
        return base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        raise InvalidInput(field, "is not base64.") from None


def _channel_faults(entries: Sequence[Obj]) -> Iterator[str]:
    for name, count in Counter(entry.get("name", "") for entry in entries).items():
        if count > 1 or not name:
            yield f"the entry {quoted(name)} is given twice" if name else "an entry has no name"
    for entry in entries:
        if "" in entry.get("skips", ()):
            yield f"the entry {quoted(entry.get('name'))} has an empty name in skips"
        try:
            parse_range(entry.get("skipRange") or "0.0.0")
        except ValueError:
            wrong = f"the skipRange {quoted(entry['skipRange'])} of {quoted(entry.get('name'))}"
            yield f"{wrong} is not a range such as '>=1.0.0 <1.2.0'"


def _bundle_faults(bundle: Obj) -> Iterator[str]:
    counts: Counter[str] = Counter()
    sent = 0
    for index, one in enumerate(bundle.get("properties", ())):
        kind, place = one.get("type", ""), f"properties[{index}].value"
        counts[kind] += 1
        if "value" not in one:
            raise InvalidInput(place, "is required.")
        value = typed(one["value"], PROPERTY_VALUES[kind], place) if kind in PROPERTY_VALUES else {}
        if kind == PACKAGE:
            yield from _version_faults(bundle, value)
        elif kind == BUNDLE_OBJECT:
            manifest = _decoded(f"{place}.data", value.get("data", ""))
            sent += len(manifest) * (2 if _IS_CSV.search(manifest) else 1)  # opm sends the CSV twice.
            if not manifest.lstrip().startswith(b"{"):
                check_documents(f"{place}.data", manifest.decode(errors="replace"), secret=True)
    if counts[PACKAGE] != 1:
        yield f"it needs exactly one {PACKAGE} property, and has {counts[PACKAGE]}"
    if sent > MAX_REPLY_BYTES and not bundle.get("image"):
        limit = f"the {MAX_REPLY_BYTES >> 20} MiB that OLM takes in one reply"
        yield f"its manifests, with the CSV counted twice, are larger than {limit}; give it a bundle image"
    if counts[CSV_METADATA] > 1:
        yield f"it has more than one {CSV_METADATA} property"
    if not (bundle.get("image") or counts[BUNDLE_OBJECT]):
        yield f"it has neither an image nor {BUNDLE_OBJECT} properties"
    for image in [
        bundle.get("image"),
        *(related.get("image") for related in bundle.get("relatedImages", ())),
    ]:
        if image and not is_image(image):
            yield f"{quoted(image)} is not an image such as quay.io/team/bundle:v1"


def bundle_warnings(bundle: Obj) -> Iterator[str]:
    """For a valid bundle. Without an image, OLM copies its manifests into the InstallPlan."""
    values = (one["value"] for one in bundle.get("properties", ()) if one.get("type") == BUNDLE_OBJECT)
    size = sum(len((value or {}).get("data") or "") for value in values) * 3 // 4
    if size > _MAX_PLAN_BYTES and not bundle.get("image"):
        limit = "OLM cannot store an InstallPlan above etcd's limit, 1.5 MiB by default"
        yield f"its manifests take {size / 2**20:.1f} MiB, and {limit}; give it a bundle image."


def _version_faults(bundle: Obj, value: Obj) -> Iterator[str]:
    version, release = value.get("version", ""), value.get("release", "")
    if value.get("packageName") != bundle["package"]:
        yield f"its {PACKAGE} property names the package {quoted(value.get('packageName', ''))}"
    if not _is_version(version):
        yield f"the version {quoted(version)} is not a semantic version such as 1.0.0"
    elif release:
        if (
            "+" in version + release
            or len(release) > _MAX_RELEASE_LENGTH
            or not _is_version(f"0.0.0-{release}")
        ):
            yield f"the release {quoted(release)} must be short, like 1 or 2.el9, and the version without a +"
        elif bundle["name"] != (name := f"{bundle['package']}-v{version}-{release}"):
            yield f"with a release, its name must be {quoted(name)}"


def _is_version(text: str) -> bool:
    try:
        parse_version(text)
    except ValueError:
        return False
    return True


def package_faults(blobs: Sequence[Blob]) -> Iterator[str]:
    """What is wrong between the blobs of one package."""
    named: dict[str, dict[str, Blob]] = {schema: {} for schema in BLOBS}
    for blob in blobs:
        schema = blob.fields["schema"]
        first = named[schema].setdefault(blob.fields["name"] if schema in _KINDS else "", blob)
        if first is not blob:
            yield f"{blob}: this {schema} blob is a duplicate of one in {first.path}"
    package, channels, bundles = named[PACKAGE].get(""), named[CHANNEL], named[BUNDLE]
    if package is None:
        yield f"{blobs[0]}: the package has no {PACKAGE} blob"
    elif (default := package.fields.get("defaultChannel")) and default not in channels:
        existing = first_few(sorted(channels)) or "none"
        yield f"{package}: the default channel {quoted(default)} is not among its channels ({existing})"
    listed: set[str] = set()
    for channel in channels.values():
        entries = [entry for entry in channel.fields.get("entries", ()) if entry.get("name")]
        listed.update(entry["name"] for entry in entries)
        if missing := [quoted(entry["name"]) for entry in entries if entry["name"] not in bundles]:
            yield f"{channel}: there is no {BUNDLE} blob for {first_few(missing)}"
        if fault := _graph_fault(entries):
            yield f"{channel}: {fault}"
    by_version: dict[str, str] = {}
    for name, bundle in bundles.items():
        if name not in listed:
            yield f"{bundle}: it is in no channel"
        version = "-".join(filter(None, version_of(bundle.fields)))
        if version and by_version.setdefault(version, name) != name:
            yield f"{bundle}: {quoted(by_version[version])} has the version {quoted(version)} too"
    for blob in named[DEPRECATIONS].values():
        yield from (f"{blob}: {fault}" for fault in _deprecation_faults(blob.fields, named))


def _graph_fault(entries: Sequence[Obj]) -> str:
    """From the one head, `replaces` must lead to every entry that is not skipped."""
    if not entries:
        return "it has no entries"
    heads = heads_of(entries)
    if not heads:
        return "it has no head, because its entries replace or skip each other in a cycle"
    if len(heads) > 1:
        return f"it has several heads, {first_few(heads)}; all but one must be named in replaces or skips"
    replaces = {entry["name"]: entry.get("replaces", "") for entry in entries}
    skipped = {name for entry in entries for name in entry.get("skips", ())}
    reached, name = set(), heads[0]
    while name in replaces and name not in skipped:
        if name in reached:
            return f"its entries replace each other in a cycle, through {name}"
        reached.add(name)
        name = replaces[name]
    unreached = sorted(replaces.keys() - reached - skipped)
    return f"no upgrade leads from {first_few(unreached)} to the head {heads[0]}" if unreached else ""


def _deprecation_faults(fields: Obj, named: dict[str, dict[str, Blob]]) -> Iterator[str]:
    seen = set()
    for entry in fields.get("entries", ()):
        schema, name = (entry.get("reference", {}).get(key, "") for key in ("schema", "name"))
        subject = f"the deprecation of {quoted(f'{schema} {name}'.strip())}"
        if schema == DEPRECATIONS or name not in named.get(schema, ()):
            yield f"{subject} must name a channel or a bundle that exists, or {PACKAGE} without a name"
        elif (schema, name) in seen:
            yield f"{subject} is given twice"
        elif not entry.get("message"):
            yield f"{subject} has no message"
        seen.add((schema, name))
