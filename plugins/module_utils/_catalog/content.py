"""Predicts how `configmap-server` reads a ConfigMap, so that content that crashes it is never rolled out."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._engine.names import at_most
from .._engine.schema import Schema
from .._kube.errors import InvalidInput
from . import content_schema as schemas
from .go_yaml import load_config_map_key
from .model import CONTENT_KEYS, CRDS_KEY, CSVS_KEY, PACKAGES_KEY
from .packages import Channel, Package, Packages

MAX_BYTES = 1024 * 1024  # The API server stores no larger ConfigMap.
MAX_ENTRIES = 10_000
MAX_MESSAGES = 50

_NUMBER = r"(0|[1-9][0-9]*)"
_SUFFIX = r"(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}{_SUFFIX}")
_COMPARISON = re.compile(rf"([<>=!]=?)?{_NUMBER}\.({_NUMBER}\.({_NUMBER}{_SUFFIX}|x)|x(\.x)?)")


@dataclass
class ContentReport:
    errors: list[str] = field(default_factory=list)  # The server would exit.
    warnings: list[str] = field(default_factory=list)  # It would serve, but probably not what was meant.
    packages: list[str] = field(default_factory=list)  # What it would serve. Empty if there are errors.
    losses: list[str] = field(default_factory=list)  # It would serve, and silently drop part of the text.


def check_content(data: Mapping[str, str]) -> ContentReport:
    """Checks the `data` of a catalog's ConfigMap. Bad content is reported, never raised."""
    if sum(len(text) for text in data.values() if isinstance(text, str)) > MAX_BYTES:
        return ContentReport(["the data is larger than the 1 MiB that a ConfigMap holds"])
    report = ContentReport()
    crds, csvs, packages = (_read_list(data, key, report) for key in CONTENT_KEYS)
    if not report.errors:
        _Checker(report).check(crds, csvs, packages)
    served = [] if report.errors else report.packages
    return ContentReport(
        _shortened(report.errors), _shortened(report.warnings), served, _shortened(report.losses)
    )


def packages_in(data: Mapping[str, str]) -> Packages:
    """What the server would offer. Whatever is wrong in the content is passed over."""
    csvs, listed = (_read_list(data, key, ContentReport()) for key in (CSVS_KEY, PACKAGES_KEY))
    entries, versions = {}, {}
    for entry in filter(lambda one: isinstance(one, dict), csvs):
        meta = schemas.decode(entry, schemas.CSV, "", []).get("metadata", {})
        spec, name = schemas.decode(entry.get("spec"), schemas.CSV_SPEC, "", []), meta.get("name", "")
        edges = {"replaces": spec.get("replaces", ""), "skips": spec.get("skips", [])}
        entries[name] = {"name": name, **edges, "skipRange": meta.get("annotations", {}).get("olm.skipRange")}
        versions[name] = spec.get("version", "")

    def channel(head: str) -> Channel:
        chain, name = {}, head
        while name in entries and name not in chain:
            chain[name] = entries[name]
            name = entries[name]["replaces"]
        return Channel(head, list(chain.values()))

    packages = {}
    for package in (schemas.decode(entry, schemas.PACKAGE, "", []) for entry in listed):
        channels = {
            one.get("name", ""): channel(one.get("currentCSV", "")) for one in package.get("channels", [])
        }
        default = next(iter(channels)) if len(channels) == 1 else package.get("defaultChannel", "")
        packages[package.get("packageName", "")] = Package(default, channels, versions)
    return packages


def _shortened(messages: list[str]) -> list[str]:
    return at_most(list(dict.fromkeys(messages)), MAX_MESSAGES, "and {} more")


def _read_list(data: Mapping[str, str], key: str, report: ContentReport) -> list[Any]:
    if key not in data:
        alike = [other for other in data if str(other).lower() == key.lower()]
        hint = f"{alike[0]!r} differs in letter case" if alike else "an empty string will do"
        report.errors.append(f"key {key} is missing ({hint})")
        return []
    text = "" if data[key] is None else data[key]
    if not isinstance(text, str):
        report.errors.append(
            f"key {key} must be text that holds a YAML list; write it as a block after '{key}: |'"
        )
        return []
    try:
        document = load_config_map_key(key, text)
    except InvalidInput as error:
        report.errors.append(f"key {key} {error.cause.removesuffix('.')}")
        return []
    if document.followed_by_more:
        report.losses.append(
            f"key {key} holds more than one YAML document, and only the first is read; join the lists"
        )
    report.losses += [
        f"key {key} has the duplicate key {name[:80]!r} at line {line}; remove one, or add a missing '- '"
        for name, line, _first_line in document.duplicate_keys
        if name != "<<"  # The server applies every merge.
    ]
    if isinstance(document.value, list) and len(document.value) > MAX_ENTRIES:
        report.errors.append(f"key {key} has more than the limit of {MAX_ENTRIES:,} entries")
        return []
    return schemas.decode(document.value, schemas.ENTRIES, f"key {key}", report.errors)


