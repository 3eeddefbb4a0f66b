"""What a role has done: the lines that it prints, and the counts behind its metrics and its last table."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Callable

from ...module_utils._engine.change import FAILED, SKIPPED, WRITES, Change
from ...module_utils._engine.names import first_few
from ...module_utils._engine.times import format_time, utc_now
from ...module_utils._kube.errors import Failure
from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import Obj
from .._summary import one_line, prefixed

Print = Callable[[str], None]
_MAX_LINE = 1500
_MAX_WARNINGS = 1000


def log_line(subject: str, text: str) -> str:
    return f"{format_time(utc_now())} {subject}: {one_line(text, _MAX_LINE)}"


class Journal:
    """Safe to share between threads. A problem is printed when it appears, and not again while it lasts."""

    def __init__(self, role: str, print_line: Print, *, check_mode: bool) -> None:
        self.role = role
        self.result: Obj | None = None  # Of the last full pass.
        self.passes = 0
        self.writes: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.last_success = 0.0
        self._print, self._check_mode = print_line, check_mode
        self._problems: set[Hashable] = set()
        self._warnings: set[str] = set()
        self._is_failing = False
        self._lock = threading.RLock()

    def say(self, text: str) -> None:
        self._print(log_line(self.role, text))

    def warn_once(self, text: str) -> None:
        with self._lock:
            if text not in self._warnings:
                if len(self._warnings) >= _MAX_WARNINGS:
                    self._warnings.clear()
                self._warnings.add(text)
                self.say(f"warning: {text}")

    def report(self, outcomes: Iterable[Change]) -> None:
        """Like outcomes share a line, so a fan-out is one."""
        groups: dict[Hashable, list[Change]] = {}
        with self._lock:
            for outcome in outcomes:
                ref = outcome.ref
                # A run's second write to a copy counts as bookkeeping, but new data is a change of its own.
                if outcome.writes and (outcome.changed_keys or not outcome.bookkeeping):
                    self.writes[outcome.action] += 1
                elif not (_is_problem(outcome) and self._is_new((ref, outcome.reason), outcome.action)):
                    continue
                alike = (outcome.action, outcome.reason, ref.resource, ref.name, ref.cluster)
                groups.setdefault(alike, []).append(outcome)
            for group in groups.values():
                self.say(self._describe(group))

    def end_pass(
        self, outcomes: Sequence[Change], failures: Sequence[Failure], result: Obj, *, full: bool
    ) -> None:
        problems = [outcome for outcome in outcomes if _is_problem(outcome)]
        with self._lock:
            self.passes += 1
            self.report(problems)
            self.failures.update(str(one.cause or one.reason) for one in problems if one.action == FAILED)
            self.failures.update(str(failure.reason) for failure in failures)
            for failure in failures:
                if self._is_new(failure.message, FAILED):
                    self.say(f"failed: {prefixed(failure.reason, failure.message)}")
            for text in result.get("warnings", ()):
                self.warn_once(text)
            if full:
                self.result = result
                self._problems = {
                    *((one.ref, one.reason) for one in problems),
                    *(one.message for one in failures),
                }
                if self._is_failing and not result.get("failed"):
                    self._is_failing = False
                    self.say("recovered")
            if not (self._is_failing or result.get("failed")):
                self.last_success = time.time()

    def total(self) -> Obj | None:
        """The last result, with the writes of all passes."""
        if self.result is None:
            return None
        summary = {**self.result["summary"], **{action: self.writes[action] for action in WRITES}}
        return {**self.result, "summary": summary, "changed": self.result["changed"] or bool(self.writes)}

    def _is_new(self, problem: Hashable, action: str) -> bool:
        self._is_failing |= action == FAILED
        is_new = problem not in self._problems
        self._problems.add(problem)
        return is_new

    def _describe(self, group: Sequence[Change]) -> str:
        first, ref = group[0], group[0].ref
        subject = str(ref)
        if len(group) > 1:
            namespaces = first_few(sorted(outcome.ref.namespace for outcome in group), shown=3)
            subject = f"{ref._replace(namespace='')} in {len(group)} namespaces ({namespaces})"
        verb = f"would have {first.action}" if self._check_mode and first.writes else first.action
        keys = sorted({key for outcome in group for key in outcome.changed_keys})
        details = [f"keys {first_few(keys)}" if keys else "", prefixed(first.reason, first.message)]
        return ": ".join(filter(None, (f"{verb} {subject}", *details)))


def _is_problem(outcome: Change) -> bool:
    told = outcome.action == FAILED or (outcome.action == SKIPPED and not outcome.bookkeeping)
    return told and outcome.reason != Reason.INTERRUPTED
