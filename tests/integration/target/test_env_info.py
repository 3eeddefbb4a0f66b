import pytest
import yaml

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
def test_a_missing_source_is_named_and_nothing_is_rendered(module, openshift, target):
    openshift.add(
        *(item for item in CASES["three-nodes"]["objects"] if item["metadata"]["name"] != "master-1")
    )

    for result in (module("etcd_env_info", {"image": "etcd"}), target(compute_env=True)):
        assert (result["failed"], result["reason"]) == (True, "SourceMissing") and "Node master-1" in result[
            "msg"
        ]
    assert target.images() == (None, None)
