"""How an audit ends: it gathers the hosts' findings, sums them up, and writes the reports."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import Obj
from .._files import save_json
from .._hosts import Hosts
from .._roles import AUDIT_SKIP
from .._site import NO_RESULT
from .._summary import MAX_LINE, WHOLE_FAILURE, HostSummary, Note, Summary, first_notes, prefixed, summarize
from .._variables import TaskVariables
from .findings import BAD, FAILED, NOT_CHECKED, SKIPPED, WORST_FIRST, Audit, Check, Finding
from .report import report_paths, write_reports

_LINES_PER_CHECK = 5
_ALL_SKIPPED = "Audit failed: every check was skipped, so nothing was checked."


def save_audit(audit: Audit) -> str:
    """AWX would cut a task's result, so findings travel in a file."""
    return save_json(asdict(audit))


def _load_audit(variables: TaskVariables) -> Audit:
    result = variables.done_ahead().get("audit") or variables.raw["_audit"]
    if not (path := result.get("findings_file")):
        return Audit([Check.of("audit", FAILED, Reason.ROLE_FAILED, NO_RESULT)])
    saved = json.loads(Path(path).read_text())
    checks = [
        Check(**{**check, "findings": [Finding(*finding) for finding in check["findings"]]})
        for check in saved["checks"]
    ]
    return Audit(**{**saved, "checks": checks})


def end_audit(hosts: Hosts, _variables: TaskVariables) -> Obj:
    audits = {host: _load_audit(hosts[host]) for host in hosts.batch}
    summary = summarize_audit(audits, fleet=hosts.is_fleet)
    paths = dict.fromkeys(path for host in audits for path in report_paths(hosts[host])[0])
    return write_reports(paths, audits, summary).as_result("reconcile_kube_audit")


def summarize_audit(audits: Mapping[str, Audit], *, fleet: bool = False) -> Summary:
    summary = summarize({host: _of_host(audit) for host, audit in audits.items()}, "CHECK", fleet=fleet)
    if all(audit.state == SKIPPED for audit in audits.values()):
        return summary.failing(dict.fromkeys(audits, _ALL_SKIPPED))
    return summary


def _of_host(audit: Audit) -> HostSummary:
    checks, totals = audit.checks, audit.counts
    notes = [note for check in checks for note in _notes(check)]
    if unchecked := ", ".join(check.name for check in checks if check.counts[NOT_CHECKED]):
        notes.append(
            Note("", f"To leave out on purpose what was not checked, set {AUDIT_SKIP}: [{unchecked}]")
        )
    failure = ", ".join(f"{totals[category]:,} {category}" for category in BAD if totals[category])
    return HostSummary(
        result=audit.state,
        counts=_counts(audit.in_sync, totals),
        rows={
            check.name: {"result": check.state, **_counts(check.in_sync, check.counts)} for check in checks
        },
        notes=notes,
        servers=audit.servers,
        failure=f"Audit failed: {failure}." if failure else "",
    )


def _counts(in_sync: int, counts: Counter[str]) -> dict[str, int]:
    return {"in_sync": in_sync, **{category.replace(" ", "_"): counts[category] for category in WORST_FIRST}}


def _note(check: Check, found: Finding) -> Note:
    text = prefixed(found.subject, found.what, found.detail)
    if found.subject:
        return Note("", text)
    # A failed rollout's message ends with the way out and the cause.
    return Note(check.name, text, WHOLE_FAILURE if found.what == Reason.ROLLOUT_FAILED else MAX_LINE)


def _notes(check: Check) -> list[Note]:
    worst = sorted(check.findings, key=lambda finding: WORST_FIRST.index(finding.category))[:_LINES_PER_CHECK]
    notes = [_note(check, found) for found in worst]
    remarks = [Note("", text) for text in check.notes[:_LINES_PER_CHECK]]
    return [
        *first_notes(check.name, notes, len(check.findings)),
        *first_notes(check.name, remarks, len(check.notes)),
    ]
