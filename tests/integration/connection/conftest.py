import pytest

from integration.connection.helpers import copy_rules


@pytest.fixture
def rules(api, namespace):
    return copy_rules(api, namespace)


@pytest.fixture
def sync(module, rules):
    """Copies one Secret with only the given connection options and variables."""
    return lambda env=None, **options: module(
        "resource_sync", {"rules": rules, **options}, connect=False, env=env
    )
