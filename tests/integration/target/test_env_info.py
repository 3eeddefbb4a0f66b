import pytest
import yaml

from testbed import definitions
from testbed.manifests import rule
from unit.target.recordings import recorded

CASES = {case["name"]: case for case in recorded("env")["cases"]}


@pytest.mark.main_job
def test_it_computes_upstreams_env_from_a_real_cluster(module, openshift):
    case = CASES["bootstrap-annotation"]
    openshift.add(*case["objects"])

    result = module("etcd_env_info", {"image": case["image"]})

    assert (result["changed"], result["env"], result["dropped_ciphers"]) == (
        False,
        case["seed"]["env"],
        ["NOT_A_CIPHER"],
    )


@pytest.mark.one_way
def test_compute_env_feeds_the_rendering_and_given_variables_win(openshift, target):
    case = CASES["quota-and-tls13"]
    openshift.add(*case["objects"])
    entries = [{"name": "pod", "template": "${COMPUTED_ENV_VARS}"}]

    result = target(
        configmaps=entries,
        compute_env=True,
        profile="etcd-3.6",
        image=case["image"],
        env={"ETCD_DATA_DIR": "/d"},
    )

    rendered = {
        entry["name"]: entry["value"] for entry in yaml.safe_load(target.stored("pod")["data"]["pod.yaml"])
    }
    assert rendered == {**case["head"]["env"], "ETCD_DATA_DIR": "/d"}
    assert "NOT_A_CIPHER" in result["warnings"][0]


@pytest.mark.one_way
def test_the_environment_of_etcd_3_5_follows_the_release(cluster, api, module, openshift):
    case = CASES["quota-and-tls13"]
    api.install_crd(definitions.CLUSTER_VERSIONS)
    version = {
        "apiVersion": "config.openshift.io/v1",
        "kind": "ClusterVersion",
        "metadata": {"name": "version"},
    }
    openshift.add(*case["objects"], version)
    expected, newest = dict(case["seed"]["env"]), case["head"]["env"]
    first_in = {
        "4.15.60": [],
        "4.16.0": ["ETCD_QUOTA_BACKEND_BYTES"],
        "4.17.3": ["ETCDCTL_CACERT"],
        "4.18.0-rc.1": ["ETCD_TLS_MIN_VERSION", "CIPHER_SUITES", "ETCD_CIPHER_SUITES"],
        "4.19.1": [],
        "4.20.5": [],
    }

    for release, names in first_in.items():
        assert all(expected.get(name) != newest.get(name) for name in names)
        expected.update({name: newest.get(name) for name in names})
        api.patch(api.path(version), {"status": {"desired": {"version": release}}})
        env = module("etcd_env_info", {"image": case["image"]})["env"]
        assert env == {name: value for name, value in expected.items() if value is not None}, release

    user = cluster.user(cluster_rules=[rule("get", "etcds infrastructures networks nodes configmaps", "*")])
    refused = module("etcd_env_info", {"image": case["image"], "kubeconfig": user.kubeconfig})
    assert refused["reason"] == "Forbidden" and "clusterversions" in refused["msg"]


@pytest.mark.one_way
def test_a_missing_source_is_named_and_nothing_is_rendered(module, openshift, target):
    openshift.add(
        *(item for item in CASES["three-nodes"]["objects"] if item["metadata"]["name"] != "master-1")
    )

    for result in (module("etcd_env_info", {"image": "etcd"}), target(compute_env=True)):
        assert (result["failed"], result["reason"]) == (True, "SourceMissing") and "Node master-1" in result[
            "msg"
        ]
    assert target.images() == (None, None)
