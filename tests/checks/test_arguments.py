"""What the documentation, the roles and meta/ say about a module agrees with the module."""

import pytest
import yaml

from checks.collection import MODULES, ROLES, argument_spec, flatten, module_documentation, role_options
from testbed.paths import ROOT


@pytest.mark.parametrize("name", MODULES)
def test_documented_options_are_the_real_ones(name):
    assert flatten(module_documentation(name)["options"]) == flatten(argument_spec(name))


def test_every_module_is_in_the_action_group():
    runtime = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())
    assert sorted(runtime["action_groups"]["all"]) == MODULES


@pytest.mark.parametrize("name", MODULES)
def test_every_module_has_an_action_plugin(name):
    assert (ROOT / f"plugins/action/{name}.py").exists()


@pytest.mark.parametrize("name", ROLES)
def test_a_role_offers_the_options_of_its_module(name):
    shared = set.intersection(*(set(argument_spec(module)) for module in MODULES))
    own = {option: spec for option, spec in argument_spec(name).items() if option not in shared}
    offered = {variable.removeprefix(f"{name}_"): spec for variable, spec in role_options(name).items()}
    assert flatten({option: spec for option, spec in offered.items() if option in own}) == flatten(own)
