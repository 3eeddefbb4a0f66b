import pytest

from integration.catalog.helpers import Place
from testbed import definitions


@pytest.fixture
def place(api, namespace, module):
    definitions.install(api, "catalogsources.operators.coreos.com")
    return Place(api, namespace("olm"), module, wait_timeout=120)
