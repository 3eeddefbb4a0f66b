"""What a rollout makes of a revision, and when it may restart a member."""

import itertools
from contextlib import nullcontext

import pytest
import yaml
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.options import EtcdOptions
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.quorum import (
    Alarm,
    Member,
    Verdict,
    count_voters,
)
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure
from ansible_collections.reconcile.kube.plugins.module_utils._rollout import manifest, plan
from ansible_collections.reconcile.kube.plugins.module_utils._rollout.spec import Spec

READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def pod(name="etcd", **container):
    container = {"name": "etcd", "image": "etcd:3.5.1", **container}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {"containers": [container]},
    }


def rendered(template, **variables):
    text = template if isinstance(template, str) else yaml.safe_dump(template)
    metadata = {"name": "etcd-pod-2", "annotations": {"reconcile.kube/revision": "2"}}
    return manifest.render({"metadata": metadata, "data": {"pod.yaml": text}}, variables)


def members(*healthy):
    return tuple(
        Member(str(at), f"m{at}", False, bool(up), client_urls=(f"https://m{at}",))
        for at, up in enumerate(healthy)
    )


@pytest.mark.parametrize("value", ["a: b\n- c", "'\" #", "{{ 1 + 1 }}", "${OTHER}", "no", "010", "é", ""])
def test_a_value_stays_text(value):
    text = manifest.manifest_text(rendered(pod(args=["${V}"]), V=value, OTHER="x"), "")
    assert yaml.safe_load(text)["spec"]["containers"][0]["args"] == [value]


@pytest.mark.parametrize("value", ["y", "N", "1e3", "1.5E3", "0o17", "089", "-.5e1"])
def test_text_that_only_the_kubelet_would_misread_is_quoted(value):
    assert f'- "{value}"' in manifest.manifest_text(rendered(pod(args=["${V}"]), V=value), "")


def test_a_port_becomes_a_number():
    container = rendered(pod(ports=[{"containerPort": "${P}"}], args=["${P}"]), P="2379")["spec"][
        "containers"
    ][0]
    assert (container["ports"], container["args"]) == ([{"containerPort": 2379}], ["2379"])


@pytest.mark.parametrize(
    ("container", "left"),
    [
        ({"command": ["etcd", "--name=${NAME}"], "env": [{"name": "NAME", "value": "a"}]}, "${NAME}"),
        ({"command": ["/bin/sh", "-c", "etcd --name=${NAME}"]}, "${NAME}"),
        ({"env": [{"name": "CERT", "value": "/certs/etcd-peer-NODE_NAME.crt"}]}, "NODE_NAME"),
        ({"command": ["sh", "-c", "echo ${NODE_NODE_ENVVAR_NAME_IP}"]}, "NODE_ENVVAR_NAME"),
    ],
)
def test_a_placeholder_with_no_value_is_refused(container, left):
    with pytest.raises(Failure, match="keeps the placeholder") as refusal:
        rendered(pod(**container))
    assert left in refusal.value.message


@pytest.mark.parametrize(
    "container",
    [
        {"command": ["/bin/sh", "-c", "A=1; etcd ${A} ${B}"], "env": [{"name": "B", "value": "b"}]},
        {"command": ["etcd", "--name=$(NODE_NAME)"], "env": [{"name": "NODE_NAME", "value": "a"}]},
    ],
)
def test_a_containers_own_variables_stay(container):
    assert rendered(pod(**container))["spec"] == pod(**container)["spec"]


@pytest.mark.parametrize(
    "text",
    ["[]", "kind: Pod", yaml.safe_dump({**pod(), "spec": {}}), "---\n".join([yaml.safe_dump(pod())] * 2)],
)
def test_what_is_not_one_pod_is_refused(text):
    with pytest.raises(Failure, match="ConfigMap etcd-pod-2"):
        rendered(text)


def test_the_old_pods_readiness_does_not_count_even_if_it_has_the_same_revision():
    wanted = rendered(pod())
    old, new = (yaml.safe_load(manifest.manifest_text(wanted, replaced)) for replaced in ("one", "edited"))

    assert manifest.is_same_pod(old, wanted)
    assert plan.pod_problem({**old, "status": READY}, new).reason == "Starting"
    assert plan.pod_problem({**new, "status": READY}, new) is None


@pytest.mark.parametrize(
    ("image", "conflict"),
    [
        ("etcd:3.4.16-0", "cannot join"),
        ("host:5000/etcd:v3.4.1@sha256:ab", "cannot join"),
        ("etcd:3.5.0", ""),
        ("etcd:3.6.4-0", ""),
        ("etcd:3.7.0", "one minor version at a time"),
        ("host:3.4/etcd@sha256:ab", ""),
    ],
)
def test_which_versions_may_join_a_cluster_at_3_5(image, conflict):
    found = plan.version_conflict(pod(image=image), Verdict(True, "FaultTolerant", "", cluster_minor=5))
    assert conflict in found and bool(found) == bool(conflict)


