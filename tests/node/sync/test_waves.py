import base64
import json

from integration.sync.pem import PULL, pull_secret
from integration.sync.workloads import workload
from integration.sync.world import World
from testbed.node import registry
from testbed.processes import wait_for


def test_a_pod_pulls_through_its_service_account(cluster, namespace, module):
    world = World(cluster, namespace, module)
    (team,) = namespace.many(1)
    login = pull_secret(**{registry.PRIVATE_HOST: f"{registry.USERNAME}:{registry.PASSWORD}"})
    destination = {"namespaces": [team], "name": "regcred", "type": PULL}

    result = world.sync(
        {
            "kind": "Secret",
            "source": {"data": login},
            "destination": destination,
            "service_accounts": ["default"],
        }
    )

    assert not result["failed"]
    image = {"image": f"{registry.PRIVATE_HOST}/busybox:latest", "imagePullPolicy": "Always"}
    cluster.wait_until_ready(cluster.run_pod(team, "puller", {**image, "command": ["sleep", "600"]}))


def test_a_bad_value_crashes_only_the_first_wave_and_is_rolled_back(cluster, namespace, module):
    world, api = World(cluster, namespace, module), cluster.api
    teams = sorted(namespace.many(2))
    world.add_secret({"TOKEN": "good"})
    rule = world.rule(restart_consumers=True)
    world.sync(rule)
    # It has no probe, so Kubernetes calls it ready for the moment that it runs.
    shell = {
        "name": "main",
        "image": "localhost:5000/busybox:latest",
        "command": ["sh", "-c", 'echo $TOKEN; [ "$TOKEN" = good ] && exec sleep 600; sleep 1; exit 7'],
        "envFrom": [{"secretRef": {"name": "regcred"}}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    apps = api.add_all(
        workload(team, "app", {"containers": [shell], "terminationGracePeriodSeconds": 0}) for team in teams
    )
    for app in apps:
        wait_for(lambda app=app: api.get(api.path(app))["status"].get("availableReplicas"), "the first pods")

    def pods(team):
        return [
            f"/api/v1/namespaces/{team}/pods/{pod['metadata']['name']}"
            for pod in api.list(f"/api/v1/namespaces/{team}/pods")
        ]

    second_wave = pods(teams[1]), world.copy(teams[1])
    world.set_secret({"TOKEN": "hunter2"})

    result = world.sync(rule, rollout={"waves": [1], "on_failure": "rollback"})

    assert result["reason"] == "RolloutFailed" and "are rolled back" in result["msg"], result
    assert f"Deployment {teams[0]}/app" in result["msg"] and "exited with code 7" in result["msg"]
    assert not any(text in json.dumps(result) for text in ("hunter2", base64.b64encode(b"hunter2").decode()))
    assert (pods(teams[1]), world.copy(teams[1])) == second_wave
    wait_for(
        lambda: [api.find(f"{pod}/log") for team in teams for pod in pods(team)] == ["good\n"] * 2,
        "the old value",
    )
