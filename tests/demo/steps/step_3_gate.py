"""Change etcd's pod while all members are healthy, while one is down, and once it is back."""

import json

from testbed.etcd_cluster import EtcdCluster
from testbed.manifests import namespace

PLAYBOOK = "tests/demo/steps/gate.yml"


def run(show):
    show.api.add(namespace("gate-demo"))

    def holding(tag):
        found = show.api.list("/api/v1/namespaces/gate-demo/configmaps")
        return [item["metadata"]["name"] for item in found if f"etcd:{tag}\n" in item["data"].get("pod.yaml", "")]

    with EtcdCluster() as etcd:
        variables = etcd.directory / "etcd.json"
        variables.write_text(json.dumps({"etcd": etcd.options}))

        def roll_out(tag, *flags, exit_code=0):
            show.playbook(PLAYBOOK, "-e", f"@{variables}", "-e", f"tag={tag}", *flags, exit_code=exit_code)

        show.say("Three real etcd members are healthy, so the gate is open and their pod is rendered.")
        roll_out("3.5.20")
        show.expect(holding("3.5.20") == ["etcd-pod", "restore-etcd-pod"], "both ConfigMaps")

        show.say("Kill the member m2 and ask for a new image. The gate closes, and only the restore pod changes.")
        with etcd.stopped(2):
            roll_out("3.5.21", exit_code=2)
        show.expect(holding("3.5.21") == ["restore-etcd-pod"], "the gated ConfigMap to stay as it was")

        show.say("Start m2 again. The gate opens.")
        roll_out("3.5.21", "--diff")
        show.expect(holding("3.5.21") == ["etcd-pod", "restore-etcd-pod"], "the new image in both ConfigMaps")
