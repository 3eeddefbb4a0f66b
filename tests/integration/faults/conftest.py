import pytest

from integration.faults.helpers import Job


@pytest.fixture
def job(api, namespace, proxy):
    """job(3) copies one Secret into three new namespaces, through the proxy. It also takes their names."""
    return lambda teams: Job(
        api, namespace("source"), namespace.many(teams) if isinstance(teams, int) else teams, proxy
    )
