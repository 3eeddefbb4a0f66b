"""Runs the roles' loops while this process may write, and stops them when it may not."""

from __future__ import annotations

import math
import multiprocessing
import os
import queue
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Callable

from ...module_utils._engine.parallel import attempt
from ...module_utils._kube.errors import Failure
from ...module_utils._kube.resources import Obj
from .election import Election
from .journal import Journal, Print, log_line
from .loop import Loop
from .passes import Job
from .settings import Settings

# Gives a role's job from the results of the roles before it, or None while it must wait for one of them.
JobFor = Callable[[str, Mapping[str, Obj]], "Job | None"]

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# At a stop, requests under way get this long. An object that was deleted to be created again gets longer.
_DRAIN_SECONDS, _RECREATE_SECONDS = 1.0, 30.0


class Supervisor:
    """Looks after one host. `supervise` runs it."""

    def __init__(
        self,
        roles: Sequence[str],
        job_for: JobFor,
        settings: Settings,
        election: Election | None,
        print_line: Print,
        *,
        check_mode: bool,
    ) -> None:
        self.journals = {role: Journal(role, print_line, check_mode=check_mode) for role in roles}
        self.loops: dict[str, Loop] = {}  # Empty on a standby.
        self.election = election
        self._job_for, self._settings, self._print = job_for, settings, print_line
        self._check_mode = check_mode
        self._inputs: dict[str, dict[str, Obj]] = {}  # The results that each role's job was made from.
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()  # A signal handler may put to this kind.
        self._stopping = False

    def run(self) -> None:
        """Returns when the time is up, or after `stop`. By then nothing writes, and the Lease is released."""
        ends_at = time.monotonic() + (0 if self._check_mode else self._settings.seconds)
        try:
            if self.election:
                self.election.start(self._wake)
            while not self._stopping:
                next_at = self._tick()
                if time.monotonic() < ends_at:
                    next_at = min(next_at, ends_at)
                elif self._finish():
                    return
                self._wait(next_at)
        finally:
            self._stop_loops()
            if self.election:
                self.election.stop()

    def stop(self) -> None:
        """A signal handler may call this."""
        self._stopping = True
        self._wake()

    def holds_lease(self) -> bool:
        return self.election is None or self.election.lease.is_held

    def _wake(self) -> None:
        self._wakes.put(None)

    def _wait(self, until: float) -> None:
        with suppress(queue.Empty):
            self._wakes.get(timeout=min(max(0.0, until - time.monotonic()), 3600))
            while True:
                self._wakes.get_nowait()

    def _tick(self) -> float:
        if not self.holds_lease():
            if self.loops and self.election:
                self._print(log_line(str(self.election.lease.ref), "lost, so the writing stops"))
            self._stop_loops()
            return math.inf
        if not self.loops:
            options: Obj = {"resync": self._settings.resync, "check_mode": self._check_mode}
            self.loops = {
                role: Loop(journal, self._wake, self.holds_lease, **options)
                for role, journal in self.journals.items()
            }
        self._configure()
        deadline = self.election.lease.held_until if self.election else math.inf
        return min(deadline, *(loop.tick() for loop in self.loops.values()))

    def _configure(self) -> None:
        earlier: dict[str, Obj] = {}
        for role, loop in self.loops.items():
            known = self._inputs.get(role)
            if known is None or any(known.get(other) is not result for other, result in earlier.items()):
                self._inputs[role] = dict(earlier)
                job = attempt(self._job_for, role, earlier)
                if isinstance(job, Failure):
                    loop.refuse(job)
                elif job:
                    loop.configure(job)
            if loop.result:
                earlier[role] = loop.result

    def _finish(self) -> bool:
        """In the roles' order, so that the status tells of the others' last results."""
        if self.election and not self.election.state:
            return False
        for loop in self.loops.values():
            self._configure()
            if not (loop.result and loop.finish()):
                return False
        return True

    def _stop_loops(self) -> None:
        loops, self.loops, self._inputs, started = list(self.loops.values()), {}, {}, time.monotonic()
        for loop in loops:
            loop.session.stopping.set()
        while not all(loop.is_idle for loop in loops):
            limit = _RECREATE_SECONDS if any(loop.is_recreating for loop in loops) else _DRAIN_SECONDS
            if time.monotonic() > started + limit:
                break
            self._wait(time.monotonic() + 0.05)
        for loop in loops:
            loop.session.close()


def supervise(supervisors: Sequence[Supervisor]) -> None:
    """Runs each on a thread of its own, so that no host waits for another. It belongs on the main thread.

    After a signal, or the death of ansible-playbook, the process ends as soon as all have stopped.
    """
    signals: list[int] = []
    errors: list[BaseException] = []

    def stop_all() -> None:
        for supervisor in supervisors:
            supervisor.stop()

    def on_signal(number: int, _frame: object = None) -> None:
        signals.append(number)
        stop_all()

    def end_with(parent: multiprocessing.process.BaseProcess) -> None:
        # Ansible's worker has a session of its own, so no signal tells it that ansible-playbook is gone.
        parent.join()
        on_signal(signal.SIGTERM)

    def run(supervisor: Supervisor) -> None:
        try:
            supervisor.run()
        except BaseException as error:
            errors.append(error)
            stop_all()

    if parent := multiprocessing.parent_process():
        threading.Thread(target=end_with, args=(parent,), daemon=True).start()
    # Under nohup, SIGHUP must stay ignored.
    caught = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    usual = {number: signal.signal(number, on_signal) for number in caught}
    # Ansible's templar needs the task's context variables, which a new thread does not inherit.
    threads = [
        threading.Thread(target=copy_context().run, args=(run, supervisor), daemon=True)
        for supervisor in supervisors
    ]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        stop_all()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
        if signals:
            os._exit(128 + signals[0])  # Nobody may be left to read a result.
        for number, handler in usual.items():
            signal.signal(number, handler)
    if errors:
        raise errors[0]
