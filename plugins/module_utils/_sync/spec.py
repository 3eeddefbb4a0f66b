"""The options of resource_sync and resource_sync_info, and the `Spec` that they are turned into."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._engine import names
from .._engine.operator import OPERATOR_OPTION
from .._engine.ownership import MANAGED_BY_LABEL, ON_CONFLICT_OPTION, PREFIX
from .._engine.run import NARROWS
from .._engine.selectors import parse_selector
from .._kube.errors import InvalidInput
from .._kube.resources import CONFIG_MAP, Obj, Ref, Resource
from .._kube.settings import CONNECTION_OPTIONS
from .metadata import KINDS
from .namespaces import Patterns, Selection, key_patterns, namespace_patterns

_TEXT = {"type": "str"}
_TEXTS = {"type": "list", "elements": "str"}
_KIND = {"type": "str", "choices": ["Secret", "ConfigMap"]}
_STATE = {"type": "str", "choices": ["present", "absent"], "default": "present"}
_ON_MISSING_SOURCE = {"type": "str", "choices": ["fail", "keep", "delete"], "default": "fail"}
_ON_CONFLICT = {**ON_CONFLICT_OPTION, "choices": [*ON_CONFLICT_OPTION["choices"], "adopt_if_equal"]}


def _inherited(option: dict[str, Any]) -> dict[str, Any]:
    """The option without its default, where the task's value applies."""
    return {key: value for key, value in option.items() if key != "default"}


_RULE = {
    "kind": {**_KIND, "required": True},
    "state": _STATE,
    "source": {
        "type": "dict",
        "options": {
            "namespace": {**_TEXT, "required": True},
            "name": {**_TEXT, "required": True},
            "cluster": _TEXT,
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
            "clusters": _TEXTS,
        },
    },
    "include_keys": {**_TEXTS, **NARROWS, "no_log": False},
    "rename_keys": {"type": "dict", "no_log": False},
    "labels": {"type": "dict"},
    "annotations": {"type": "dict"},
    "copy_labels": _TEXTS,
    "copy_annotations": _TEXTS,
    "on_missing_source": _inherited(_ON_MISSING_SOURCE),
    "on_conflict": _inherited(_ON_CONFLICT),
    "allow_empty": {"type": "bool", "default": False},
    "restart_consumers": {"type": "bool", "default": False},
}
_CLUSTER = {
    "name": {**_TEXT, "required": True},
    **{name: _inherited(option) for name, option in CONNECTION_OPTIONS.items()},
}

_SHARED = {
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


@dataclass(frozen=True, eq=False)
class Rule:
    field: str  # How errors name it: rules[3].
    source: Ref | None  # An absent rule may name one too. It is not read then, and never deleted.
    resource: Resource
    name: str
    selection: Selection
    clusters: tuple[str, ...] = ("",)
    absent: bool = False
    include_keys: tuple[str, ...] = ()
    rename_keys: Mapping[str, str] | None = None
    labels: Mapping[str, str] | None = None
    annotations: Mapping[str, str] | None = None
    copy_labels: Patterns | None = None
    copy_annotations: Patterns | None = None
    on_missing_source: str = "fail"
    on_conflict: str = "fail"
    allow_empty: bool = False
    restart_consumers: bool = False

    @property
    def reads(self) -> Ref | None:
        return None if self.absent else self.source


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
    listing: bool = False  # resource_sync_info without rules.
    primary: str = ""  # Under the Ansible Operator, the custom resource that this task serves.
    primary_uid: str = ""
    primary_created: str = ""

    def allows(self, namespace: str) -> bool:
        return self.allowed is None or self.allowed.matches(namespace)

    @property
    def allowed_names(self) -> frozenset[str] | None:
        """The allowed namespaces, where they are known without asking the cluster."""
        return self.allowed.names if self.allowed and not self.allowed.globs else None


def parse_spec(options: Obj) -> Spec:
    """For resource_sync."""
    spec = _parse(options)
    if options["rules"] is None and not spec.remove_set:
        raise InvalidInput("rules", "is required, unless state is absent.")
    return spec


def parse_info_spec(options: Obj) -> Spec:
    """For resource_sync_info, which looks for the copies that no rule wants unless it is told not to."""
    listing = options["rules"] is None
    prune = listing or (bool(options["sync_set"]) and options["prune"] is not False)
    return _parse(options)._replace(prune=prune, listing=listing)


def _parse(options: Obj) -> Spec:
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
    rules = tuple(
        _rule(f"rules[{index}]", rule, options, clusters, allowed)
        for index, rule in enumerate(options["rules"] or [])
    )
    uses_own_cluster = options["clusters"] is None or any("" in rule.clusters for rule in rules)
    written = {cluster for rule in rules for cluster in rule.clusters}
    # Copies in such a cluster come from another task, such as the same play for another host.
    source_only = frozenset(rule.source.cluster for rule in rules if rule.source) - written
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
        connections=tuple(options["clusters"] or ()),
    )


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


