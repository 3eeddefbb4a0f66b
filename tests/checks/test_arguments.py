"""What the documentation, the roles and meta/ say about a module agrees with the module."""

import pytest
import yaml
from ansible_collections.reconcile.kube.plugins.module_utils._kube.settings import CONNECTION_OPTIONS
from ansible_collections.reconcile.kube.plugins.module_utils._rollout.spec import ROLE_VARIABLES

from checks.collection import MODULES, ROLES, argument_spec, flatten, module_documentation, role_options
from testbed.paths import ROOT

ROLES_OF_MODULES = [name for name in ROLES if name != "static_pod_rollout"]


@pytest.mark.parametrize("name", MODULES)
def test_documented_options_are_the_real_ones(name):
    assert flatten(module_documentation(name)["options"]) == flatten(argument_spec(name))


def test_every_module_is_in_the_action_group():
    runtime = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())
    assert sorted(runtime["action_groups"]["all"]) == MODULES


@pytest.mark.parametrize("name", MODULES)
def test_every_module_has_an_action_plugin(name):
    assert (ROOT / f"plugins/action/{name}.py").exists()


def agrees(in_role, in_module):
    return in_role == in_module or (in_role, in_module) == ("str", "path")


def own_options(name):
    return {option: spec for option, spec in argument_spec(name).items() if option not in CONNECTION_OPTIONS}


@pytest.mark.parametrize("name", ROLES_OF_MODULES)
def test_a_role_offers_and_passes_on_every_option_of_its_module(name):
    variables = {f"{name}_{option}" for option in own_options(name)}
    (task,) = yaml.safe_load((ROOT / f"roles/{name}/tasks/main.yml").read_text())
    assert variables - set(role_options(name)) == set()
    assert task[f"reconcile.kube.{name}"] == {"_options_from": name}


@pytest.mark.parametrize("name", ROLES_OF_MODULES)
def test_a_role_does_not_contradict_its_module(name):
    """A role may leave details to the module, whose errors quote no credential."""
    real = flatten({f"{name}_{option}": spec for option, spec in own_options(name).items()})
    contradictions = [
        (variable, key, value)
        for variable, contract in flatten(role_options(name)).items()
        if variable.partition(".")[0] in real
        for key, value in contract.items()
        if value not in (None, False, [], "raw") and not agrees(value, real.get(variable, {}).get(key))
    ]
    assert contradictions == []


def test_the_rollout_documents_the_variables_that_it_reads():
    documented = dict(role_options("static_pod_rollout"))
    del documented["static_pod_rollout_hosts"]  # Only the playbook reads it.
    assert {name: option["type"] for name, option in documented.items()} == {
        name: option["type"] for name, option in ROLE_VARIABLES.items()
    }
