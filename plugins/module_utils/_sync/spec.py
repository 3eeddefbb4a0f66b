"""The options of resource_sync and resource_sync_info, and the `Spec` that they are turned into."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from .._engine import names
from .._engine.change import DATA_FIELDS
from .._engine.operator import OPERATOR_OPTION
from .._engine.ownership import MANAGED_BY_LABEL, ON_CONFLICT_OPTION, PREFIX
from .._engine.run import NARROWS
from .._engine.selectors import parse_selector
from .._kube.errors import InvalidInput
from .._kube.files import Files
from .._kube.resources import CONFIG_MAP, SECRET, Obj, Ref, Resource
from .._kube.settings import CONNECTION_OPTIONS
from .metadata import INLINE, KINDS
from .namespaces import Patterns, Selection, account_patterns, key_patterns, namespace_patterns
from .sources import TOKEN_TYPE, Source, chosen_keys, inline_object, lacking_key

DEFAULT_TIMEOUT = 300

_TEXT = {"type": "str"}
_TEXTS = {"type": "list", "elements": "str"}
_KIND = {"type": "str", "choices": ["Secret", "ConfigMap"]}
_STATE = {"type": "str", "choices": ["present", "absent"], "default": "present"}
_ON_MISSING_SOURCE = {"type": "str", "choices": ["fail", "keep", "delete"], "default": "fail"}
_ON_CONFLICT = {**ON_CONFLICT_OPTION, "choices": [*ON_CONFLICT_OPTION["choices"], "adopt_if_equal"]}


def _inherited(option: dict[str, Any]) -> dict[str, Any]:
    """The option without its default, so that the task's value applies where it is not given."""
    return {key: value for key, value in option.items() if key != "default"}


_KEYS = {
    "include_keys": {**_TEXTS, **NARROWS, "no_log": False},
    "rename_keys": {"type": "dict", "no_log": False},
}
_SOURCE = {
    "namespace": _TEXT,
    "name": _TEXT,
    "cluster": _TEXT,
    "data": {"type": "dict", "context": {"secret": True}},
    "files": {"type": "dict", "context": {"secret": True, "paths": True}},
}
_RULE = {
    "kind": {**_KIND, "required": True},
    "state": _STATE,
    "source": {"type": "dict", "options": _SOURCE},
    "sources": {
        "type": "list",
        "elements": "dict",
        "options": {**_SOURCE, "kind": _KIND, **_KEYS},
        "context": {"most": 500},
    },
    "bundle": {
        "type": "dict",
        "options": {
            "key": {**_TEXT, "required": True, "no_log": False},
            "drop_expired": {"type": "bool", "default": True},
        },
    },
    "destination": {
        "type": "dict",
        "required": True,
        "options": {
            "namespaces": {**_TEXTS, **NARROWS},
            "exclude": _TEXTS,
            "namespace_selector": {**_TEXT, **NARROWS},
            "name": _TEXT,
            "kind": _KIND,
            "type": _TEXT,
            "clusters": _TEXTS,
        },
    },
    **_KEYS,
    "labels": {"type": "dict"},
    "annotations": {"type": "dict"},
    "copy_labels": _TEXTS,
    "copy_annotations": _TEXTS,
    "on_missing_source": _inherited(_ON_MISSING_SOURCE),
    "on_conflict": _inherited(_ON_CONFLICT),
    "allow_empty": {"type": "bool", "default": False},
    "service_accounts": _TEXTS,
    "restart_consumers": {"type": "bool", "default": False},
}
_CLUSTER = {
    "name": {**_TEXT, "required": True},
    **{name: _inherited(option) for name, option in CONNECTION_OPTIONS.items()},
}

_ROLLOUT = {
    "waves": {"type": "list", "elements": "raw"},
    "timeout": {"type": "int", "default": DEFAULT_TIMEOUT},
    "on_failure": {"type": "str", "choices": ["stop", "rollback"], "default": "stop"},
}

