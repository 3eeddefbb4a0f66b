"""What a rollout adds to the time that the kubelet and etcd take, on three real nodes."""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from testbed import environment
from testbed.node import etcd_nodes, sandbox
from testbed.playbooks import run_playbook
from testbed.processes import scratch_dir, wait_for

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 3


def seconds_to_restart(cluster, node, manifest, old_pod):
    """From the change of the file until the new pod is ready and its member answers."""

    def in_service():
        pod = node.pod() or old_pod
        conditions = {one["type"]: one["status"] for one in pod["status"].get("conditions", [])}
        is_new = pod["metadata"]["uid"] != old_pod["metadata"]["uid"]
        return (
            is_new and conditions.get("Ready") == "True" and cluster.call(node, "kv/range", {"key": "AA=="})
        )

    wait_for(lambda: node.manifest.read_text() != manifest, f"{node.name}'s turn", timeout=600)
    start = time.monotonic()
    wait_for(in_service, f"{node.name} to be in service", interval=0.1)
    return time.monotonic() - start


def one_round(cluster, folder, number):
    def play(name):
        run = run_playbook(
            f"reconcile.kube.{name}",
            directory=folder,
            args=["-i", "inventory.yml", "-e", "@cluster.yml"],
            vars={"target_config_force_redeployment_reason": f"round {number}"},
            env={"KUBECONFIG": cluster.kubeconfig},
        )
        assert run.rc == 0, run

    play("site")
    with ThreadPoolExecutor() as pool:
        restarts = [
            pool.submit(seconds_to_restart, cluster, node, node.manifest.read_text(), node.pod())
            for node in cluster.nodes
        ]
        start = time.monotonic()
        play("rollout")
        total = time.monotonic() - start
    theirs = sum(restart.result() for restart in restarts)
    return (total - theirs) / len(restarts), theirs / len(restarts)


def main():
    sandbox.reenter()
    if reason := etcd_nodes.obstacle():
        print(f"Skipped the rollout: {reason}.", file=sys.stderr)
        return
    environment.isolate()
    with etcd_nodes.EtcdNodes() as cluster:
        folder = scratch_dir("kubeadm")
        cluster.copy_example(folder)
        rounds = [one_round(cluster, folder, number) for number in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"\nA rollout to three nodes, one of them over SSH, median of {ROUNDS}, for each node:")
    print(
        f"{theirs:.2f} s for the kubelet and etcd, and {ours:.2f} s for all else, with Ansible's own start."
    )


if __name__ == "__main__":
    main()
