"""What a step of the demo uses to act and to narrate."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import urllib3

from testbed.paths import ROOT
from testbed.processes import free_port, wait_for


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
        with self.cluster.requests() as seen:
            start = time.monotonic()
            self.command(*self._playbook_command(name, arguments), exit_code=exit_code)
            seconds = time.monotonic() - start
        print(
            f"{seconds:.1f} s. The API server's audit log shows {len(seen.all)} requests,"
            f" {len(seen.writes)} of them writes."
        )
        return seen

    @contextmanager
    def watching(self, *arguments):
        """Runs the playbook watch on examples/, in plain sight, and enters once it has converged."""
        address = f"127.0.0.1:{free_port()}"
        listen = ("-e", f"reconcile_kube_watch_listen={address}")

        def is_ready():
            self.expect(process.poll() is None, "the playbook to keep running")
            with suppress(urllib3.exceptions.HTTPError):
                return urllib3.request("GET", f"http://{address}/readyz", retries=False).status == 200

        with self._start(*self._playbook_command("watch", (*arguments, *listen))) as process:
            try:
                wait_for(is_ready, "the first pass")
                yield
            finally:
                process.terminate()

    def command(self, program, *arguments, exit_code=0):
        self.expect(
            self._start(program, *arguments).wait() == exit_code, f"{program} to exit with {exit_code}"
        )

    def expect(self, holds, what):
        """Ends the demo rather than narrate something that did not happen."""
        if not holds:
            sys.exit(f"The demo expected {what}.")

    def _playbook_command(self, name, arguments):
        variables = ("-e", "@cluster.yml", "-e", f"@{self._local}")
        return ["ansible-playbook", f"reconcile.kube.{name}", *variables, *arguments]

    def _start(self, program, *arguments):
        print(f"$ {os.path.basename(program)} {' '.join(arguments)}", flush=True)
        env = {**os.environ, "KUBECONFIG": self.cluster.kubeconfig, "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false"}
        return subprocess.Popen(
            [program, *arguments], cwd=ROOT / "examples", env=env, stdin=subprocess.DEVNULL
        )
