import pytest
import yaml
from ansible_collections.reconcile.kube.plugins.plugin_utils._roles import (
    ROLES,
    declared_roles,
    role_variables,
)
from ansible_collections.reconcile.kube.plugins.plugin_utils._site import related_objects, role_results
from ansible_collections.reconcile.kube.plugins.plugin_utils._spelling import misspelling
from ansible_collections.reconcile.kube.plugins.plugin_utils._variables import TaskVariables

from testbed.paths import ROOT


def misspellings(names):
    return list(filter(None, map(misspelling, names)))


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("resource_sync_rule", "resource_sync_rules"),
        ("resource_synch_rules", "resource_sync_rules"),
        ("resouce_sync_rules", "resource_sync_rules"),
        ("resourceSyncRules", "resource_sync_rules"),
        ("RESOURCE_SYNC_PRUNE", "resource_sync_prune"),
        ("resource-sync-prune", "resource_sync_prune"),
        ("resource_sync_prune_limt", "resource_sync_prune_limit"),
        ("resource_sync_namespaces", "resource_sync_allowed_namespaces"),
        ("resource_sync_ruless", "resource_sync_rules"),
        ("reconcile_kube_host", "reconcile_kube_hosts"),
        ("reconcile_kube_reports", "reconcile_kube_report"),
        ("resource_sync_set", "resource_sync_sync_set"),
        ("catalog_registy_src", "catalog_registry_src"),
        ("target_config_config_maps", "target_config_configmaps"),
        ("cluster_operator_name", "cluster_operator_status_name"),
        ("cluster_operator_status_inertia", "cluster_operator_status_degraded_inertia"),
        ("reconcile_kube_conection", "reconcile_kube_connection"),
        ("reconcile_connection", "reconcile_kube_connection"),
    ],
)
def test_a_misspelt_variable_gets_a_suggestion(name, meant):
    assert misspellings([name]) == [f"{name} is not a variable of reconcile.kube: did you mean {meant}?"]


@pytest.mark.parametrize(
    "name", ["resource_sync_kubeconfig", "target_config_context", "catalog_registry_host"]
)
def test_a_connection_for_one_role_is_refused(name):
    assert "reconcile_kube_connection" in misspellings([name])[0]


def test_options_nested_under_a_role_are_refused():
    assert "resource_sync_<option>" in misspellings(["resource_sync"])[0]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("resource_sync_include_keys", "as in resource_sync_rules: [{include_keys: ...}]."),
        (
            "resource_sync_namespace_selector",
            "resource_sync_rules: [{destination: {namespace_selector: ...}}]",
        ),
        ("resource_sync_dry_run", "--check"),
    ],
)
def test_a_limit_in_the_wrong_place_gets_the_right_form(name, form):
    assert form in misspelling(name)


def test_the_users_own_variables_may_begin_as_ours_do():
    own = "resource_sync_rules_common resource_sync_rules_eu resource_sync_rules_2 resource_sync_common_rules"
    own += " resource_sync_extra_rules my_resource_sync_rules target_config_env_base target_config_dir"
    own += " reconcile_kube_connection_defaults catalog_registry_src_staging resource_sync_team_list"
    assert misspellings(own.split()) == []


def test_other_variables_pass():
    theirs = "target_namespace target_cluster cluster_name catalog_image resources rules kube_config"
    theirs += " awx_job_id tower_user_name"
    outputs = ["resource_sync_result", "reconcile_kube_site", "reconcile_kube_audit"]
    assert misspellings([*theirs.split(), *outputs, *role_variables()["resource_sync"]]) == []


def test_any_variable_declares_its_role_but_a_result_does_not():
    assert declared_roles({"target_config_state": "absent", "resource_sync_result": {}}) == ["target_config"]


def test_the_example_declares_every_role():
    example = yaml.safe_load((ROOT / "examples/cluster.yml").read_text())
    assert (declared_roles(example), misspellings(example)) == (list(ROLES), [])


@pytest.mark.parametrize("registered", [None, {"failed": True, "msg": "{'api_key': 'hunter2'} is undefined"}])
def test_a_role_that_gave_no_result_is_degraded_and_not_available_and_quotes_nothing(registered):
    variables = TaskVariables(
        None,
        {
            "_site": {"hosts": {"a": {"roles": ["catalog_registry"]}}},
            "inventory_hostname": "a",
            "catalog_registry_result": registered,
        },
    )

    (result,) = role_results(variables).values()

    states = {entry["type"]: entry["status"] for entry in result["conditions"]}
    assert states == {"CatalogRegistryAvailable": "Unknown", "CatalogRegistryDegraded": "True"}
    assert result["reason"] == "RoleFailed" and "hunter2" not in str(result)


def test_related_objects_pass_over_malformed_remote_and_absent_things():
    source = {"namespace": "vault", "name": "regcred"}
    rules = [
        "text",
        {"kind": "Secret"},
        {"kind": "secret", "source": source},
        {"kind": "Secret", "source": {"name": []}},
    ]
    variables = {
        "resource_sync_rules": [*rules, {"kind": "ConfigMap", "source": {**source, "cluster": "hub"}}],
        "catalog_registry_namespace": "olm",
        "target_config_state": "absent",
        "target_config_namespace": "etcd",
        "target_config_configmaps": [{"name": "pod"}],
    }
    assert related_objects(variables.get, {role: {} for role in ROLES[:3]}) == [
        {"group": "", "resource": "namespaces", "name": "olm"},
        {"group": "", "resource": "namespaces", "name": "vault"},
        {"group": "", "resource": "secrets", **source},
        {"group": "operators.coreos.com", "resource": "catalogsources", "namespace": "olm", "name": ""},
    ]
