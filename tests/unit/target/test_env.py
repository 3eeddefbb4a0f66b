import copy

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.env import (
    KNOWN_CIPHERS,
    Sources,
    compute_env,
)
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.openshift import node_names
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure

from unit.target.recordings import each_case, object_in, recorded

REFUSALS = {
    "no-address-of-family": ("NoNodeAddress", "Node m"),
    "no-known-cipher": ("NoCiphers", "NOT_A_CIPHER"),
    "no-nodes": ("NoNodes", "nodeStatuses"),
    "hostname-endpoint": ("InvalidSource", "etcd.example.com"),
    "replicas-missing": ("InvalidSource", "controlPlane.replicas"),
}
# Upstream swallows these and renders a broken environment.
DIFFERENCES = {
    "empty-endpoints": ("NoEndpoints", "openshift-etcd/etcd-endpoints"),
    "node-names-collide": ("NodeNamesCollide", "a-b and a.b"),
}


def compute(case, profile="etcd-3.5"):
    etcd = object_in(case, "Etcd")
    sources = Sources(
        etcd,
        object_in(case, "Infrastructure"),
        object_in(case, "Network"),
        object_in(case, "ConfigMap", "etcd-endpoints"),
        object_in(case, "ConfigMap", "cluster-config-v1"),
        [object_in(case, "Node", name) for name in node_names(etcd)],
    )
    return compute_env(sources, case["image"], profile)


@pytest.fixture
def three_nodes():
    return copy.deepcopy(recorded("env")["cases"][0])


@each_case("env")
@pytest.mark.parametrize(("profile", "upstream"), [("etcd-3.5", "seed"), ("etcd-3.6", "head")])
def test_each_recorded_case_gives_upstreams_env_or_a_named_difference(case, profile, upstream):
    assert bool(case[upstream]["error"]) == (case["name"] in REFUSALS)
    refusal = {**REFUSALS, **DIFFERENCES}.get(case["name"])
    if refusal:
        with pytest.raises(Failure, match=refusal[1]) as raised:
            compute(case, profile)
        assert raised.value.reason == refusal[0]
    else:
        assert compute(case, profile).env == case[upstream]["env"]


def test_the_known_ciphers_are_upstreams():
    assert set(recorded("env")["known_ciphers"]) == KNOWN_CIPHERS


def test_dropped_ciphers_are_reported(three_nodes):
    assert compute(three_nodes).dropped_ciphers == ["NOT_A_CIPHER"]


def test_the_architecture_is_that_of_the_nodes(three_nodes):
    object_in(three_nodes, "Node", "master-1")["status"]["nodeInfo"] = {"architecture": "s390x"}

    assert compute(three_nodes).env["ETCD_UNSUPPORTED_ARCH"] == "s390x"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda spec: spec.update(controlPlaneHardwareSpeed="Fast"), "controlPlaneHardwareSpeed"),
        (
            lambda spec: spec["observedConfig"]["servingInfo"].update(minTLSVersion="VersionTLS14"),
            "minTLSVersion",
        ),
    ],
)
def test_an_unknown_setting_is_refused_by_name(three_nodes, change, named):
    change(object_in(three_nodes, "Etcd")["spec"])

    with pytest.raises(Failure, match=named):
        compute(three_nodes, "etcd-3.6")
