"""What a step of the demo uses to act and to narrate."""

import json
import os
import subprocess
import sys
import time

from testbed.paths import ROOT


class Show:
    def __init__(self, cluster, etcd, *, has_node):
        self.cluster, self.api, self.etcd, self.has_node = cluster, cluster.api, etcd, has_node
        # What examples/cluster.yml cannot know: where this etcd listens, and whether a pod is worth waiting
        # for.
        self._local = cluster.directory / "demo.json"
        gate = {"target_config_etcd": etcd.options, "target_config_quorum_gate": "always"}
        self._local.write_text(json.dumps({**gate, "catalog_registry_wait": has_node}))

    def say(self, text):
        print(f"\n### {text}", flush=True)

    def playbook(self, name, *arguments, exit_code=0):
        """Runs one of our playbooks on examples/, in plain sight, and returns the requests that it sent."""
        command = [
            "ansible-playbook",
            f"reconcile.kube.{name}",
            "-e",
            "@cluster.yml",
            "-e",
            f"@{self._local}",
            *arguments,
        ]
        with self.cluster.requests() as seen:
            start = time.monotonic()
            self.command(*command, exit_code=exit_code)
            seconds = time.monotonic() - start
        print(
            f"{seconds:.1f} s. The API server's audit log shows {len(seen.all)} requests,"
            f" {len(seen.writes)} of them writes."
        )
        return seen

    def command(self, program, *arguments, exit_code=0):
        print(f"$ {os.path.basename(program)} {' '.join(arguments)}", flush=True)
        env = {**os.environ, "KUBECONFIG": self.cluster.kubeconfig, "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false"}
        done = subprocess.run([program, *arguments], cwd=ROOT / "examples", env=env, stdin=subprocess.DEVNULL)
        self.expect(done.returncode == exit_code, f"{program} to exit with {exit_code}")

    def expect(self, holds, what):
        """Ends the demo rather than narrate something that did not happen."""
        if not holds:
            sys.exit(f"The demo expected {what}.")
