from integration.sync.workloads import workload
from integration.sync.world import World
from testbed.processes import wait_for


def test_a_pod_sees_the_new_value_after_one_run(cluster, namespace, module):
    world = World(cluster, namespace, module)
    (team,) = namespace.many(1)
    world.add_secret({"TOKEN": "one"})
    rule = world.rule(restart_consumers=True)
    world.sync(rule)
    shell = {
        "name": "main",
        "image": "localhost:5000/busybox:latest",
        "command": ["sh", "-c", "echo $TOKEN; sleep 600"],
    }
    pod = {
        "containers": [{**shell, "envFrom": [{"secretRef": {"name": "regcred"}}]}],
        "terminationGracePeriodSeconds": 0,
    }
    cluster.api.add(workload(team, "app", pod))

    def values():
        pods = cluster.api.list(f"/api/v1/namespaces/{team}/pods", fieldSelector="status.phase=Running")
        paths = [f"/api/v1/namespaces/{team}/pods/{pod['metadata']['name']}/log" for pod in pods]
        return [(cluster.api.find(path) or "").strip() for path in paths]

    wait_for(lambda: values() == ["one"], "the first pod")
    world.set_secret({"TOKEN": "two"})

    assert world.sync(rule)["changed"]

    assert wait_for(lambda: values() == ["two"], "a pod with the new value")
