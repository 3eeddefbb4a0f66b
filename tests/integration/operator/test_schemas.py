"""The CRDs offer what the roles take, and nothing that names a file, a credential or a variable."""

from dataclasses import asdict

import pytest
import yaml
from ansible_collections.reconcile.kube.plugins.module_utils._catalog import manifest_schema
from ansible_collections.reconcile.kube.plugins.module_utils._engine.schema import schema_of
from ansible_collections.reconcile.kube.plugins.module_utils._kube.settings import CONNECTION_OPTIONS
from ansible_collections.reconcile.kube.plugins.plugin_utils._operator.resources import KINDS

from checks.collection import argument_spec
from integration.operator.project import PROJECT, manifests
from testbed.paths import ROOT

TYPES = {
    "str": "string",
    "bool": "boolean",
    "int": "integer",
    "float": "number",
    "list": "array",
    "dict": "object",
}
# The operator sets these itself, or they name a file or a credential.
WITHHELD = {
    "resource_sync": {
        "state",
        "sync_set",
        "operator",
        "rules.source.files",
        "rules.sources.files",
        *(f"clusters.{name}" for name in CONNECTION_OPTIONS if name != "context"),
    },
    "catalog_registry": {"state", "src", "name", "label_selector", "rollback", "content"},
    "target_config": {
        "state",
        "operator",
        "configmaps.src",
        "etcd.ca_cert",
        "etcd.client_cert",
        "etcd.client_key",
    },
}
ADDED = {"managementState", "clusters.kubeconfig_secret"}
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.role)


def crd_of(kind):
    return next(crd["spec"] for crd in manifests("crd") if crd["spec"]["names"]["kind"] == kind.resource.kind)


def spec_of(kind):
    return crd_of(kind)["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]


def nodes(schema):
    yield schema
    for inner in (
        *schema.get("properties", {}).values(),
        schema.get("items"),
        schema.get("additionalProperties"),
    ):
        if inner:
            yield from nodes(inner)


def disagreements(schema, options, withheld, prefix=""):
    fields = schema["properties"]
    for name in sorted({*fields, *options}):
        path, field, option = prefix + name, fields.get(name), options.get(name)
        if path in withheld or path in ADDED:
            yield from [f"{path} is offered"] if field and path in withheld else []
        elif not (field and option):
            yield f"{path} is on one side only"
        elif option["type"] == "path" or option.get("no_log"):
            yield f"{path} is a file or a credential"
        elif field["type"] != TYPES.get(option["type"], field["type"]) or field.get("enum") != option.get(
            "choices"
        ):
            yield f"{path} has another type or other choices"
        elif option.get("required") and name not in schema.get("required", ()):
            yield f"{path} is not required"
        elif "options" in option:
            yield from disagreements(field.get("items", field), option["options"], withheld, f"{path}.")


@each_kind
def test_a_spec_holds_the_options_of_its_role(kind):
    variables = yaml.safe_load((ROOT / f"roles/{kind.role}/meta/argument_specs.yml").read_text())[
        "argument_specs"
    ]["main"]
    offered = {
        name.removeprefix(f"{kind.role}_") for name in variables["options"] if name.startswith(kind.role)
    }
    options = {name: option for name, option in argument_spec(kind.role).items() if name in offered}

    assert list(disagreements(spec_of(kind), options, WITHHELD[kind.role])) == []


@each_kind
def test_a_kind_is_cluster_scoped_and_closed(kind):
    crd = crd_of(kind)
    assert (crd["scope"], crd["names"]["plural"]) == ("Cluster", kind.resource.plural)
    for node in nodes(crd["versions"][0]["schema"]["openAPIV3Schema"]):
        assert "x-kubernetes-preserve-unknown-fields" not in node
        assert node.get("additionalProperties", {"type": "string"}) == {"type": "string"}


@each_kind
def test_no_field_is_a_variable_that_ansible_or_a_playbook_reads(kind):
    """ansible-operator makes an extra variable of each, and those outrank all others."""
    taken = (
        "ansible_",
        "reconcile_kube",
        "_",
        "cluster_operator",
        kind.role,
        "plan",
        "removal",
        "report",
        "survey",
        "omit",
    )
    assert [name for name in spec_of(kind)["properties"] if name.startswith(taken)] == []


def as_shape(schema):
    """An OpenAPI schema, in the notation of the catalog module's own."""
    if "properties" in schema:
        return {
            name + "!" * (name in schema.get("required", ())): as_shape(inner)
            for name, inner in schema["properties"].items()
        }
    if "items" in schema:
        return [as_shape(schema["items"])]
    if "additionalProperties" in schema:
        return {str: str}
    return (
        tuple(schema["enum"])
        if "enum" in schema
        else {"string": str, "integer": int, None: object}[schema.get("type")]
    )


def test_a_definition_takes_the_catalog_sources_that_the_module_takes():
    manifest = spec_of(KINDS[1])["properties"]["definition"]["items"]["properties"]
    ours = manifest_schema.CATALOG_SOURCE.fields["spec"]
    assert asdict(schema_of(as_shape(manifest["spec"]))) == {**asdict(ours), "required": False}
    assert set(manifest) - {"spec"} == set(manifest_schema.CONFIG_MAP.fields)


def test_the_watches_are_our_kinds_with_the_hosts_harmful_defaults_off():
    watches = yaml.safe_load((PROJECT / "watches.yaml").read_text())
    assert [watch["kind"] for watch in watches] == [kind.resource.kind for kind in KINDS]
    for watch, kind in zip(watches, KINDS, strict=True):
        settings = [
            watch[key] for key in ("reconcilePeriod", "snakeCaseParameters", "markUnsafe", "manageStatus")
        ]
        assert settings == ["1m", False, True, False]
        assert {entry["kind"] for entry in watch["blacklist"]}.isdisjoint(
            dependent.kind for dependent in kind.dependents
        )


def test_the_rights_have_no_wildcard_and_no_way_to_gain_more():
    rules = [
        rule
        for each in manifests("cluster-operator")
        if each["kind"].endswith("Role")
        for rule in each["rules"]
    ]
    words = {word for rule in rules for values in rule.values() for word in values}
    assert "secrets" in words
    assert words.isdisjoint(
        {"*", "escalate", "bind", "impersonate", "deletecollection", "pods/exec", "clusterroles"}
    )
