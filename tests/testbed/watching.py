"""Runs the playbook watch in the background."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import urllib3

from .environment import STACK
from .playbooks import to_yaml
from .processes import Server, free_port, scratch_dir, wait_for


class Watcher(Server):
    """Use it in a `with` block. It listens on a free port of loopback, unless `variables` say otherwise."""

    def __init__(self, kubeconfig, variables, *, args=(), env=None):
        self.directory = scratch_dir("watch")
        self.address = f"127.0.0.1:{free_port()}"
        path, config = self.directory / "cluster.yml", self.directory / "ansible.cfg"
        path.write_text(to_yaml({"reconcile_kube_watch_listen": self.address, **variables}))
        config.write_text("[defaults]\ninternal_poll_interval = 0.05\n")
        super().__init__(
            [STACK / "ansible-playbook", "reconcile.kube.watch", "-e", f"@{path}", *args],
            self.directory / "output",
            {**os.environ, "KUBECONFIG": kubeconfig, "ANSIBLE_CONFIG": str(config), **(env or {})},
        )

    def __enter__(self):
        return self.start()

    def __exit__(self, error, *_):
        self.stop()
        if error:
            print(self.output)

    def stop(self, number=signal.SIGTERM):
        """Signals ansible-playbook alone, and waits until its worker has ended too."""
        if self.process.poll() is None:
            workers = self.workers
            self.process.send_signal(number)
            self.process.wait(60)
            wait_for(lambda: not any(map(_is_alive, workers)), "the worker to end", timeout=60, interval=0.01)

    @property
    def workers(self):
        found = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, text=True)
        return [int(pid) for pid in found.stdout.split()]

    @property
    def output(self):
        return self.log.read_text()

    @property
    def lines(self):
        """What the loop has printed, without the times."""
        stamped = (line.partition("Z ") for line in self.output.splitlines() if line[:4].isdecimal())
        return [text for _time, _, text in stamped]

    def printed(self, text, timeout=60):
        """Waits for a line that holds `text`, and returns it."""
        return self.wait_until(lambda: next((line for line in self.lines if text in line), None), timeout)

    def get(self, path):
        """The response, or None while nothing listens."""
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://{self.address}{path}", retries=False, timeout=60)

    def ready(self):
        self.wait_until(lambda: (response := self.get("/readyz")) and response.status == 200)
        return self

    def metric(self, name, **labels):
        """The sum of the samples of reconcile_kube_NAME that have these labels."""
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        samples = (line.rsplit(" ", 1) for line in self.get("/metrics").data.decode().splitlines())
        return sum(
            float(value)
            for series, value in samples
            if series.partition("{")[0].removesuffix("_total") == f"reconcile_kube_{name}"
            and all(one in series for one in wanted)
        )


def _is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
