"""The options of target_config, etcd_quorum_info and etcd_env_info, checked and frozen."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .._engine.names import check_data_key, check_name, check_namespace, check_text
from .._engine.operator import OPERATOR_OPTION
from .._engine.ownership import ON_CONFLICT_OPTION
from .._engine.run import NARROWS
from .._etcd.lock import RECORD_NAME
from .._etcd.openshift import ETCD_NAMESPACE
from .._etcd.options import ETCD_OPTION, EtcdOptions, etcd_options
from .._etcd.revisions import REASON_KEY, VERSION_KEY, check_variable_name
from .._kube.errors import InvalidInput
from .._kube.files import Files
from .._kube.resources import CONFIG_MAP, Obj, Ref

MAX_ENTRIES = 10_000
MAX_REVISIONS = 1000
# The option that gives each placeholder its value.
OPTION_OF = {
    "IMAGE": "image",
    "OPERATOR_IMAGE": "operator_image",
    "VERBOSITY": "log_level",
    "LISTEN_ON_ALL_IPS": "ip_family",
    "LOCALHOST_IP": "ip_family",
    "COMPUTED_ENV_VARS": "env",
}
# The options that default to a field of the operator resource's spec.
_FROM_OPERATOR = {"log_level": "logLevel", "force_redeployment_reason": "forceRedeploymentReason"}
_PROFILE = {"type": "str", "choices": ["etcd-3.5", "etcd-3.6"], "default": "etcd-3.5"}

ENV_INFO_OPTIONS: dict[str, Any] = {"image": {"type": "str", "required": True}, "profile": _PROFILE}
QUORUM_INFO_OPTIONS: dict[str, Any] = {
    "etcd": ETCD_OPTION,
    "namespace": {"type": "str", "default": ETCD_NAMESPACE},
}
TARGET_OPTIONS: dict[str, Any] = {
    "namespace": {"type": "str", "required": True},
    "configmaps": {
        "type": "list",
        "elements": "dict",
        "required": True,
        "options": {
            "name": {"type": "str", "required": True},
            "key": {"type": "str", "default": "pod.yaml", "no_log": False},
            "src": {"type": "path"},
            "template": {"type": "raw"},
            "gated": {"type": "bool"},
            "restart_group": {"type": "str"},
        },
    },
    "image": {"type": "str"},
    "operator_image": {"type": "str"},
    "env": {"type": "dict"},
    "compute_env": {"type": "bool", "default": False},
    "profile": _PROFILE,
    "variables": {"type": "dict"},
    "version": {"type": "str", "default": ""},
    "log_level": {"type": "str"},
    "force_redeployment_reason": {"type": "str"},
    "ip_family": {"type": "str", "choices": ["auto", "ipv4", "ipv6"], "default": "auto"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "revisions": {"type": "int", "default": 0},
    "quorum_gate": {"type": "str", "choices": ["auto", "always", "never"], "default": "auto"},
    "etcd": {**ETCD_OPTION, **NARROWS},  # A bare `etcd:` must not turn the gate off.
    "on_conflict": ON_CONFLICT_OPTION,
    "operator": OPERATOR_OPTION,
}


class Template(NamedTuple):
    """One entry of `configmaps`."""

    field: str
    name: str
    key: str
    gated: bool | None  # None if it was left out: gated where there is a gate.
    text: str  # Empty when the ConfigMap is to be deleted.
    restart_group: str | None = None


@dataclass(frozen=True)
class Values:
    """What the placeholders become."""

    image: str = ""
    operator_image: str = ""
    log_level: str = "Normal"
    ip_family: str = "ipv4"
    env: Mapping[str, str] = dataclasses.field(default_factory=dict)
    variables: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Spec:
    namespace: str
    templates: Sequence[Template]
    refs: Sequence[Ref]
    restart_groups: Mapping[Ref, str]  # Of the ConfigMaps that are gated if the gate is on.
    quorum_gate: str  # "auto" only where the cluster has to decide.
    etcd: EtcdOptions
    etcd_given: bool
    on_conflict: str
    secret: bool  # The renderings hold `env` or `variables`, which no error may quote.
    revisions: int = 0  # How many to keep of each ConfigMap in `restart_groups`.
    # The rest is left out for `state: absent`.
    values: Values | None = None
    env_profile: str = ""  # Set if the environment is to be computed.
    # The option that gave each placeholder a value.
    given: Mapping[str, str] = dataclasses.field(default_factory=dict)
    common_keys: Mapping[str, str] = dataclasses.field(default_factory=dict)


def target_spec(options: Obj, files: Files, operator_spec: Obj) -> Spec:
    namespace, etcd = etcd_spec(options)
    templates = _templates(options, files)
    refs = {template.name: Ref(CONFIG_MAP, namespace, template.name) for template in templates}
    names_etcd = options["etcd"] is not None or namespace == ETCD_NAMESPACE
    spec = Spec(
        namespace=namespace,
        templates=templates,
        refs=list(refs.values()),
        restart_groups={refs[name]: group for name, group in _restart_groups(templates).items()},
        quorum_gate="always" if options["quorum_gate"] == "auto" and names_etcd else options["quorum_gate"],
        etcd=etcd,
        etcd_given=options["etcd"] is not None,
        on_conflict=options["on_conflict"],
        secret=bool(options["env"] or options["variables"]),
        revisions=_revisions(options["revisions"], templates),
    )
    return _with_values(spec, options, operator_spec) if options["state"] == "present" else spec


def etcd_spec(options: Obj) -> tuple[str, EtcdOptions]:
    """The task's namespace, and how to reach etcd."""
    return check_namespace("namespace", options["namespace"]), etcd_options(options["etcd"])


