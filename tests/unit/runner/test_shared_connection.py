import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.plugin_utils._variables import with_shared_connection

SHARED = {"host": "https://a", "client_cert": "/a", "verify_ssl": False}
APPLIED = {"host": "https://a", "client_cert": "/a", "validate_certs": False}


@pytest.mark.parametrize(
    ("arguments", "in_our_role", "wanted"),
    [
        ({"prune": True, "host": None}, False, {**APPLIED, "prune": True}),
        ({"validate_certs": True}, False, {**APPLIED, "validate_certs": True}),
        ({"api_key": "own"}, False, {"host": "https://a", "validate_certs": False, "api_key": "own"}),
        ({"host": "https://b"}, False, {"host": "https://b"}),
        ({"context": "b"}, False, {"context": "b"}),
        ({"kubeconfig": "/b", "api_key": "b", "concurrency": 2}, True, {**APPLIED, "concurrency": 2}),
    ],
)
def test_what_a_task_gets(arguments, in_our_role, wanted):
    applied = with_shared_connection(arguments, SHARED, in_our_role=in_our_role)
    assert {name: value for name, value in applied.items() if value != {}} == wanted


@pytest.mark.parametrize("shared", ["", "~/.kube/config", {"kubeconfig": ""}, {"server": "https://a"}])
def test_a_wrong_variable_never_falls_back_to_the_default_cluster(shared):
    with pytest.raises(InvalidInput, match=r"^reconcile_kube_connection"):
        with_shared_connection({}, shared, in_our_role=True)
