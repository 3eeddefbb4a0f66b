"""States that are hard to arrange on the test node, and when a cause counts as final."""

from datetime import UTC, datetime

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.pods import diagnose
from ansible_collections.reconcile.kube.plugins.module_utils._engine.times import format_time

NOW = 2_000_000_000
CRASH = {"terminated": {"exitCode": 1, "message": "\n".join(f"line {number}" for number in range(30))}}


def timestamp(seconds):
    return format_time(datetime.fromtimestamp(seconds, UTC))


def pod(age=0, init=(), **status):
    status = {
        "phase": "Pending",
        "startTime": timestamp(NOW - age),
        "initContainerStatuses": list(init),
        **status,
    }
    return {
        "metadata": {"name": "cat-1"},
        "spec": {"nodeName": "n1", "containers": [{"name": "server"}]},
        "status": status,
    }


def server(age=0, **status):
    return pod(age, containerStatuses=[{"name": "server", **status}])


def waiting(reason, message, age=0):
    return server(age, state={"waiting": {"reason": reason, "message": message}})


def unschedulable(age, **status):
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "lastTransitionTime": timestamp(NOW - age),
    }
    return pod(conditions=[condition], **status)


@pytest.mark.parametrize(
    ("subject", "events", "reason", "final", "words"),
    [
        (waiting("ErrImagePull", "i/o timeout"), [], "ImagePullFailed", False, "i/o timeout"),
        (waiting("ErrImagePull", "i/o timeout", age=60), [], "ImagePullFailed", True, "i/o timeout"),
        (waiting("ErrImagePull", "pull QPS exceeded", age=60), [], "ImagePullFailed", False, "QPS"),
        (waiting("InvalidImageName", "bad"), [], "ImagePullFailed", True, "InvalidImageName"),
        (
            waiting("ImagePullBackOff", "Back-off"),
            [("Failed", "Failed to pull: manifest unknown"), ("Failed", "Error: ErrImagePull")],
            "ImagePullFailed",
            True,
            "manifest unknown",
        ),
        (waiting("CreateContainerConfigError", "image will run as root"), [], "PodRejected", True, "as root"),
        (
            waiting("ContainerCreating", ""),
            [("FailedCreatePodSandBox", "no IP addresses")],
            "Starting",
            False,
            "no IP addresses",
        ),
        (unschedulable(1), [], "Unschedulable", False, ""),
        (unschedulable(30), [], "Unschedulable", True, ""),
        (unschedulable(30), [("TriggeredScaleUp", "pod triggered scale-up")], "Unschedulable", False, ""),
        (unschedulable(30, nominatedNodeName="n2"), [], "Unschedulable", False, ""),
        (server(state=CRASH, restartCount=0), [], "CrashLooping", False, "lines:\nline 20\n"),
        (
            server(state={"running": {}}, lastState=CRASH, restartCount=1),
            [],
            "CrashLooping",
            False,
            "line 29",
        ),
        (server(state=CRASH, lastState=CRASH, restartCount=1), [], "CrashLooping", True, "code 1"),
        (
            pod(init=[{"name": "extract-content", "state": CRASH, "restartCount": 1}]),
            [],
            "CrashLooping",
            True,
            "extract-content",
        ),
        (
            pod(init=[{"name": "extract-content", "state": {"terminated": {"exitCode": 0}}}]),
            [],
            "Starting",
            False,
            "",
        ),
        (
            server(state={"running": {}}, started=True),
            [("Unhealthy", "Readiness probe failed")],
            "NotServing",
            False,
            "Readiness",
        ),
        (
            pod(phase="Failed", reason="Evicted", message="low on resource: memory"),
            [],
            "OutOfMemory",
            True,
            "low on",
        ),
        (
            pod(phase="Failed", reason="OutOfcpu", message="not enough cpu"),
            [],
            "PodRejected",
            True,
            "OutOfcpu",
        ),
        (
            pod(phase="Failed", reason="Terminated", message="node shutdown"),
            [],
            "NodeLost",
            True,
            "node shutdown",
        ),
    ],
)
def test_a_pods_state_gives_its_diagnosis(subject, events, reason, final, words):
    found = diagnose(subject, [{"reason": name, "message": message} for name, message in events], NOW)
    assert (found.reason, found.final) == (reason, final)
    assert found.message.startswith("pod cat-1: ") and words in found.message


def test_an_init_container_that_runs_out_of_memory_names_its_limit():
    killed = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
    subject = pod(init=[{"name": "migrate", "state": killed}])
    subject["spec"]["initContainers"] = [{"name": "migrate", "resources": {"limits": {"memory": "64Mi"}}}]
    assert "container migrate was OOMKilled at its limit of 64Mi" in diagnose(subject, [], NOW).message
