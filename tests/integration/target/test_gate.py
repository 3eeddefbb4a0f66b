"""The gate, against real etcd members."""

import socket

import pytest

from integration.target.helpers import (
    ETCD,
    PAIR,
    RECORD,
    Target,
    cluster_object,
    endpoints_configmap,
    outcomes,
)
from testbed.certs import Authority
from testbed.etcd_cluster import EtcdCluster
from testbed.manifests import configmap, rule

HELD_BACK = {"etcd-pod": "QuorumUnsafe", "restore-etcd-pod": "updated"}
# Healthy members answer at once, so a long timeout costs nothing. Only tests that wait for it keep it short.
PATIENT, BRIEF = {"timeout": 60}, {"timeout": 4}
OVERRIDE = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"


@pytest.fixture
def gated(target, etcd):
    """A target whose ConfigMaps hold the image `old`, and the `etcd` option for it."""
    target(image="old")
    return {**etcd.options, **PATIENT}


def assert_held_back(target, result, *words):
    assert outcomes(result) == HELD_BACK
    assert result["failed"] and result["changed"] and result["quorum"]["safe"] is False
    assert target.images() == ("old", "new")
    assert [word for word in words if word not in result["msg"]] == []


@pytest.mark.core
@pytest.mark.main_job
def test_with_all_members_healthy_everything_is_written(target, etcd):
    result = target(etcd={**etcd.options, **PATIENT})

    assert target.images() == ("new", "new")
    assert [result["quorum"][key] for key in ("safe", "reason", "healthy_voters")] == [
        True,
        "FaultTolerant",
        3,
    ]


@pytest.mark.core
def test_a_stopped_member_closes_the_gate_until_it_is_back(cluster, target, etcd, gated):
    with etcd.stopped(2):
        with cluster.requests() as seen:
            predicted = target(etcd=gated, check=True)
        result = target(etcd=gated)
        assert_held_back(target, result, "2 of 3", "Healthy: m0, m1.", "m2 (connection refused)")

    assert seen.writes == [] and predicted["changes"] == result["changes"]
    assert result["changes"][0]["changed_keys"] == ["pod.yaml"]
    assert result["conditions"][0]["reason"] == "SynchronizationError"
    assert outcomes(target(etcd=gated)) == {"etcd-pod": "updated"}


@pytest.mark.one_way
def test_a_frozen_member_closes_the_gate(target, etcd, gated):
    with etcd.frozen(0):
        assert_held_back(target, target(etcd={**gated, **BRIEF}), "m0 (no answer within etcd.timeout)")


@pytest.mark.one_way
def test_a_lost_quorum_closes_the_gate_though_the_survivor_answers(target, etcd, gated):
    with etcd.stopped(0, 1):
        result = target(etcd={**gated, **BRIEF})

    assert_held_back(target, result, "0 of 3", "m0 (connection refused)", "m1 (connection refused)", "m2 (")
    assert result["quorum"]["reason"] == "QuorumLost" and "quorum is lost" in result["msg"]


@pytest.mark.one_way
@pytest.mark.parametrize("wrong", ["ca", "client", "key"])
def test_a_wrong_certificate_closes_the_gate(target, etcd, gated, tmp_path, wrong):
    stranger = Authority(tmp_path)
    pair, urls = stranger.issue("client"), gated["endpoints"]
    change, words = {
        "ca": ({"ca_cert": stranger.cert}, [*urls, "not trusted"]),
        "client": ({"client_cert": pair.cert, "client_key": pair.key}, [*urls, "client certificate"]),
        "key": ({"client_key": pair.key}, ["not a matching"]),
    }[wrong]

    assert_held_back(target, target(etcd={**gated, **change}), *words)


