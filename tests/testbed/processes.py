"""Servers and scratch folders that end with this process, however it ends."""

import functools
import os
import random
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

_lock = threading.Lock()
# Below the ephemeral range, so that no outgoing connection takes a port while its server restarts.
_ports = iter(random.SystemRandom().sample(range(12000, 32000), 20000))


@functools.cache
def _start_reaper():
    """Starts a shell that waits for its input to close, then removes our scratch root and kills its own
    process group.
    """
    root = tempfile.mkdtemp(prefix="testbed-", dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)
    reaper = subprocess.Popen(
        ["sh", "-c", 'read _; rm -rf "$0"; kill -9 0', root],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
    return reaper, root


def _reaper():
    with _lock:
        return _start_reaper()


def scratch_dir(name):
    """A new folder, in memory where the system offers that. Programs in it may not be executable."""
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=_reaper()[1]))


def free_port(address="127.0.0.1"):
    while True:
        port = next(_ports)
        with socket.socket() as probe:
            try:
                probe.bind((address, port))
            except OSError:
                continue
        return port


def wait_for(condition, what="a condition", timeout=120, interval=0.05):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}")
        time.sleep(interval)
    return value


class Server:
    """A background program that can be stopped and started again."""

    def __init__(self, command, log, env=None):
        self.command = [str(word) for word in command]
        self.log = Path(log)
        self.env = {"PATH": os.environ["PATH"], **(env or {})}
        self.process = None

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
                process_group=_reaper()[0].pid,
            )
        return self

    def wait_until(self, ready, timeout=180):
        """Waits for `ready()`, and fails at once with the end of the log if the program exits."""

        def ready_while_alive():
            if self.process.poll() is not None:
                raise RuntimeError(
                    f"{self.command[0]} exited:\n{self.log.read_text(errors='replace')[-3000:]}"
                )
            return ready()

        return wait_for(ready_while_alive, f"{self.command[0]} to be ready", timeout, interval=0.1)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
