"""How an audit ends: its table and verdict, and an HTML page that loads nothing and runs no script."""

from __future__ import annotations

import errno
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2

from ...module_utils._engine.times import utc_now
from ...module_utils._kube.resources import Obj
from .._roles import AUDIT_SKIP
from .._summary import Summary, first_lines, server_lines, subject, table
from .._variables import TaskVariables
from .findings import BAD, DRIFTED, FAILED, NOT_CHECKED, SKIPPED, UNHEALTHY, WORST_FIRST, Check, Finding

_LINES_PER_CHECK = 5
_TEMPLATE = Path(__file__).parents[3] / "playbooks" / "templates" / "audit.html.j2"
_SECTIONS = {FAILED: "Failed", DRIFTED: "Drifted", NOT_CHECKED: "Not checked", SKIPPED: "Skipped"}
_SIGNATURE = b" UTC, by reconcile.kube.audit"
_OPEN_UP_TO = 10  # Longer lists start folded, so that the first screen shows every kind of finding.


def summarize_audit(checks: Sequence[Check], servers: Sequence[str] = ()) -> Summary:
    rows = {check.name: {"result": check.state, **_counts(check.in_sync, check.counts)} for check in checks}
    header = ["CHECK", "RESULT", "IN SYNC", *map(str.upper, WORST_FIRST)]
    lines = table(header, [[name, *row.values()] for name, row in rows.items()])
    notes = [line for check in checks for line in _notes(check)]

    totals: Counter[str] = sum((check.counts for check in checks), Counter())
    in_sync = sum(check.in_sync for check in checks if check.name != "etcd")
    failure = ", ".join(f"{totals[category]:,} {category}" for category in BAD if totals[category])
    if unchecked := [check.name for check in checks if check.counts[NOT_CHECKED]]:
        notes.append(
            f"To leave out on purpose what was not checked, set {AUDIT_SKIP}: [{', '.join(unchecked)}]"
        )
    if all(check.state == SKIPPED for check in checks):
        failure = "every check was skipped, so nothing was checked"
    notes += server_lines(servers)
    stats = {"ok": not failure, **_counts(in_sync, totals), "checks": rows}
    return Summary(
        [*lines, "", *notes] if notes else lines, stats, f"Audit failed: {failure}." if failure else ""
    )


def _counts(in_sync: int, counts: Counter[str]) -> dict[str, int]:
    return {"in_sync": in_sync, **{category.replace(" ", "_"): counts[category] for category in WORST_FIRST}}


def _notes(check: Check) -> list[str]:
    worst = sorted(check.findings, key=lambda finding: WORST_FIRST.index(finding.category))[:_LINES_PER_CHECK]
    texts = [
        ": ".join(
            filter(
                None,
                (
                    found.subject or check.name,
                    "" if found.detail.startswith(found.what) else found.what,
                    found.detail,
                ),
            )
        )
        for found in worst
    ]
    return [
        *first_lines(texts, _LINES_PER_CHECK, len(check.findings)),
        *first_lines(check.notes, _LINES_PER_CHECK, len(check.notes)),
    ]


def report_path(variables: TaskVariables) -> Path | None:
    base, name = (variables.get(f"reconcile_kube_{setting}") or "" for setting in ("base_dir", "report"))
    # The play always runs in check mode. This variable says whether --check was given as well.
    if not name or variables.get("ansible_check_mode"):
        return None
    return (Path(str(base)).expanduser() / Path(str(name)).expanduser()).absolute()


def write_report(
    path: Path, checks: Sequence[Check], summary: Summary, servers: Sequence[str], **infos: Obj
) -> Summary:
    """Returns the summary with a last line that says where the report is, or why there is none."""
    try:
        if path.is_file() and path.stat().st_size and _SIGNATURE not in path.read_bytes():
            raise FileExistsError(
                errno.EEXIST, "it exists and is not an audit report. Remove it, or name another file"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(render_page(checks, summary, servers, **infos), encoding="utf-8", errors="replace")
    except OSError as error:
        trouble = f"reconcile_kube_report: cannot write {path}: {error.strerror}."
        return Summary(
            [*summary.table, trouble], {**summary.stats, "ok": False}, f"{summary.failure} {trouble}".strip()
        )
    return summary._replace(table=[*summary.table, f"Report: {path}"])


def render_page(
    checks: Sequence[Check],
    summary: Summary,
    servers: Sequence[str] = (),
    *,
    copies: Obj,
    catalogs: Obj,
    etcd: Obj,
) -> str:
    """The three results are those of the _info modules, or empty."""
    # Unlike Ansible's templar, this environment escapes every value and never evaluates one.
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        time=f"{utc_now():%Y-%m-%d %H:%M} UTC",
        summary=summary,
        servers=servers,
        checks=checks,
        bad=BAD,
        sections=[_section(category, checks) for category in _SECTIONS],
        catalogs=sorted(catalogs.get("catalogs", []), key=lambda catalog: bool(catalog["healthy"])),
        etcd=etcd,
        etcd_findings=[
            found
            for check in checks
            if check.name == "etcd"
            for found in check.findings
            if found.category == UNHEALTHY
        ],
        synced=_synced_by_source(copies),
        open_up_to=_OPEN_UP_TO,
    )


def _section(category: str, checks: Sequence[Check]) -> Obj:
    groups: dict[tuple[str, str], list[Finding]] = {}
    for check in checks:
        for finding in check.findings:
            if finding.category == category:
                groups.setdefault((check.name, finding.what), []).append(finding)
    return {
        "category": category,
        "title": _SECTIONS[category],
        "total": sum(check.counts[category] for check in checks),
        "groups": groups,
    }


def _synced_by_source(copies: Obj) -> dict[str, list[str]]:
    synced: dict[str, list[str]] = {}
    for entry in (*copies.get("secrets", []), *copies.get("configs", [])):
        if entry["state"] == "synced":
            synced.setdefault(subject(entry["source"]), []).append(
                subject({**entry["destination"], "kind": ""})
            )
    return synced