@pytest.mark.one_way
def test_a_learner_changes_nothing(target, etcd, gated):
    with etcd.extra_member("pupil", learner=True) as learner:
        with etcd.stopped(1):
            closed = target(etcd=gated)
            assert_held_back(target, closed, "2 of 3")
        learner.server.stop()
        opened = target(etcd=gated)

    assert [(m["name"], m["healthy"]) for m in closed["quorum"]["members"] if m["learner"]] == [
        ("pupil", True)
    ]
    assert [(m["name"], m["healthy"]) for m in opened["quorum"]["members"] if m["learner"]] == [
        ("pupil", False)
    ]
    assert outcomes(opened) == {"etcd-pod": "updated"}


@pytest.mark.one_way
def test_etcd_is_not_asked_unless_a_gated_configmap_would_change(target, gated):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        silent = {**gated, **BRIEF, "endpoints": [f"https://127.0.0.1:{listener.getsockname()[1]}"]}
        unchanged = target(etcd=silent, image="old")
        ungated = target(etcd=silent, image="old", configmaps=[PAIR[0], {**PAIR[1], "template": "a: b"}])
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()

    assert (unchanged["failed"], unchanged["changed"], unchanged["quorum"]["reason"]) == (
        False,
        False,
        "NothingToChange",
    )
    assert (ungated["failed"], outcomes(ungated)) == (False, {"restore-etcd-pod": "updated"})


@pytest.mark.one_way
def test_deleting_needs_an_open_gate_and_no_owner_can_do_it_for_us(api, target, etcd, gated):
    owner = api.add(configmap(target.namespace, "owner", {}))["metadata"]
    references = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["uid"]}]
    for entry in PAIR:
        api.patch(target.path(entry["name"]), {"metadata": {"ownerReferences": references}})

    with etcd.stopped(0):
        released = target(etcd=gated, image="old")
        kept = [target.stored(entry["name"])["metadata"].get("ownerReferences") for entry in PAIR]
        refused = target(etcd=gated, state="absent")

    assert (outcomes(released), kept) == ({"etcd-pod": "updated"}, [None, references])
    assert outcomes(refused) == {"etcd-pod": "QuorumUnsafe", "restore-etcd-pod": "deleted"}
    assert target.images() == ("old", None)
    assert outcomes(target(etcd=gated, state="absent")) == {"etcd-pod": "deleted"}


@pytest.mark.one_way
def test_etcd_endpoints_in_the_namespace_turns_the_gate_on_and_leads_to_etcd(openshift, target, etcd, gated):
    openshift.add_etcd_credentials(etcd)
    openshift.add(endpoints_configmap(target.namespace, etcd))

    with etcd.stopped(1):
        assert_held_back(target, target(), "m1 (")
        assert not target(quorum_gate="never", image="forced")["failed"]
    assert target()["quorum"]["reason"] == "FaultTolerant"


@pytest.mark.one_way
def test_openshifts_etcd_does_not_answer_for_another_namespace(openshift, target, etcd, gated):
    openshift.add_etcd_credentials(etcd)
    openshift.add(endpoints_configmap("openshift-etcd", etcd))
    metadata = {"name": "m0", "labels": {"node-role.kubernetes.io/control-plane": ""}}
    status = {"addresses": [{"type": "InternalIP", "address": etcd.members[0].address}]}
    openshift.add({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})

    results = [target(quorum_gate="always"), target(etcd=etcd.credentials), target(etcd={"pods": {}})]

    assert [result["quorum"]["reason"] for result in results] == ["NoEndpoints"] * 3
    assert f"0 pods in {target.namespace} match app=etcd" in results[2]["msg"]
    assert target.images()[0] == "old"


@pytest.mark.one_way
def test_the_gate_is_on_and_closed_when_we_cannot_tell(cluster, target, gated):
    names = [entry["name"] for entry in PAIR]
    user = cluster.user({target.namespace: [{**rule("get update", "configmaps"), "resourceNames": names}]})

    result = target(kubeconfig=user.kubeconfig)

    assert_held_back(target, result, "set quorum_gate to never")
    assert (result["quorum"]["checked"], result["quorum"]["reason"]) == (False, "Forbidden")


