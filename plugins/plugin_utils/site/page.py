"""The audit as one HTML page, which loads nothing and runs no script."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from pathlib import Path

import jinja2

from ...module_utils.engine.timestamps import utc_now
from ...module_utils.kube.resources import Obj
from ..task_variables import TaskVariables
from .findings import BAD, DRIFTED, FAILED, NOT_CHECKED, SKIPPED, UNHEALTHY, Check, Finding
from .results import subject
from .summary import Summary

_TEMPLATE = Path(__file__).parents[3] / "playbooks" / "templates" / "audit.html.j2"
_SECTIONS = {FAILED: "Failed", DRIFTED: "Drifted", NOT_CHECKED: "Not checked", SKIPPED: "Skipped"}
_SIGNATURE = b" UTC, by reconcile.kube.audit"
_OPEN_UP_TO = 10  # Longer lists start folded, so that the first screen shows every kind of finding.


def report_path(variables: TaskVariables) -> Path | None:
    base, name = (variables.get(f"reconcile_kube_{setting}") or "" for setting in ("base_dir", "report"))
    # The play always runs in check mode. This variable says whether --check was given as well.
    if not name or variables.get("ansible_check_mode"):
        return None
    return (Path(str(base)).expanduser() / Path(str(name)).expanduser()).absolute()


def write_report(path: Path, checks: Sequence[Check], summary: Summary, servers: Sequence[str], **infos: Obj) -> Summary:
    """Returns the summary with a last line that says where the report is, or why there is none."""
    try:
        if path.is_file() and path.stat().st_size and _SIGNATURE not in path.read_bytes():
            raise FileExistsError(errno.EEXIST, "it exists and is not an audit report. Remove it, or name another file")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(render_page(checks, summary, servers, **infos), encoding="utf-8", errors="replace")
    except OSError as error:
        trouble = f"reconcile_kube_report: cannot write {path}: {error.strerror}."
        return Summary([*summary.table, trouble], {**summary.stats, "ok": False}, f"{summary.failure} {trouble}".strip())
    return summary._replace(table=[*summary.table, f"Report: {path}"])


def render_page(
    checks: Sequence[Check], summary: Summary, servers: Sequence[str] = (), *, copies: Obj, catalogs: Obj, etcd: Obj
) -> str:
    """The three results are those of the _info modules, or empty."""
    # Not Ansible's templar: this one escapes every value, and never evaluates one.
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
            found for check in checks if check.name == "etcd" for found in check.findings if found.category == UNHEALTHY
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
            synced.setdefault(subject(entry["source"]), []).append(subject({**entry["destination"], "kind": ""}))
    return synced
