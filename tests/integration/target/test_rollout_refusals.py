"""What the playbook rollout refuses before it reaches a node."""

import pytest

INVENTORY = "web1\n[etcd]\ncp-1\n[all:vars]\nansible_connection=local\nansible_become=false\n"
POD = """
apiVersion: v1
kind: Pod
metadata: {name: etcd, namespace: openshift-etcd}
spec: {containers: [{name: etcd}]}
"""


@pytest.fixture
def rollout(playbook, tmp_path):
    (tmp_path / "inventory").write_text(INVENTORY)
    return lambda *args: playbook("reconcile.kube.rollout", args=["-i", "inventory", *args])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["-e", "static_pod_rollout_hosts=ectd"], "no host matches ectd"),
        (["--limit", "web1"], "--limit leaves out every host of static_pod_rollout_hosts"),
        (["--tags", "target_config"], "The tags select no task"),
    ],
)
def test_a_run_that_would_do_nothing_fails(rollout, args, cause):
    run = rollout(*args)
    assert run.rc != 0 and cause in " ".join(run.output.split()), run


@pytest.mark.one_way
def test_the_pod_of_a_running_etcd_operator_is_refused(rollout, target, openshift):
    labels = {"app": "etcd-operator"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "operator", "image": "none"}]}}
    openshift.add(
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"namespace": "openshift-etcd-operator", "name": "etcd-operator"},
            "spec": {"selector": {"matchLabels": labels}, "template": pod},
        }
    )
    target(configmaps=[{"name": "etcd-pod", "template": POD}], revisions=1, quorum_gate="never")

    run = rollout("-e", f"target_config_namespace={target.namespace}")

    assert run.rc != 0 and "cluster-etcd-operator owns this pod" in run.results[-1]["msg"], run
