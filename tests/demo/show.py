"""What a step of the demo uses to act and to narrate."""

import os
import subprocess
import sys
import time

from testbed.paths import ROOT


class Show:
    def __init__(self, cluster):
        self.cluster = cluster
        self.api = cluster.api

    def say(self, text):
        print(f"\n### {text}", flush=True)

    def playbook(self, *arguments, exit_code=0):
        """Runs ansible-playbook in the checkout, in plain sight, and returns the requests that it sent."""
        print(f"$ ansible-playbook {' '.join(arguments)}", flush=True)
        env = {**os.environ, "KUBECONFIG": self.cluster.kubeconfig}
        with self.cluster.requests() as seen:
            start = time.monotonic()
            done = subprocess.run(["ansible-playbook", *arguments], cwd=ROOT, env=env, stdin=subprocess.DEVNULL)
            seconds = time.monotonic() - start
        print(f"{seconds:.1f} s. The API server's audit log shows {len(seen.all)} requests, {len(seen.writes)} of them writes.")
        self.expect(done.returncode == exit_code, f"ansible-playbook to exit with {exit_code}")
        return seen

    def expect(self, holds, what):
        """Ends the demo rather than narrate something that did not happen."""
        if not holds:
            sys.exit(f"The demo expected {what}.")
