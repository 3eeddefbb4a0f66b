from integration.status.helpers import ClusterOperator
from testbed import definitions
from testbed.examples import module_examples, page_examples
from testbed.manifests import namespace


def test_the_examples_run(fresh_cluster, playbook):
    cluster = fresh_cluster()
    api = cluster.api
    definitions.install(api, "clusteroperators.config.openshift.io", "etcds.operator.openshift.io")
    api.add_all(map(namespace, ("backup", "team-a")))
    api.add({"apiVersion": "operator.openshift.io/v1", "kind": "Etcd", "metadata": {"name": "cluster"}, "spec": {}})
    tasks = [
        *module_examples("cluster_operator_status"),
        *(task for found in page_examples("docs/status.md") for task in found.data),
    ]

    run = playbook(tasks, connect=False, env={"KUBECONFIG": cluster.kubeconfig})
    assert run.rc == 0, run
    reasons = [run[name]["conditions"][0]["reason"] for name in ("Report how it went", "Report", "Report all of its conditions")]
    assert reasons == ["ResourceSyncController_Error", "Backup_Late", "AsExpected"]
    assert ClusterOperator(api, "platform").states["Degraded"] == "False"


def test_the_role_refuses_what_would_pass_for_health_or_for_another_version(cluster, platform, playbook):
    def attempt(**variables):
        role = {"ansible.builtin.include_role": {"name": "reconcile.kube.cluster_operator_status"}}
        prefixed = {f"cluster_operator_status_{key}": value for key, value in {"name": platform.name, **variables}.items()}
        rescue = {"ansible.builtin.debug": {"msg": "refused"}}
        return {"block": [{**role, "vars": prefixed}], "rescue": [rescue]}

    with cluster.requests() as seen:
        run = playbook([attempt(conditions="{{ never_registered.conditions }}"), attempt(version=1.10)])
    assert [result.get("msg") for result in run.results].count("refused") == 2 and seen.all == []
