import pytest

from integration.connection.helpers import copy_rules


@pytest.fixture
def rules(api, namespace):
    return copy_rules(api, namespace)