_SHARED = {
    "rollout": {"type": "dict", "options": _ROLLOUT},
    "rules": {"type": "list", "elements": "dict", "options": _RULE, "context": {"most": 10_000}},
    "sync_set": _TEXT,
    "allowed_namespaces": {**_TEXTS, **NARROWS},
    "on_missing_source": _ON_MISSING_SOURCE,
    "on_conflict": _ON_CONFLICT,
    "clusters": {"type": "list", "elements": "dict", "options": _CLUSTER, "context": {"most": 500}},
}
SYNC_OPTIONS = {
    **_SHARED,
    "state": _STATE,
    "prune": {"type": "bool", "default": False},
    "prune_limit": {"type": "int", "default": 25},
    "operator": OPERATOR_OPTION,
}
INFO_OPTIONS = {**_SHARED, "prune": {"type": "bool"}}
CONTROLLER_FILES = {"rules.source.files": "files", "rules.sources.files": "files"}


class RolloutOptions(NamedTuple):
    waves: tuple[int | str, ...]  # Counts, and percentages such as "25%".
    timeout: int
    rolls_back: bool


class Bundle(NamedTuple):
    key: str
    drop_expired: bool


@dataclass(frozen=True, eq=False)
class Rule:
    field: str  # How errors name it: rules[3].
    sources: tuple[Source, ...]  # An absent rule may name some too, but neither reads nor deletes them.
    resource: Resource
    name: str
    selection: Selection
    clusters: tuple[str, ...] = ("",)
    absent: bool = False
    bundle: Bundle | None = None
    type: str = ""
    labels: Mapping[str, str] | None = None
    annotations: Mapping[str, str] | None = None
    copy_labels: Patterns | None = None
    copy_annotations: Patterns | None = None
    on_missing_source: str = "fail"
    on_conflict: str = "fail"
    allow_empty: bool = False
    service_accounts: Patterns | None = None
    restart_consumers: bool = False

    @cached_property
    def origins(self) -> tuple[Ref, ...]:
        """The sources as a copy's annotations name them."""
        return tuple(sorted({source.ref for source in self.sources}))

    @cached_property
    def objects(self) -> tuple[Ref, ...]:
        """The sources that lie in a cluster."""
        return tuple(ref for ref in self.origins if ref != INLINE)

    @property
    def reads(self) -> tuple[Ref, ...]:
        return () if self.absent else self.objects

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The rename_keys of all sources."""
        return {old: new for source in self.sources for old, new in source.rename_keys.items()}

    @cached_property
    def is_plain(self) -> bool:
        """Whether its copies are of one object, so that their annotations can say all about their data."""
        return len(self.sources) == len(self.objects) == 1 and not self.bundle


class Spec(NamedTuple):
    rules: tuple[Rule, ...]
    clusters: tuple[str, ...] = ("",)  # Those that may hold copies.
    sync_set: str = ""
    allowed: Patterns | None = None
    prune: bool = False
    prune_limit: int | None = None
    remove_set: bool = False
    source_only_clusters: frozenset[str] = frozenset()
    connections: tuple[Obj, ...] = ()  # The entries of `clusters`.
    rollout: RolloutOptions | None = None
    listing: bool = False  # resource_sync_info without rules.
    primary: str = ""  # Under the Ansible Operator, the custom resource that this task serves.
    primary_uid: str = ""
    primary_created: str = ""

    def allows(self, namespace: str) -> bool:
        return self.allowed is None or self.allowed.matches(namespace)

    @property
    def reads(self) -> set[Ref]:
        return {source for rule in self.rules for source in rule.reads}

    @property
    def allowed_names(self) -> frozenset[str] | None:
        """The allowed namespaces, where they are known without asking the cluster."""
        return self.allowed.names if self.allowed and not self.allowed.globs else None


def parse_spec(options: Obj, files: Files | None = None) -> Spec:
    """For resource_sync."""
    spec = _parse(options, files or Files())
    if options["rules"] is None and not spec.remove_set:
        raise InvalidInput("rules", "is required, unless state is absent.")
    return spec


def parse_info_spec(options: Obj, files: Files) -> Spec:
    """For resource_sync_info, which looks for the copies that no rule wants unless it is told not to."""
    listing = options["rules"] is None
    prune = listing or (bool(options["sync_set"]) and options["prune"] is not False)
    return _parse(options, files)._replace(prune=prune, listing=listing)


def _parse(options: Obj, files: Files) -> Spec:
    sync_set, remove_set = options["sync_set"], options.get("state") == "absent"
    if sync_set is not None and not names.check_label_value("sync_set", sync_set):
        raise InvalidInput("sync_set", "is empty. Give it a name, or leave it out.")
    if not sync_set and (options["prune"] or remove_set):
        option = "state: absent" if remove_set else "prune"
        raise InvalidInput("sync_set", f"is required with {option}, to say whose copies may be deleted.")
    if options["prune"] and options["rules"] == [] and not remove_set:
        raise InvalidInput(
            "rules", "is empty, so prune would delete every copy of the set. To mean that, use state: absent."
        )
    if options.get("prune_limit", 0) < 0:
        raise InvalidInput("prune_limit", "must not be negative.")

    allowed = options["allowed_namespaces"]
    allowed = None if allowed is None else namespace_patterns("allowed_namespaces", allowed)
    clusters = _cluster_names(options["clusters"] or [])
    task = _RuleContext(options, clusters, allowed, files)
    rules = tuple(_rule(f"rules[{index}]", rule, task) for index, rule in enumerate(options["rules"] or []))
    uses_own_cluster = options["clusters"] is None or any("" in rule.clusters for rule in rules)
    written = {cluster for rule in rules for cluster in rule.clusters}
    # Copies in a cluster that the rules only read come from another task, such as another host's.
    source_only = frozenset(ref.cluster for rule in rules for ref in rule.objects) - written
    return Spec(
        rules=rules,
        clusters=tuple(
            name for name in (("", *clusters) if uses_own_cluster else clusters) if name not in source_only
        ),
        source_only_clusters=source_only,
        sync_set=sync_set or "",
        allowed=allowed,
        prune=bool(options["prune"]) or remove_set,
        prune_limit=None if remove_set else options.get("prune_limit"),
        remove_set=remove_set,
        rollout=None if options["rollout"] is None or remove_set else _rollout(options["rollout"]),
        connections=tuple(options["clusters"] or ()),
    )


def _rollout(options: Obj) -> RolloutOptions:
    if options["timeout"] < 1:
        raise InvalidInput("rollout.timeout", "must be at least 1 second.")
    waves: list[int | str] = []
    for index, given in enumerate(options["waves"] or ()):
        size = re.fullmatch(r"([0-9]{1,9})|([0-9]{1,3}(?:\.[0-9]{1,9})?) *%", str(given).strip())
        if size and size[1] and int(size[1]) > 0:
            waves.append(int(size[1]))
        elif size and size[2] and 0 < float(size[2]) <= 100:
            waves.append(f"{size[2]}%")
        else:
            cause = 'must be a number of namespaces from 1, or a percentage up to 100 such as "25%".'
            raise InvalidInput(f"rollout.waves[{index}]", cause)
    return RolloutOptions(tuple(waves), options["timeout"], options["on_failure"] == "rollback")


def _cluster_names(entries: list[Obj]) -> tuple[str, ...]:
    seen: list[str] = []
    for index, entry in enumerate(entries):
        name = entry["name"]
        if not (name[:1].isalnum() and name.isprintable() and len(name) <= 253):
            raise InvalidInput(
                f"clusters[{index}].name",
                "must start with a letter or digit, and be one line of at most 253.",
            )
        if name in seen:
            raise InvalidInput(
                f"clusters[{index}].name",
                f"{names.quoted(name)} is also the name of clusters[{seen.index(name)}].",
            )
        seen.append(name)
    return tuple(seen)


def _known_cluster(place: str, name: str, clusters: tuple[str, ...]) -> str:
    if name not in clusters:
        raise InvalidInput(
            place, f"{names.quoted(name)} is not a name in clusters.{names.suggestion(name, clusters)}"
        )
    return name


class _RuleContext(NamedTuple):
    """What a rule is parsed against."""

    options: Obj
    clusters: tuple[str, ...]
    allowed: Patterns | None
    files: Files


def _rule(place: str, rule: Obj, task: _RuleContext) -> Rule:
    options, clusters, allowed, _files = task
    destination, absent = rule["destination"], rule["state"] == "absent"
    sources = _sources(place, rule, task)
    if not (sources or absent):
        raise InvalidInput(f"{place}.source", "is required, unless the rule has state: absent.")
    if (name := destination["name"]) is None:
        if len(sources) != 1 or sources[0].ref == INLINE:
            cause = "unless the source is one object" if sources else "when the rule has no source"
            raise InvalidInput(f"{place}.destination.name", f"is required {cause}.")
        name = sources[0].ref.name
    resource = KINDS[destination["kind"] or rule["kind"]]
    selection = _selection(f"{place}.destination", destination, allowed)
    targets: tuple[str, ...] = ("",)
    if destination["clusters"] is not None:
        targets = tuple(
            _known_cluster(f"{place}.destination.clusters", cluster, clusters)
            for cluster in dict.fromkeys(destination["clusters"])
        )
    for source in (one.ref for one in sources):
        named = source.namespace in selection.names and not selection.exclude.matches(source.namespace)
        if named and source in [Ref(resource, source.namespace, name, cluster) for cluster in targets]:
            raise InvalidInput(f"{place}.destination.namespaces", f"names the rule's own source, {source}.")
    names.check_name(f"{place}.destination.name", name)
    on_conflict = rule["on_conflict"] or options["on_conflict"]
    new_rule = partial(Rule, place, sources, resource, name, selection, targets, on_conflict=on_conflict)
    if absent:
        return new_rule(absent=True)

    bundle = rule["bundle"] and Bundle(
        names.check_data_key(f"{place}.bundle.key", rule["bundle"]["key"]), rule["bundle"]["drop_expired"]
    )
    # A bundle is exempt, as it takes only certificates. So is inline data, where the rule lists each key.
    for index, one in enumerate(sources if resource == CONFIG_MAP and not bundle else ()):
        if one.ref.resource == SECRET and not one.include_keys:
            raise InvalidInput(
                f"{place}.sources[{index}].include_keys" if rule["sources"] else f"{place}.include_keys",
                "is required to copy a Secret into a ConfigMap, which more people can read.",
            )
    accounts = rule["service_accounts"]
    if accounts and resource != SECRET:
        raise InvalidInput(f"{place}.service_accounts", "is for a pull secret, and the copy is a ConfigMap.")
    return new_rule(
        bundle=bundle,
        type=_type(f"{place}.destination.type", destination["type"], resource, sources, bundle),
        labels=_not_reserved(f"{place}.labels", names.check_labels(f"{place}.labels", rule["labels"] or {})),
        annotations=_not_reserved(
            f"{place}.annotations", names.check_annotations(f"{place}.annotations", rule["annotations"] or {})
        ),
        copy_labels=key_patterns(f"{place}.copy_labels", rule["copy_labels"] or []),
        copy_annotations=key_patterns(f"{place}.copy_annotations", rule["copy_annotations"] or []),
        on_missing_source=rule["on_missing_source"] or options["on_missing_source"],
        allow_empty=rule["allow_empty"],
        service_accounts=account_patterns(f"{place}.service_accounts", accounts) if accounts else None,
        restart_consumers=rule["restart_consumers"],
    )


def _sources(place: str, rule: Obj, task: _RuleContext) -> tuple[Source, ...]:
    if rule["sources"] is None:
        return (_source(f"{place}.source", rule["source"], place, rule, task),) if rule["source"] else ()
    if rule["source"] is not None:
        raise InvalidInput(f"{place}.sources", "cannot stand beside source. Move that into the list.")
    if not rule["sources"]:
        raise InvalidInput(f"{place}.sources", "is empty. List at least one source.")
    return tuple(
        _source(f"{place}.sources[{index}]", source, place, rule, task)
        for index, source in enumerate(rule["sources"])
    )


def _source(place: str, source: Obj, rule_place: str, rule: Obj, task: _RuleContext) -> Source:
    resource, absent = KINDS[source.get("kind") or rule["kind"]], rule["state"] == "absent"
    own = {option: source[option] for option in _KEYS if source.get(option) is not None}
    keys = ((), {}) if absent else chosen_keys(place if own else rule_place, {**rule, **own})
    if source["data"] is not None or source["files"] is not None:
        inline = None if absent else inline_object(place, resource, source, task.files)
        return Source(place, resource, INLINE, *keys, inline)
    for option in ("namespace", "name"):
        if source[option] is None:
            raise InvalidInput(f"{place}.{option}", "is required.")
    namespace = names.check_namespace(f"{place}.namespace", source["namespace"])
    _check_allowed(f"{place}.namespace", namespace, task.allowed)
    cluster = source["cluster"]
    cluster = "" if cluster is None else _known_cluster(f"{place}.cluster", cluster, task.clusters)
    ref = Ref(resource, namespace, names.check_name(f"{place}.name", source["name"]), cluster)
    return Source(str(ref), resource, ref, *keys)


def _type(
    place: str, type_: str | None, resource: Resource, sources: tuple[Source, ...], bundle: Bundle | None
) -> str:
    if type_ is None:
        return ""
    if resource != SECRET:
        raise InvalidInput(place, "is for a Secret, and the copy is a ConfigMap.")
    if type_ == TOKEN_TYPE or type_.split() != [type_]:
        raise InvalidInput(place, f"{names.quoted(type_)} is not a type that a copy can have.")
    if bundle or all(source.inline for source in sources):
        keys = {
            source.rename_keys.get(key, key)
            for source in sources
            for part in DATA_FIELDS
            for key in source.include_keys or (source.inline or {}).get(part, ())
        }
        if lacking := lacking_key(type_, {bundle.key} if bundle else keys):
            raise InvalidInput(place, f"{type_} needs the key {lacking}, which the copy would not have.")
    return type_


def _selection(place: str, destination: Obj, allowed: Patterns | None) -> Selection:
    texts, selector = destination["namespaces"], destination["namespace_selector"]
    if texts is None and selector is None:
        raise InvalidInput(place, "needs namespaces or namespace_selector.")
    selection = Selection(
        None if texts is None else namespace_patterns(f"{place}.namespaces", texts),
        None if selector is None else parse_selector(f"{place}.namespace_selector", selector),
        namespace_patterns(f"{place}.exclude", destination["exclude"] or []),
    )
    for namespace in sorted(selection.names):
        if not selection.exclude.matches(namespace):
            _check_allowed(f"{place}.namespaces", namespace, allowed)
    return selection


def _check_allowed(place: str, namespace: str, allowed: Patterns | None) -> None:
    if allowed is not None and not allowed.matches(namespace):
        raise InvalidInput(place, f"{namespace!r} is outside allowed_namespaces.")


def _not_reserved(place: str, entries: dict[str, str]) -> dict[str, str]:
    for key in entries:
        if key.startswith(PREFIX) or key == MANAGED_BY_LABEL:
            raise InvalidInput(place, f"{key!r} is reserved: it identifies the copy as one that we manage.")
    return entries