@pytest.mark.one_way
def test_a_gate_that_finds_no_etcd_is_closed(target, gated):
    assert_held_back(target, target(quorum_gate="always"), "Set etcd.endpoints or etcd.pods")


@pytest.mark.one_way
def test_only_the_exceptions_open_the_gate_while_a_member_is_down(openshift, target, etcd, gated):
    rollout = [{"nodeName": "m0", "currentRevision": 4}, {"nodeName": "m1", "currentRevision": 3}]
    unsafe = {"unsupportedConfigOverrides": {OVERRIDE: "true"}}
    cases = [
        ("SingleReplica", cluster_object("Infrastructure", controlPlaneTopology="SingleReplica")),
        ("UnsafeOverride", cluster_object("Etcd", unsafe)),
        ("RevisionZero", cluster_object("Etcd", latestAvailableRevision=0)),
        (None, cluster_object("Infrastructure", controlPlaneTopology="DualReplica")),
        (None, cluster_object("Etcd", latestAvailableRevision=4, nodeStatuses=rollout)),
        (None, cluster_object("Etcd")),
        ("UnsafeOverride", cluster_object("Etcd", unsafe, nodeStatuses=[{"nodeName": "m0"}])),
    ]
    with etcd.stopped(2):
        for number, (exception, manifest) in enumerate(cases):
            openshift.add(manifest, endpoints_configmap("openshift-etcd", etcd))
            result = target(etcd=gated, image=f"v{number}")
            openshift.remove()

            assert result["quorum"]["reason"] == (exception or "NotFaultTolerant")
            assert (target.images()[0] == f"v{number}") == ("warnings" in result) == bool(exception)


@pytest.mark.one_way
@pytest.mark.parametrize(
    ("reason", "manifest"),
    [
        ("DualReplica", cluster_object("Infrastructure", controlPlaneTopology="DualReplica")),
        ("Bootstrapping", cluster_object("Etcd", latestAvailableRevision=1)),
    ],
    ids=["two nodes", "bootstrap"],
)
def test_two_members_pass_only_where_the_cluster_expects_two(
    openshift, target, two_members, reason, manifest
):
    options = {**two_members.options, **PATIENT}
    assert outcomes(target(etcd=options))["etcd-pod"] == "QuorumUnsafe"

    openshift.add(manifest, endpoints_configmap("openshift-etcd", two_members))

    assert target(etcd=options)["quorum"]["reason"] == reason
    assert target.images() == ("new", "new")


@pytest.fixture(scope="module")
def two_members():
    with EtcdCluster(("etcd-bootstrap", "m1")) as started:
        yield started


@pytest.mark.one_way
def test_the_configmaps_of_a_running_etcd_operator_are_not_adopted(cluster, api, module, openshift):
    target = Target(api, module, "openshift-etcd")
    labels = {"app": "etcd-operator"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "operator", "image": "none"}]}}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": "openshift-etcd-operator", "name": "etcd-operator"},
        "spec": {"replicas": 1, "paused": True, "selector": {"matchLabels": labels}, "template": pod},
    }
    openshift.add(
        deployment,
        *(configmap("openshift-etcd", entry["name"], {"pod.yaml": "image: theirs"}) for entry in PAIR),
    )
    user = cluster.user({"openshift-etcd": [rule("get update", "configmaps")]})
    adopt = {"on_conflict": "adopt", "quorum_gate": "never"}

    refused = target(**adopt)
    api.delete(api.path(deployment))
    unsure = target(**adopt, kubeconfig=user.kubeconfig)

    assert "cluster-etcd-operator runs here" in refused["msg"] and "may run here" in unsure["msg"]
    assert target.images() == ("theirs", "theirs")
    assert outcomes(target(on_conflict="adopt")) == {**HELD_BACK, "restore-etcd-pod": "Adopted"}
    assert outcomes(target(**adopt)) == {"etcd-pod": "Adopted"}