def _rule(place: str, rule: Obj, options: Obj, clusters: tuple[str, ...], allowed: Patterns | None) -> Rule:
    destination, absent = rule["destination"], rule["state"] == "absent"
    source = _source(f"{place}.source", rule, clusters, allowed)
    if source is None and not absent:
        raise InvalidInput(f"{place}.source", "is required, unless the rule has state: absent.")
    if destination["name"] is None and source is None:
        raise InvalidInput(f"{place}.destination.name", "is required when the rule has no source.")
    name = source.name if source and destination["name"] is None else destination["name"]
    resource = KINDS[destination["kind"] or rule["kind"]]
    selection = _selection(f"{place}.destination", destination, allowed)
    targets: tuple[str, ...] = ("",)
    if destination["clusters"] is not None:
        targets = tuple(
            {
                _known_cluster(f"{place}.destination.clusters", c, clusters): None
                for c in destination["clusters"]
            }
        )
    if source and source.namespace in selection.names and not selection.exclude.matches(source.namespace):
        own_address = [Ref(resource, source.namespace, name, cluster) for cluster in targets]
        if source in own_address:
            raise InvalidInput(f"{place}.destination.namespaces", f"names the rule's own source, {source}.")
    common = (resource, names.check_name(f"{place}.destination.name", name), selection, targets)
    on_conflict = rule["on_conflict"] or options["on_conflict"]
    if absent:
        return Rule(place, source, *common, absent=True, on_conflict=on_conflict)

    include_keys, rename_keys = _keys(place, rule)
    if rule["kind"] == "Secret" and resource == CONFIG_MAP and not include_keys:
        raise InvalidInput(
            f"{place}.include_keys",
            "is required to copy a Secret into a ConfigMap, which more people can read.",
        )
    return Rule(
        place,
        source,
        *common,
        include_keys=include_keys,
        rename_keys=rename_keys,
        labels=_not_reserved(f"{place}.labels", names.check_labels(f"{place}.labels", rule["labels"] or {})),
        annotations=_not_reserved(
            f"{place}.annotations", names.check_annotations(f"{place}.annotations", rule["annotations"] or {})
        ),
        copy_labels=key_patterns(f"{place}.copy_labels", rule["copy_labels"] or []),
        copy_annotations=key_patterns(f"{place}.copy_annotations", rule["copy_annotations"] or []),
        on_missing_source=rule["on_missing_source"] or options["on_missing_source"],
        on_conflict=on_conflict,
        allow_empty=rule["allow_empty"],
        restart_consumers=rule["restart_consumers"],
    )


def _source(place: str, rule: Obj, clusters: tuple[str, ...], allowed: Patterns | None) -> Ref | None:
    source = rule["source"]
    if source is None:
        return None
    namespace = names.check_namespace(f"{place}.namespace", source["namespace"])
    _check_allowed(f"{place}.namespace", namespace, allowed)
    cluster = (
        "" if source["cluster"] is None else _known_cluster(f"{place}.cluster", source["cluster"], clusters)
    )
    return Ref(KINDS[rule["kind"]], namespace, names.check_name(f"{place}.name", source["name"]), cluster)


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


def _keys(place: str, rule: Obj) -> tuple[tuple[str, ...], dict[str, str]]:
    if rule["include_keys"] == []:
        raise InvalidInput(
            f"{place}.include_keys", "is empty, and an empty list never means all. List keys or leave it out."
        )
    include = sorted(
        {names.check_data_key(f"{place}.include_keys", key) for key in rule["include_keys"] or []}
    )
    rename: dict[str, str] = {}
    for old, new in (rule["rename_keys"] or {}).items():
        names.check_data_key(f"{place}.rename_keys", old)
        rename[old] = names.check_data_key(
            f"{place}.rename_keys.{old}", names.check_text(f"{place}.rename_keys.{old}", new)
        )
        if include and old not in include:
            raise InvalidInput(f"{place}.rename_keys", f"{old!r} is not in include_keys.")
    final: set[str] = set()
    for key in include or rename:
        if rename.get(key, key) in final:
            raise InvalidInput(f"{place}.rename_keys", f"gives two keys the name {rename.get(key, key)!r}.")
        final.add(rename.get(key, key))
    return tuple(include), rename


def _not_reserved(place: str, entries: dict[str, str]) -> dict[str, str]:
    for key in entries:
        if key.startswith(PREFIX) or key == MANAGED_BY_LABEL:
            raise InvalidInput(place, f"{key!r} is reserved: it marks the copy as ours.")
    return entries
