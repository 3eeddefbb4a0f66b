"""Rolls a revision out to one node: check, take the lock, install, wait, and go back if that fails."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Callable, NoReturn, TypeVar

from .._engine.change import FAILED
from .._engine.loop import converge
from .._engine.operator import etcd_operator_runs
from .._engine.parallel import attempt
from .._engine.run import Run
from .._engine.write import apply_one
from .._etcd.health import Access, check_health
from .._etcd.lock import RestartLock
from .._etcd.openshift import ETCD_NAMESPACE
from .._etcd.quorum import Member, Verdict
from .._etcd.revisions import revision_of
from .._kube.errors import Failure, InvalidInput
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref
from .._kube.retry import TRANSIENT
from .manifest import as_mirror_pod, etcd_minor, manifest_text, mirror_ref, pod_in, render
from .observe import read_revisions
from .plan import (
    NodeFile,
    Problem,
    Snapshot,
    after_replacing,
    check_gate,
    check_node,
    choose_revision,
    crash_on_node,
    member_problem,
    plan_usage,
    plan_wait,
    pod_problem,
    version_conflict,
)
from .spec import Play, Spec, rollout_spec

T = TypeVar("T")
# Runs the module _static_pod_manifest on the node with these arguments. Raises `Failure`.
OnNode = Callable[[Obj], Obj]

_MAX_LOG_IN_MESSAGE = 1000
_ASK_NODE_SECONDS = 5


def reconcile(play: Play, on_node: OnNode, run: Run) -> None:
    rollout = _NodeRollout(run, rollout_spec(run.options, play), play, on_node)
    if play.only_check or run.check_mode:
        rollout.predict()
        return
    try:
        rollout.perform()
    except Failure as failure:
        # If a step failed on the node, its member may be about to restart. So the lock is left to run out.
        if failure.reason != Reason.NODE_FAILED:
            rollout.lock.end_rollout()
        raise
    if play.is_last:
        rollout.lock.end_rollout()


class _NodeRollout:
    def __init__(self, run: Run, spec: Spec, play: Play, on_node: OnNode) -> None:
        self._run, self._spec, self._play, self._on_node = run, spec, play, on_node
        self.lock = RestartLock(
            lambda: run.client, spec.configmap.namespace, None, spec.etcd.settle, run.warnings, play.run_id
        )

    def predict(self) -> None:
        snapshot, member = self._observe()
        if not snapshot.is_installed:
            self._validate(snapshot)
        if self._play.only_check:
            unfinished = snapshot.file.kept is not None
            self._run.result["order"] = 0 if not member.healthy else 1 if unfinished else 2
            return
        if not snapshot.is_installed:
            check_gate(member, after_replacing(self._play.replaced_members, snapshot.verdict))
            self._report_change(snapshot, manifest_text(snapshot.wanted, snapshot.file.digest))
        elif snapshot.file.kept is not None:
            self._run.result["changed"] = True
        elif problem := pod_problem(snapshot.mirror_pod, snapshot.file.pod) or member_problem(
            member, snapshot.verdict
        ):
            self._fail(snapshot, problem, "", [])

    def perform(self) -> None:
        snapshot, member = self._observe()
        if not snapshot.is_installed or snapshot.file.kept is not None:
            if self._take_lock():
                snapshot, member = self._observe()
            if not snapshot.is_installed:
                snapshot = self._install(snapshot)
        unproven = snapshot.file.kept is not None
        if problem := self._wait_until_in_service(snapshot, snapshot.file.pod, member, give_up_early=True):
            log = self._read_log(snapshot, problem.container)["lines"]
            self._fail(snapshot, problem, self._restore(snapshot, member) if unproven else "", log)
        if unproven:
            self._node("confirm", digest=snapshot.file.digest)
            self._run.result["changed"] = True
        self._record_usage(snapshot, snapshot.wanted)
        self._run.result["msg"] = f"{self._spec.node_name} runs revision {revision_of(snapshot.wanted)}."

    def _observe(self) -> tuple[Snapshot, Member]:
        run, spec = self._run, self._spec
        revisions = self._despite_outage(lambda: read_revisions(run.reader.live, spec.configmap))
        wanted = render(choose_revision(spec, self._play, revisions), spec.variables)
        on_openshift = mirror_ref(wanted, spec.node_name).namespace == ETCD_NAMESPACE
        if on_openshift and etcd_operator_runs(run.reader) is not False:
            message = "cluster-etcd-operator owns this pod, and would put its own back; edit Etcd cluster."
            raise Failure(Reason.CONFLICT, message)
        found = self._node("read")
        file = NodeFile(found["text"], found["digest"], found["kept"])
        mirror_pod = self._despite_outage(lambda: run.reader.live.get(mirror_ref(wanted, spec.node_name)))
        snapshot = Snapshot(revisions, wanted, file, mirror_pod, self._despite_outage(self._ask_etcd))
        run.result.update(revision=revision_of(wanted), previous_revision=revision_of(file.pod) or None)
        member = check_node(spec, snapshot)
        run.result["member"] = member.name
        return snapshot, member

    def _validate(self, snapshot: Snapshot) -> None:
        """Has the API server judge the pod in a dry run. The kubelet would ignore a misspelt field."""
        client, node_name = self._run.client, self._spec.node_name
        ref, subject = self._mirror(snapshot), f"Revision {revision_of(snapshot.wanted)}"
        try:
            pod = as_mirror_pod(snapshot.wanted, node_name)
            self._despite_outage(lambda: client.create(ref, pod, dry_run=True))
        except Failure as failure:
            if failure.reason in (Reason.INVALID, Reason.BAD_REQUEST):
                raise InvalidInput(subject, f"is not a valid pod. {self._masked(failure.message)}") from None
            # The server finds the name taken only after validation and admission have passed.
            if failure.reason != Reason.ALREADY_EXISTS:
                message = f"{subject} could not be tried as {ref}. {self._masked(failure.message)}"
                raise Failure(failure.reason, message) from None
        warnings = [self._masked(text) for text in client.take_warnings()]
        if unknown := re.findall(r'unknown field "[^"]*"', " ".join(warnings)):
            raise InvalidInput(subject, f"is not a valid pod: {', '.join(unknown)}.")
        self._run.warnings += warnings
        if etcd_minor(snapshot.wanted) is None:
            self._run.warnings.append("The image's tag names no etcd version, so that is not checked.")

    def _masked(self, message: str) -> str:
        """The server quotes what it rejects, and errors never show the values of variables."""
        for name, value in self._spec.variables.items():
            message = message.replace(value, f"${{{name}}}") if len(value) > 3 else message
        return message

    def _take_lock(self) -> bool:
        """Returns whether it had to wait. A live holder has a timeout of its own, so we need none."""
        waits = []

        def try_lock() -> float:
            waits.append(self._despite_outage(partial(self.lock.acquire, self._spec.configmap.name)))
            return waits[-1]

        self._poll(try_lock, lambda wait: "waiting for another restart" if wait else "", float("inf"))
        return len(waits) > 1

    def _install(self, snapshot: Snapshot) -> Snapshot:
        file = snapshot.file
        self._validate(snapshot)
        self._record_usage(snapshot, snapshot.wanted, file.pod, pod_in(file.kept))

        def ask_in_turn() -> Verdict:
            verdict = self._ask_etcd()
            self.lock.renew()
            return verdict

        # Asked last and under the lock, so that no other restart falls between the answer and ours.
        snapshot = replace(snapshot, verdict=self._despite_outage(ask_in_turn))
        try:
            check_gate(check_node(self._spec, snapshot), snapshot.verdict)
        except Failure:
            self._record_usage(snapshot, file.pod, pod_in(file.kept))
            raise
        self._run.warnings += snapshot.verdict.warnings
        text = manifest_text(snapshot.wanted, file.digest)
        digest = self._node("install", digest=file.digest, content=text)["digest"]
        self._report_change(snapshot, text)
        kept = (file.text or "") if file.kept is None else file.kept
        return replace(snapshot, file=NodeFile(text, digest, kept))

    def _wait_until_in_service(
        self, snapshot: Snapshot, pod: Obj | None, member: Member, *, give_up_early: bool
    ) -> Problem | None:
        restarts: list[int] = []
        asked_node_at = time.monotonic()

        def look() -> Problem | None:
            nonlocal asked_node_at
            # This fails while the API server is away. The next node takes the lock again before it starts.
            attempt(self.lock.renew)
            problem = pod_problem(attempt(self._run.reader.live.get, self._mirror(snapshot)), pod)
            # On kubeadm the kubelet's API server goes down with this very member, so no crash is reported.
            is_due = time.monotonic() > asked_node_at + _ASK_NODE_SECONDS
            if problem and problem.unseen and give_up_early and is_due:
                if (log := self._read_log(snapshot))["lines"]:
                    restarts.append(log["restarts"])
                asked_node_at = time.monotonic()
            return crash_on_node(restarts) or problem or member_problem(member, check_health(self._access()))

        def waiting_for(problem: Problem | None) -> str:
            waits = problem and not (problem.final and give_up_early)
            return f"waiting for {self._mirror(snapshot)}" if waits else ""

        return self._poll(look, waiting_for, self._spec.timeout)

    def _restore(self, snapshot: Snapshot, member: Member) -> str:
        """Puts the old manifest back, and says how that went."""
        old = pod_in(snapshot.file.kept)
        # The last member to be upgraded takes the cluster to the new version as soon as it joins.
        if cause := version_conflict(old, check_health(self._access())):
            return f"It stays, because the old manifest {cause}"
        self._node("restore", digest=snapshot.file.digest)
        problem = old and self._wait_until_in_service(snapshot, old, member, give_up_early=False)
        with suppress(Failure):  # It only keeps a revision from being pruned, and the next run corrects it.
            self._record_usage(snapshot, old)
        if problem:
            return f"The old manifest is restored, but {problem.message}."
        return f"The old manifest is restored{', and its member is healthy' if old else ''}."

    def _read_log(self, snapshot: Snapshot, container: str = "") -> Obj:
        """Asks the node, since the API server may be away. A failure here must not prevent a restore."""
        ref = self._mirror(snapshot)
        found = attempt(self._node, "log", pod=f"{ref.namespace}_{ref.name}", container=container)
        return {"lines": []} if isinstance(found, Failure) else found

    def _fail(self, snapshot: Snapshot, problem: Problem, outcome: str, log: list[str]) -> NoReturn:
        subject = f"Revision {revision_of(snapshot.wanted)} is not in service on {self._spec.node_name}"
        message = f"{subject}: {problem.message}. {outcome}".strip()
        if log:
            self._run.result["log"] = log
            whole_lines = "\n".join(["", *log])[-_MAX_LOG_IN_MESSAGE:].partition("\n")[2]
            message += f" The container's last log lines:\n{whole_lines}"
        raise Failure(problem.reason, message)

    def _record_usage(self, snapshot: Snapshot, *pods: Obj | None) -> None:
        """Keeps the revisions of these pods from being pruned, and lets go of the others."""

        def record() -> None:
            revisions = read_revisions(self._run.reader.live, self._spec.configmap)
            for change in plan_usage(revisions, self._mirror(snapshot), set(map(revision_of, pods))):
                outcome = apply_one(self._run.client, change)
                if outcome.action == FAILED:
                    raise Failure(outcome.reason, f"{outcome.ref}: {outcome.message}")

        self._despite_outage(record)

    def _report_change(self, snapshot: Snapshot, text: str) -> None:
        self._run.result["changed"] = True
        if self._run.diff:
            headers = dict.fromkeys(("before_header", "after_header"), f"{self._play.host}:{self._spec.dest}")
            self._run.result["diff"] = [{"before": snapshot.file.text or "", "after": text, **headers}]

    def _ask_etcd(self) -> Verdict:
        verdict = check_health(self._access())
        if verdict.failure:
            raise verdict.failure
        return verdict

    def _access(self) -> Access:
        run, spec = self._run, self._spec
        return Access(
            spec.etcd,
            spec.configmap.namespace,
            run.files,
            lambda: run.reader.live,
            lambda: run.client,
            run.progress.start,
            with_version=True,
        )

    def _despite_outage(self, request: Callable[[], T]) -> T:
        """On kubeadm an API server goes down with its node's member, and takes a while to return."""

        def waiting_for(found: T | Failure) -> str:
            is_away = isinstance(found, Failure) and found.reason in TRANSIENT
            return "waiting for the API server" if is_away else ""

        found = self._poll(lambda: attempt(request), waiting_for, self._spec.timeout)
        if isinstance(found, Failure):
            raise found
        return found

    def _poll(self, look: Callable[[], T], waiting_for: Callable[[T], str], timeout: float) -> T:
        deadline = time.time() + timeout
        return converge(
            self._run,
            lambda _last, _outcomes: look(),
            lambda found, now: plan_wait(waiting_for(found), deadline, now),
        )[0]

    def _mirror(self, snapshot: Snapshot) -> Ref:
        return mirror_ref(snapshot.wanted, self._spec.node_name)

    def _node(self, step: str, **arguments: Any) -> Obj:
        self._run.progress.start(f"working on {self._play.host}")
        return self._on_node({"step": step, "dest": self._spec.dest, **arguments})
