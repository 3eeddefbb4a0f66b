import pytest

from integration.catalog.helpers import Place
from testbed import definitions


@pytest.fixture
def place(api, namespace, module):
    """No pod runs on this cluster, so nothing is waited for unless a test says so."""
    definitions.install(api, "catalogsources.operators.coreos.com")
    return Place(api, namespace("olm"), module, wait=False)