@pytest.mark.parametrize("size", range(1, 8))
def test_a_restart_is_allowed_exactly_where_the_other_voters_keep_a_quorum(size):
    for healthy in itertools.product((0, 1), repeat=size):
        verdict = count_voters(members(*healthy))
        try:
            plan.check_gate(verdict.members[0], verdict)
            allowed = True
        except Failure:
            allowed = False
        assert allowed == (sum(healthy[1:]) > size // 2), healthy


def test_corruption_stops_even_a_member_that_is_down():
    verdict = count_voters(members(0, 1, 1), (Alarm("m1", "CORRUPT"),))
    with pytest.raises(Failure, match="CORRUPT"):
        plan.check_gate(verdict.members[0], verdict)


@pytest.mark.parametrize(
    ("installed", "wanted", "has_pod", "cause"),
    [
        (pod("kube-apiserver"), pod(), True, "defines Pod default/kube-apiserver-node"),
        (None, pod(args=["--name=m1"]), True, "does not exist, yet the member m1 runs"),
        (pod(args=["--name=m1"]), pod(), False, "there is no Pod default/etcd-node"),
        (pod(args=["--name=m1"]), pod(args=["--name", "m0"]), True, "of another member"),
        (pod(), pod(), True, "is a member of this etcd"),
    ],
)
def test_a_node_that_is_not_what_the_variables_say_is_refused(installed, wanted, has_pod, cause):
    spec = Spec(None, None, "/etcd.yaml", "node", 1, EtcdOptions(), {})
    file = plan.NodeFile(installed and yaml.safe_dump(installed), "")
    snapshot = plan.Snapshot({}, wanted, file, pod() if has_pod else None, count_voters(members(0, 1, 1)))
    with pytest.raises(Failure, match=cause):
        plan.check_node(spec, snapshot)


def storing(flag="--data-dir=/var/lib/etcd", mount="/var/lib/etcd", path="/data/etcd", **more):
    found = pod(args=["--name=m1", flag], volumeMounts=[{"name": "data", "mountPath": mount, **more}])
    found["spec"]["volumes"] = [
        {"name": "data", **({"hostPath": {"path": path}} if path else {"emptyDir": {}})}
    ]
    return found


@pytest.mark.parametrize(
    ("wanted", "moves"),
    [
        (storing(path="/var/lib/etcd"), True),
        (storing("--data-dir=/var/lib/etcd/new"), True),
        (storing("--data-dir=/var/lib/etcd2"), True),
        (storing("--debug"), True),
        (storing(path=None), True),
        (storing(mount="/var/lib/etcd/", path="/data/etcd/"), False),
        (storing("--data-dir=/host/etcd", mount="/host", path="/data"), False),
        (storing(path="/data", subPath="etcd"), False),
        (storing("--data-dir=$(FOLDER)"), False),
    ],
)
def test_a_running_member_is_not_parted_from_its_data(wanted, moves):
    def check(is_up):
        spec = Spec(None, None, "/etcd.yaml", "node", 1, EtcdOptions(), {})
        file = plan.NodeFile(yaml.safe_dump(storing()), "")
        return plan.check_node(
            spec, plan.Snapshot({}, wanted, file, pod(), count_voters(members(1, is_up, 1)))
        )

    assert check(is_up=False).name == "m1"
    with pytest.raises(Failure, match="the data is in /data/etcd") if moves else nullcontext():
        check(is_up=True)


@pytest.mark.parametrize(
    ("state", "restarts", "reason", "final"),
    [
        ({"terminated": {"exitCode": 1}}, 0, "Starting", False),
        ({"terminated": {"exitCode": 1}}, 1, "CrashLooping", True),
        ({"waiting": {"reason": "ErrImagePull"}}, 0, "Starting", False),
        ({"waiting": {"reason": "ImagePullBackOff"}}, 0, "ImagePullFailed", True),
        ({"running": {}}, 1, "Starting", False),
    ],
)
def test_one_failure_of_a_container_is_forgiven(state, restarts, reason, final):
    status = {
        "containerStatuses": [{"name": "etcd", "state": state, "restartCount": restarts, "ready": False}]
    }
    problem = plan.pod_problem({**pod(), "status": status}, pod())
    assert (problem.reason, problem.final) == (reason, final)


@pytest.mark.parametrize(
    ("restarts", "crashes"), [([], False), ([0, 1], False), ([4, 4], False), ([1, 2], True), ([4, 5], True)]
)
def test_a_crash_shows_in_the_nodes_restart_count(restarts, crashes):
    assert bool(plan.crash_on_node(restarts)) == crashes
