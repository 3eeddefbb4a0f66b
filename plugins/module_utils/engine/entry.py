"""What a module is (`Entry`), and what it has to work with while it runs (`Run`). Neither knows Ansible."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Callable

from ..kube.client import Client
from ..kube.connection import Connection, task_connection
from ..kube.errors import Failure
from ..kube.files import Files
from ..kube.resources import Obj
from ..kube.settings import CONNECTION_OPTIONS
from .apply import apply_changes
from .change import Change

# For the spec of an option that restricts what a task touches. Ansible takes a bare `option:` for "not given"; we refuse it.
NARROWS = {"context": {"narrows": True}}


class Progress:
    """What the run is doing, in words without object content. The action plugin prints it every few seconds."""

    def __init__(self) -> None:
        self.start("working")

    def start(self, activity: str, total: int = 0) -> None:
        self.activity, self.total, self.done = activity, total, 0

    def __str__(self) -> str:
        return f"{self.activity}, {self.done} of {self.total}" if self.total else self.activity


class Run:
    def __init__(self, *, check_mode: bool, diff: bool, environ: Mapping[str, str], files: Files, progress: Progress) -> None:
        self.options: Obj = {}  # Validated; an option that was not given is None.
        self.check_mode = check_mode
        self.diff = diff
        self.environ = environ
        self.files = files
        self.progress = progress
        self.result: Obj = {}  # The module's own keys. They reach the result even if it raises later.
        self.outcomes: list[Change] = []
        self.failures: list[Failure] = []  # Those of no single object. Any of them fails the task.
        self.warnings: list[str] = []
        # Called last, after a failure too, with the result so far. They may apply more changes.
        self.finishers: list[Callable[[Obj], None]] = []
        self._clients: dict[str, Client] = {}
        self._lock = threading.Lock()

    @property
    def client(self) -> Client:
        """The task's own cluster. The connection options are read on first use."""
        return self.client_for("")

    def client_for(self, cluster: str) -> Client:
        with self._lock:
            if not cluster and cluster not in self._clients:
                self.add_cluster("", task_connection(self.options, self.environ, self.files))
            return self._clients[cluster]

    def add_cluster(self, name: str, connection: Connection) -> None:
        self._clients[name] = Client(connection)

    def apply(self, changes: Sequence[Change]) -> list[Change]:
        """Makes the changes (in check mode, predicts them), records the outcomes for the report and returns them.

        Pass unchanged, skipped and failed changes too, so that they are counted. It may be called several times.
        """

        def record(outcome: Change) -> None:
            self.outcomes.append(outcome)
            self.progress.done += 1

        self.progress.start("applying", len(changes))
        return apply_changes(changes, self.client_for, check_mode=self.check_mode, record=record)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()


@dataclass(frozen=True)
class Entry:
    """One module, as both ways of running it see it."""

    options: Mapping[str, Any]  # An Ansible argument spec, without the connection options.
    main: Callable[[Run], None]
    # A module that writes returns summary, changes and conditions. One that does not returns only `run.result`.
    writes: bool = True
    # The type and failure reason of its Degraded condition, used unless `run.result` holds "conditions".
    degraded: tuple[str, str] | None = None
    # Its other conditions in that case. Without them, a status would take a run that checked nothing for a healthy one.
    unchecked_conditions: Sequence[Obj] = ()
    # Options that name a file on the controller, with Ansible's folder for it: {"configmaps.src": "templates"}.
    # The module reads them with `run.files.read(field, path)`.
    controller_files: Mapping[str, str] = field(default_factory=dict)
    # Options whose text is stored as typed, so that an unquoted timestamp is refused and not respelt.
    verbatim: Sequence[str] = ()
    mutually_exclusive: Sequence[Sequence[str]] = ()
    publishes_to_operator: bool = False  # `main` calls `follow_operator`.

    @property
    def argument_spec(self) -> dict[str, Any]:
        return {**self.options, **CONNECTION_OPTIONS}