@pytest.mark.one_way
def test_corruption_closes_the_gate_and_a_full_database_only_warns(target, etcd, gated):
    with etcd.alarm("CORRUPT", 1):
        closed = target(etcd=gated)
        assert_held_back(target, closed, "CORRUPT on m1")
    with etcd.alarm("NOSPACE", 2):
        opened = target(etcd=gated)

    assert (closed["quorum"]["reason"], closed["quorum"]["alarms"]) == (
        "Alarm",
        [{"member": "m1", "alarm": "CORRUPT"}],
    )
    assert (outcomes(opened), opened["quorum"]["alarms"]) == (
        {"etcd-pod": "updated"},
        [{"member": "m2", "alarm": "NOSPACE"}],
    )
    assert "NOSPACE on m2" in opened["warnings"][0]


@pytest.mark.one_way
@pytest.mark.parametrize("in_openshift_etcd", [False, True])
def test_the_override_opens_no_other_etcd_and_no_corrupt_one(
    api, module, openshift, target, etcd, two_members, in_openshift_etcd
):
    if in_openshift_etcd:
        target = Target(api, module, "openshift-etcd")
        openshift.also_remove(target.path("pod"), target.path(RECORD))
    options = {"etcd": {**two_members.options, **PATIENT}, "configmaps": [{**PAIR[0], "name": "pod"}]}
    unsafe = {"unsupportedConfigOverrides": {OVERRIDE: True}}
    openshift.add(cluster_object("Etcd", unsafe), endpoints_configmap("openshift-etcd", etcd))

    without_nodes = target(**options)
    api.patch(f"{ETCD}/status", {"status": {"nodeStatuses": [{"nodeName": "m1"}]}})
    with_a_like_name = target(**options)
    with etcd.alarm("CORRUPT", 0):
        corrupt = target(**{**options, "etcd": {**etcd.options, **PATIENT}})

    assert [outcomes(one) for one in (without_nodes, with_a_like_name, corrupt)] == [
        {"pod": "QuorumUnsafe"}
    ] * 3
    assert "is for OpenShift's own etcd" in with_a_like_name["msg"]


@pytest.mark.one_way
def test_an_entry_that_insists_on_a_gate_is_refused_where_nothing_names_an_etcd(cluster, target):
    insisting = [{**PAIR[0], "gated": True}, PAIR[1]]
    with cluster.requests() as seen:
        refused = [target(configmaps=insisting, state=state) for state in ("present", "absent")]

    assert seen.writes == []
    assert all(
        "configmaps[0].gated" in one["msg"] and "quorum_gate to never" in one["msg"] for one in refused
    )
    waived = target(configmaps=insisting, quorum_gate="never")
    assert waived["changed"] and "warnings" not in waived
    assert "no gate guards etcd-pod" in target()["warnings"][0]
    assert "warnings" not in target(configmaps=PAIR[:1])


@pytest.mark.one_way
def test_a_resource_in_which_the_old_crd_stored_gated_is_refused_only_when_it_would_write(
    cluster, module, target, etcd
):
    target()
    # The Ansible Operator's connection is known by a user name in its URL.
    connection = {
        "host": cluster.url.replace("//", "//owner:x@"),
        "api_key": cluster.token,
        "ca_cert": cluster.ca_cert,
    }
    options = {"namespace": target.namespace, "configmaps": [{**PAIR[0], "gated": True}], **connection}
    env = {"RECONCILE_KUBE_PRIMARY_RESOURCE": "TargetConfig.reconcile.kube/old"}

    settled, changing = (
        module("target_config", {**options, "image": image}, env=env) for image in ("new", "newer")
    )

    assert not settled["failed"] and "quorum_gate to never" in settled["warnings"][0]
    assert changing["reason"] == "InvalidInput" and target.images()[0] == "new"
    assert module(
        "target_config", {**options, "image": "newer", "etcd": {**etcd.options, **PATIENT}}, env=env
    )["changed"]
    assert ["annotations" in target.stored(name)["metadata"] for name in ("etcd-pod", RECORD)] == [
        True,
        False,
    ]
