"""What a module is (`Entry`), and what it has to work with while it runs (`Run`). Neither knows Ansible."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Callable

from .._kube.client import Client
from .._kube.config import Connection, task_connection
from .._kube.errors import Failure
from .._kube.files import Files
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, SECRET, Obj, Ref
from .._kube.settings import CONNECTION_OPTIONS
from .apply import apply_changes
from .change import DELETED, Change, guarded
from .dry_run import DryRun
from .names import at_most, first_few
from .parallel import parallel
from .read import Reader
from .session import Session
from .write import apply_one

# Goes into the spec of an option that is unsafe to lose, such as one that limits what a task touches. It is
# refused if it is written with no value, which Ansible would treat as not given.
NARROWS = {"context": {"narrows": True}}
_MAX_SERVER_WARNINGS = 10
_WRITES_NOT_TRIED = (
    "This identity may only read, so the writes were not tried."
    " A quota, a policy or a missing right may refuse the real run."
)


class Progress:
    """What the run is doing. The action plugin prints it, so it must not quote an object's content."""

    def __init__(self) -> None:
        self.start("working")

    def start(self, activity: str, total: int = 0) -> None:
        self.activity, self.total, self.done = activity, total, 0

    def __str__(self) -> str:
        return f"{self.activity}, {self.done} of {self.total}" if self.total else self.activity


class Run:
    """One run of a reconciler. It owns the results; its `Session` owns the clients."""

    # Another run follows after a change, and by `next_run_at`, so a wait may be left to that one.
    resumes = False

    def __init__(
        self,
        session: Session,
        *,
        check_mode: bool,
        diff: bool,
        environ: Mapping[str, str],
        files: Files,
        progress: Progress,
        read_only: bool = False,
    ) -> None:
        self.session = session
        self.options: Obj = {}  # Validated; an option that was not given is None.
        self.check_mode = check_mode or read_only
        self.read_only = read_only  # Check mode that sends no dry runs either.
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
        self.next_run_at: float | None = None  # When a planner has more to do, even if nothing changes.
        self._server_warnings: list[str] = []
        # The objects that have changed since the session's last run. None means that any may have.
        self.focus: Set[Ref] | None = None
        self._dry_runs: dict[str, DryRun] = {}

    @property
    def server(self) -> str:
        """The URL of the task's own cluster, if it was used."""
        return self.session.clients[""].connection.server if "" in self.session.clients else ""

    @property
    def client(self) -> Client:
        """The task's own cluster. The connection options are read on first use."""
        return self.client_for("")

    def client_for(self, cluster: str) -> Client:
        if cluster:
            return self.session.clients[cluster]
        return self.session.connect("", lambda: task_connection(self.options, self.environ, self.files))

    @property
    def reader(self) -> Reader:
        return self.reader_for("")

    def reader_for(self, cluster: str) -> Reader:
        self.client_for(cluster)
        return self.session.readers[cluster]

    def add_cluster(self, name: str, connection: Connection) -> None:
        self.session.connect(name, lambda: connection)

    def run_again_by(self, moment: float | None) -> None:
        if moment is not None:
            self.next_run_at = min(moment, self.next_run_at or moment)

    def apply(self, changes: Sequence[Change]) -> list[Change]:
        """Makes the changes, or in check mode predicts them. Records the outcomes, and returns them.

        Pass unchanged, skipped and failed changes too, so that the report counts them.
        """
        self.progress.start("applying", len(changes))
        outcomes = apply_changes(changes, self._predict if self.check_mode else self._write, self._record)
        for dry_run in self._dry_runs.values():
            if dry_run.denied and not dry_run.is_read_only:
                # The identity may write other objects, so the real run would fail at the denied ones.
                self.outcomes[:] = [dry_run.denied.get(outcome, outcome) for outcome in self.outcomes]
                outcomes = [dry_run.denied.get(outcome, outcome) for outcome in outcomes]
        return outcomes

    def _write(self, cluster: str, changes: Sequence[Change]) -> list[Change]:
        client = self.client_for(cluster)
        return parallel(
            lambda change: self._record(self._write_one(client, change)),
            changes,
            client.connection.concurrency,
        )

    def _write_one(self, client: Client, change: Change) -> Change:
        return apply_one(client, change)

    def _predict(self, cluster: str, changes: Sequence[Change]) -> list[Change]:
        outcomes = [guarded(change) for change in changes]
        if not self.read_only:
            dry_run = self._dry_runs.setdefault(cluster, DryRun(self.client_for(cluster)))
            others = (other for other in list(self.outcomes) if other.ref.cluster == cluster)
            outcomes = dry_run.predict(outcomes, others)
        return list(map(self._record, outcomes))

    def _record(self, outcome: Change) -> Change:
        """Called as each write ends, so that a run that is interrupted still reports what it wrote."""
        self.outcomes.append(outcome)
        self.progress.done += 1
        return outcome

    def all_warnings(self) -> list[str]:
        """The module's own, the servers', and the one about dry runs that were denied."""
        self._server_warnings += [
            text for client in self.session.clients.values() for text in client.take_warnings()
        ]
        distinct = list(dict.fromkeys(self._server_warnings))
        from_servers = at_most(distinct, _MAX_SERVER_WARNINGS, "The API server sent {} more warnings.")
        untried = (
            [_WRITES_NOT_TRIED] if any(dry_run.is_read_only for dry_run in self._dry_runs.values()) else []
        )
        return list(
            dict.fromkeys([*self.warnings, *_held_by_finalizers(self.outcomes), *from_servers, *untried])
        )


def _held_by_finalizers(outcomes: Sequence[Change]) -> list[str]:
    """The server accepts such a deletion, but the data can still be read."""
    held = [
        one.ref
        for one in outcomes
        if (one.action == DELETED or one.reason == Reason.TERMINATING)
        and one.ref.resource in (SECRET, CONFIG_MAP)
        if one.before and one.before["metadata"].get("finalizers")
    ]
    return [f"Still readable until a finalizer lets it go: {first_few(sorted(held))}."] if held else []


@dataclass(frozen=True)
class Entry:
    """One module, as both ways of running it see it."""

    options: Mapping[str, Any]  # An Ansible argument spec, without the connection options.
    main: Callable[[Run], None]
    # If true, the result has summary, changes and conditions besides the keys of `run.result`.
    writes: bool = True
    # The type and failure reason of its Degraded condition, used unless `run.result` holds "conditions".
    degraded: tuple[str, Reason] | None = None
    # Its other conditions in that case, so that a run that checked nothing does not look healthy.
    unchecked_conditions: Sequence[Obj] = ()
    # Options that name a file on the controller, each with Ansible's folder for it, as in
    # {"configmaps.src": "templates"}. The module reads them with `run.files.read(field, path)`.
    controller_files: Mapping[str, str] = field(default_factory=dict)
    # Options whose text is stored as typed, so that an unquoted timestamp is refused and not respelt.
    verbatim: Sequence[str] = ()
    mutually_exclusive: Sequence[Sequence[str]] = ()
    publishes_to_operator: bool = False  # `main` calls `follow_operator`.

    @property
    def argument_spec(self) -> dict[str, Any]:
        return {**self.options, **CONNECTION_OPTIONS}