def env_spec(options: Obj) -> tuple[str, str]:
    """The image and the profile to compute the environment for."""
    if not options["image"]:
        raise InvalidInput("image", "is needed to compute the environment.")
    return options["image"], options["profile"]


def _with_values(spec: Spec, options: Obj, operator_spec: Obj) -> Spec:
    inherited = {option: str(operator_spec.get(key) or "") for option, key in _FROM_OPERATOR.items()}

    def text(name: str) -> str:
        return _check_unicode(name, inherited.get(name, "") if options[name] is None else options[name])

    env, variables = _env(options["env"]), _variables(options["variables"])
    given = {
        name: option for name, option in OPTION_OF.items() if options[option] and options[option] != "auto"
    }
    given.update({name: f"variables.{name}" for name in variables})
    profile = ""
    if options["compute_env"]:
        _image, profile = env_spec(options)
        given.pop("IMAGE", None)  # The environment holds it, so no template has to.
        given.setdefault("COMPUTED_ENV_VARS", "compute_env")
    values = Values(
        text("image"), text("operator_image"), text("log_level"), options["ip_family"], env, variables
    )
    common_keys = {REASON_KEY: text("force_redeployment_reason"), VERSION_KEY: text("version")}
    return replace(spec, values=values, env_profile=profile, given=given, common_keys=common_keys)


def _templates(options: Obj, files: Files) -> list[Template]:
    entries = options["configmaps"]
    if len(entries) > MAX_ENTRIES:
        raise InvalidInput("configmaps", f"has {len(entries):,} entries; the limit is {MAX_ENTRIES:,}.")
    rendering = options["state"] == "present"
    templates = []
    taken: dict[tuple[str, str], str] = {}
    for index, entry in enumerate(entries):
        field = f"configmaps[{index}]"
        name, key = check_name(f"{field}.name", entry["name"]), check_data_key(f"{field}.key", entry["key"])
        if name == RECORD_NAME:
            raise InvalidInput(f"{field}.name", f"{name} is where restarts are recorded; use another name.")
        group = entry["restart_group"]
        if group is not None and not (0 < len(group) <= 253 and group.isprintable()):
            raise InvalidInput(
                f"{field}.restart_group", "must be one line of 1 to 253 characters; or leave it out."
            )
        if key in (REASON_KEY, VERSION_KEY):
            raise InvalidInput(f"{field}.key", f"{key} is a key that every ConfigMap gets already.")
        if rendering and taken.setdefault((name, key), field) != field:
            raise InvalidInput(field, f"fills the key {key} of {name}, as {taken[name, key]} does.")
        templates.append(
            Template(
                field, name, key, entry["gated"], _text_of(field, entry, files) if rendering else "", group
            )
        )
    return templates


def _revisions(count: int, templates: Sequence[Template]) -> int:
    if not 0 <= count <= MAX_REVISIONS:
        raise InvalidInput("revisions", f"must be between 0 and {MAX_REVISIONS}.")
    numbered = _restart_groups(templates) if count else {}
    for template in templates:
        stem, _, number = template.name.rpartition("-")
        if stem in numbered and number.isdecimal():
            raise InvalidInput(f"{template.field}.name", f"is the name of a revision of {stem}; use another.")
        if template.name in numbered and len(template.name) > 63:  # It becomes the value of a label.
            raise InvalidInput(f"{template.field}.name", "must have at most 63 characters to have revisions.")
    return count


def _restart_groups(templates: Sequence[Template]) -> dict[str, str]:
    """The group of each gated ConfigMap, by name and in the order of the entries."""
    named: dict[str, str] = {}
    for template in templates:
        if (
            template.restart_group
            and named.setdefault(template.name, template.restart_group) != template.restart_group
        ):
            raise InvalidInput(
                f"{template.field}.restart_group",
                f"differs from that of an earlier entry for {template.name}.",
            )
    return {
        template.name: named.get(template.name, template.name)
        for template in templates
        if template.gated is not False
    }


def _env(env: Obj | None) -> dict[str, str]:
    texts = _texts("env", env or {})
    if "" in texts:
        raise InvalidInput("env", "has a variable with an empty name.")
    return texts


def _variables(variables: Obj | None) -> dict[str, str]:
    texts = _texts("variables", variables or {})
    for name in texts:
        if name in OPTION_OF:
            raise InvalidInput(
                f"variables.{name}", f"is a built-in placeholder; set it with the option {OPTION_OF[name]}."
            )
        check_variable_name("variables", name)
    return texts


def _check_unicode(field: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InvalidInput(field, f"is not valid Unicode text at character {error.start + 1}.") from None
    return text


def _texts(field: str, mapping: Obj) -> dict[str, str]:
    for name, value in mapping.items():
        if _check_unicode(field, name) in ("true", "false", "null"):
            raise InvalidInput(
                field, f"has the name {name}, as YAML reads a bare ON or NO; put the name in quotes."
            )
        _check_unicode(f"{field}.{name[:80]}", check_text(f"{field}.{name[:80]}", value))
    return mapping


def _text_of(field: str, entry: Obj, files: Files) -> str:
    if bool(entry["src"]) == (entry["template"] is not None):
        raise InvalidInput(field, "needs src or template, and not both.")
    field += ".src" if entry["src"] else ".template"
    if isinstance(entry["template"], (dict, list)):
        # Before 2.19 Ansible turns templated JSON into data, and its spelling is lost.
        advice = "Use src, or end the Jinja expression with '| string'."
        raise InvalidInput(field, f"must be text, but arrived as data. {advice}")
    text = (
        files.read(field, entry["src"])
        if entry["src"]
        else _check_unicode(field, check_text(field, entry["template"]))
    )
    # An empty file is valid YAML, and as a static pod it stops the member.
    if not text.strip():
        raise InvalidInput(field, "is empty.")
    return text
