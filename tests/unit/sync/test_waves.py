import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._sync.plan_rollout import cut


@pytest.mark.parametrize(
    ("namespaces", "sizes", "waves"),
    [
        (10, [1, "25%"], [1, 3, 6]),
        (3, [5, "50%"], [3]),
        (3000, ["1.1%"], [33, 2967]),  # As a float, that is a little more than 33.
    ],
)
def test_a_percentage_is_rounded_up_and_the_rest_come_last(namespaces, sizes, waves):
    places = [("", f"team-{number}") for number in range(namespaces)]
    assert [len(wave) for wave in cut(places, sizes)] == waves