def _shown(name: str) -> str:
    """Quote a name, cut to the longest that Kubernetes allows, as it may be repeated in many messages."""
    return repr(name[:253])


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


def _is_range(text: str) -> bool:
    for alternative in text.split("||"):
        comparisons = re.sub(r"(?<=[<>=]) +", "", alternative).split()
        if not comparisons or not all(_COMPARISON.fullmatch(comparison) for comparison in comparisons):
            return False
    return True


class _Checker:
    """Takes in CRDs, CSVs and packages in the server's order, as each refers to the one before."""

    def __init__(self, report: ContentReport) -> None:
        self._report = report
        self._apis: set[tuple[str, ...]] = set()
        self._replaces: dict[str, str] = {}
        self._package_of: dict[str, str] = {}
        self._skipped: set[str] = set()
        self._seen_properties: set[str] = set()

    def check(self, crds: list[Any], csvs: list[Any], packages: list[Any]) -> None:
        for index, crd in enumerate(crds):
            self._add_crd(crd, f"{CRDS_KEY}[{index}]")
        for index, csv in enumerate(csvs):
            self._add_csv(csv, f"{CSVS_KEY}[{index}]")
        names = Counter(
            self._add_package(package, f"{PACKAGES_KEY}[{index}]") for index, package in enumerate(packages)
        )
        for name in (name for name, count in names.items() if count > 1):
            self._report.losses.append(
                f"package {_shown(name)} is listed more than once; join its channels in one entry"
            )
        for name in self._replaces:
            if name not in self._package_of and name not in self._skipped:
                self._warn(f"CSV {_shown(name)}", "is in no channel, so it is not served")
        self._report.packages = sorted(names)

    def _fail(self, subject: str, cause: str) -> None:
        self._report.errors.append(f"{subject}: {cause}")

    def _warn(self, subject: str, cause: str) -> None:
        self._report.warnings.append(f"{subject}: {cause}")

    def _decode(self, value: Any, schema: Schema, subject: str, path: str) -> Any:
        errors: list[str] = []
        decoded = schemas.decode(value, schema, path, errors)
        self._report.errors.extend(f"{subject}: {error}" for error in errors)
        return decoded

    def _decode_entry(self, entry: Any, schema: Schema, noun: str, position: str) -> tuple[Any, str]:
        """The decoded CRD, CSV or package, and what to call it in messages."""
        errors: list[str] = []
        decoded = schemas.decode(entry, schema, "", errors)
        name = decoded.get("packageName") or decoded.get("metadata", {}).get("name")
        subject = f"{noun} {_shown(name)}" if name else position
        self._report.errors += [f"{subject}: {error}" for error in errors]
        return decoded, subject

    def _add_crd(self, entry: Any, position: str) -> None:
        crd, subject = self._decode_entry(entry, schemas.CRD, "CRD", position)
        if crd.get("kind") != "CustomResourceDefinition":
            self._warn(subject, "lacks 'kind: CustomResourceDefinition', so no CSV provides its API")
        spec = crd.get("spec", {})
        names = spec.get("names", {})
        for version in spec.get("versions", [{"name": spec["version"]}] if spec.get("version") else []):
            api = (
                names.get("plural", ""),
                spec.get("group", ""),
                version.get("name", ""),
                names.get("kind", ""),
            )
            if api in self._apis:
                self._fail(subject, f"version {_shown(api[2])} is listed twice")
            self._apis.add(api)

    def _add_csv(self, entry: Any, position: str) -> None:
        csv, subject = self._decode_entry(entry, schemas.CSV, "CSV", position)
        if not isinstance(entry, dict):
            if entry is None:
                self._fail(subject, "the entry is empty")
            return
        name = csv.get("metadata", {}).get("name", "")
        if not name:
            self._fail(subject, "metadata.name is missing")
        elif name in self._replaces:
            self._fail(subject, "is listed twice")
        if csv.get("kind") != "ClusterServiceVersion":
            self._fail(subject, "lacks 'kind: ClusterServiceVersion'")
        if "spec" not in entry:
            self._fail(subject, "spec is missing")
        spec = self._decode(entry.get("spec"), schemas.CSV_SPEC, subject, "spec")
        if "install" not in self._decode(entry.get("spec"), schemas.CSV_INSTALL, subject, "spec"):
            self._warn(subject, "spec.install is missing, so it cannot be installed")
        if not _SEMVER.fullmatch(spec.get("version", "")):
            self._warn(subject, "spec.version is missing or is not a semantic version such as 1.2.0")
        self._check_apis(spec.get("customresourcedefinitions", {}), subject)
        services = schemas.decode(entry.get("spec"), schemas.CSV_API_SERVICES, "", []).get(
            "apiservicedefinitions", {}
        )
        if any(None in apis for apis in services.values()):
            self._fail(subject, "spec.apiservicedefinitions has an empty entry")
        self._check_annotations(csv.get("metadata", {}).get("annotations", {}), subject)
        self._skipped.update(spec.get("skips", []))
        if name:
            self._replaces[name] = spec.get("replaces", "")

    def _check_apis(self, definitions: dict[str, Any], subject: str) -> None:
        for relation, apis in definitions.items():
            for api in apis:
                name, version, kind = (api.get(key, "") for key in ("name", "version", "kind"))
                plural, dot, group = name.partition(".")
                if not dot:
                    self._fail(subject, f"{relation} CRD {_shown(name)} must be named <plural>.<group>")
                elif relation == "owned" and (plural, group, version, kind) not in self._apis:
                    described = f"{_shown(name)} (version {_shown(version)}, kind {_shown(kind)})"
                    self._fail(subject, f"owned CRD {described} is not in {CRDS_KEY}")

    def _check_annotations(self, annotations: dict[str, str], subject: str) -> None:
        if annotations.get("olm.substitutesFor"):
            self._fail(subject, "the server refuses the annotation olm.substitutesFor")
        if annotations.get("olm.skipRange") and not _is_range(annotations["olm.skipRange"]):
            self._warn(subject, "olm.skipRange is not a version range such as '>=1.0.0 <1.2.0'")
        # Once for each text: through an alias, thousands of CSVs can share a long one.
        if (properties := annotations.get("olm.properties", "[]")) not in self._seen_properties:
            self._seen_properties.add(properties)
            self._check_properties(properties, subject)

    def _check_properties(self, text: str, subject: str) -> None:
        try:
            properties = json.loads(text, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            self._fail(subject, f"olm.properties is not JSON: {error}")
            return
        if isinstance(properties, list) and len(properties) > MAX_ENTRIES:
            self._fail(subject, f"olm.properties has more than the limit of {MAX_ENTRIES:,} entries")
            return
        for index, item in enumerate(self._decode(properties, schemas.PROPERTIES, subject, "olm.properties")):
            if schema := schemas.PROPERTY_VALUES.get(item.get("type")):
                if "value" not in map(str.lower, properties[index]):
                    self._fail(subject, f"olm.properties[{index}] has no value")
                self._decode(item.get("value"), schema, subject, f"olm.properties[{index}].value")

    def _add_package(self, entry: Any, position: str) -> str:
        errors_before = len(self._report.errors)
        package, subject = self._decode_entry(entry, schemas.PACKAGE, "package", position)
        name, well_typed = package.get("packageName", ""), len(self._report.errors) == errors_before
        if not name:
            self._warn(subject, "packageName is missing")
        channels = package.get("channels", [])
        if well_typed:
            self._check_channel_names(
                [channel.get("name", "") for channel in channels], package.get("defaultChannel", ""), subject
            )
            for channel in channels:
                self._follow(
                    channel.get("currentCSV", ""),
                    name,
                    f"{subject}, channel {_shown(channel.get('name', ''))}",
                )
        return name

    def _check_channel_names(self, names: list[str], default: str, subject: str) -> None:
        for name in (name for name, count in Counter(names).items() if count > 1):
            self._fail(subject, f"channel {_shown(name)} is listed twice")
        if not names:
            self._fail(subject, "has no channels")
        elif len(names) > 1 and default not in names:
            given = (
                f"{_shown(default)} is not one of its channels"
                if default
                else "is needed to choose between its channels"
            )
            self._fail(subject, f"defaultChannel {given}")
        elif default and default not in names:
            self._warn(
                subject,
                f"defaultChannel {_shown(default)} is ignored, as its only channel is {_shown(names[0])}",
            )

    def _follow(self, head: str, package: str, subject: str) -> None:
        """Walk a channel's `replaces` chain as far as the part that another channel has already walked."""
        if head not in self._replaces:
            self._fail(subject, f"currentCSV {_shown(head)} is not in {CSVS_KEY}")
            return
        chain: set[str] = set()
        name = head
        while name not in self._package_of:
            self._package_of[name] = package
            chain.add(name)
            older = self._replaces[name]
            if older in chain:
                self._fail(subject, f"CSV {_shown(name)} replaces {_shown(older)}, which makes a cycle")
            elif older and older not in self._replaces:
                self._fail(
                    subject, f"CSV {_shown(name)} replaces {_shown(older)}, which is not in {CSVS_KEY}"
                )
            if older not in self._replaces:
                return
            name = older
        if self._package_of[name] != package:
            self._warn(
                f"CSV {_shown(name)}",
                f"is in two packages, {_shown(self._package_of[name])} and {_shown(package)}",
            )
