import datetime

from integration.status.helpers import ClusterOperator
from testbed import definitions
from testbed.examples import module_examples, page_examples
from testbed.manifests import namespace


def test_the_examples_run(fresh_cluster, playbook):
    cluster = fresh_cluster()
    api = cluster.api
    definitions.install(api, "clusteroperators.config.openshift.io", "etcds.operator.openshift.io")
    api.add_all(map(namespace, ("backup", "team-a")))
    api.add(
        {
            "apiVersion": "operator.openshift.io/v1",
            "kind": "Etcd",
            "metadata": {"name": "cluster"},
            "spec": {},
        }
    )
    tasks = [
        *module_examples("cluster_operator_status"),
        *(task for found in page_examples("docs/status.md") for task in found.data),
    ]

    run = playbook(tasks, connect=False, env={"KUBECONFIG": cluster.kubeconfig})
    assert run.rc == 0, run
    reasons = [
        run[name]["conditions"][0]["reason"]
        for name in ("Report how it went", "Report", "Report all of its conditions")
    ]
    assert reasons == ["ResourceSyncController_Error", "Backup_Late", "AsExpected"]
    assert ClusterOperator(api, "platform").states["Degraded"] == "False"


def test_the_role_refuses_what_would_pass_for_health_or_for_another_version(cluster, platform, playbook):
    def attempt(**variables):
        prefixed = {
            f"cluster_operator_status_{key}": value
            for key, value in {"name": platform.name, **variables}.items()
        }
        return {
            "ansible.builtin.import_role": {"name": "reconcile.kube.cluster_operator_status"},
            "vars": prefixed,
        }

    noon = datetime.datetime(2024, 1, 2, 12)
    direct = {
        "name": "Report status",
        "reconcile.kube.cluster_operator_status": {"name": platform.name, "version": noon},
    }
    undefined = [
        attempt(conditions="{{ never_set.conditions }}"),
        attempt(operator={"name": "{{ never_set }}"}),
    ]
    tasks = [*undefined, attempt(version=1.10), attempt(version=noon), direct]

    with cluster.requests() as seen:
        run = playbook([{"hosts": "localhost", "gather_facts": False, "ignore_errors": True, "tasks": tasks}])
    messages = [result["msg"] for name, result in run.tasks if name == "Report status"]
    assert all("never_set" in message for message in messages[:2]) and seen.all == [], run
    assert messages[2] == "version: must be text, not a number; put it in quotes."
    assert messages[3:] == ["version: must be text, but YAML read it as another type; put it in quotes."] * 2
