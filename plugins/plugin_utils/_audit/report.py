"""An audit's reports: an HTML page that loads nothing and runs no script, JSON, and JUnit XML."""

from __future__ import annotations

import errno
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

import jinja2

from ...module_utils._engine.names import grouped, quoted
from ...module_utils._engine.times import utc_now
from ...module_utils._kube.errors import InvalidInput
from ...module_utils._kube.resources import Obj
from .._roles import REPORT
from .._summary import Summary, prefixed
from .._variables import TaskVariables
from .findings import BAD, DRIFTED, SKIPPED, UNHEALTHY, WORST_FIRST, Audit, Check

_TEMPLATE = Path(__file__).parents[3] / "playbooks" / "templates" / "audit.html.j2"
_GENERATOR = "reconcile.kube.audit"
# Only a file that holds one of these, and so is an earlier report, is replaced.
_SIGNATURES = (f" UTC, by {_GENERATOR}", f'"generator": "{_GENERATOR}"', f'<testsuites name="{_GENERATOR}"')
_EXTENSIONS = (".html", ".htm", ".json", ".xml")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_OPEN_UP_TO = 10  # Longer lists start folded, so that the first screen shows every kind of finding.


def report_paths(variables: TaskVariables) -> tuple[list[Path], InvalidInput | None]:
    """The files to write, and what is wrong with the variable. The others are written to tell of that."""
    given = variables.readable(REPORT) or []
    names = given if isinstance(given, list) else [given]
    if not all(isinstance(name, str) and name.strip() for name in names):
        return [], InvalidInput(REPORT, "must be a path, or a list of paths.")
    # Path.expanduser would raise for ~name if there is no such user. Like a shell, this leaves it as it is.
    base = os.path.expanduser(str(variables.readable("reconcile_kube_base_dir") or ""))
    paths, error = [], None
    for name in (name.strip() for text in names for name in _split(text)):
        suffix = Path(name).suffix.lower()
        # What follows the dot in audit.2027-01-04 is no extension.
        if suffix[1:2].isalpha() and suffix not in _EXTENSIONS:
            error = InvalidInput(REPORT, f"{quoted(name)} must end in .html, .json or .xml.")
        else:
            paths.append(Path(base, os.path.expanduser(name)).absolute())
    # The play always runs in check mode. This variable says whether --check was given as well.
    return [] if variables.get("ansible_check_mode") else paths, error


def _split(text: str) -> list[str]:
    """`-e name=audit.html,audit.json` gives one text."""
    names = text.split(",")
    return names if all(name.strip().lower().endswith(_EXTENSIONS) for name in names) else [text]


def write_reports(paths: Iterable[Path], audits: Mapping[str, Audit], summary: Summary) -> Summary:
    """Returns the summary with a line for each report, and failed if one could not be written."""
    written, troubles = [], []
    for path in paths:
        render = _FOR_MACHINES.get(path.suffix.lower(), render_page)
        try:
            if (
                path.is_file()
                and (old := path.read_bytes())
                and not any(s.encode() in old for s in _SIGNATURES)
            ):
                raise FileExistsError(
                    errno.EEXIST, "it exists and is not an audit report. Remove it, or name another file"
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(audits, summary), encoding="utf-8", errors="replace")
            written.append(f"Report: {path}")
        except OSError as error:
            troubles.append(f"{REPORT}: cannot write {path}: {error.strerror}.")
    summary = summary._replace(table=[*summary.table, *written])
    if not troubles:
        return summary
    host = next(iter(summary.failures or audits))
    return summary.failing({host: " ".join([summary.failures.get(host, ""), *troubles]).strip()})


def render_json(audits: Mapping[str, Audit], summary: Summary) -> str:
    findings = [
        {
            "host": host,
            "check": check.name,
            "result": found.category,
            **{key: getattr(found, key) for key in ("kind", "namespace", "name", "cluster", "reason")},
            "message": found.detail,
        }
        for host, audit in audits.items()
        for check in audit.checks
        for found in check.findings
    ]
    report = {
        "generator": _GENERATOR,
        "time": f"{utc_now():%Y-%m-%dT%H:%M:%SZ}",
        "ok": summary.stats["ok"],
        "hosts": summary.hosts,
        "findings": findings,
    }
    return json.dumps(report, indent=2) + "\n"


def render_junit(audits: Mapping[str, Audit], summary: Summary) -> str:
    """A suite for each host and a case for each check, so that a CI server can follow them over time."""
    root = ElementTree.Element("testsuites", name=_GENERATOR)
    for host, audit in audits.items():
        suite = ElementTree.SubElement(
            root, "testsuite", name=host, timestamp=f"{utc_now():%Y-%m-%dT%H:%M:%S}"
        )
        for check in audit.checks:
            _add_outcome(ElementTree.SubElement(suite, "testcase", classname=host, name=check.name), check)
        if host in summary.failures and audit.state == SKIPPED:
            case = ElementTree.SubElement(suite, "testcase", classname=host, name="audit")
            ElementTree.SubElement(case, "error", type=SKIPPED, message=summary.failures[host])
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        element.attrib.update({name: str(len(element.findall(f".//{tag}"))) for name, tag in tags.items()})
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _add_outcome(case: ElementTree.Element, check: Check) -> None:
    counts = check.counts
    if not counts:
        return
    text = "\n".join(prefixed(found.subject, found.what, found.detail) for found in check.findings)
    message = ", ".join(f"{counts[category]:,} {category}" for category in WORST_FIRST if counts[category])
    if any(counts[category] for category in BAD):
        tag = "failure" if check.state in (DRIFTED, UNHEALTHY) else "error"
        ElementTree.SubElement(case, tag, type=check.state, message=message).text = text
    elif check.state == SKIPPED:
        ElementTree.SubElement(case, "skipped", message=message).text = text
    else:
        ElementTree.SubElement(case, "system-out").text = text


_FOR_MACHINES = {".json": render_json, ".xml": render_junit}


def is_page(path: Path) -> bool:
    return path.suffix.lower() not in _FOR_MACHINES


def render_page(audits: Mapping[str, Audit], summary: Summary) -> str:
    # Unlike Ansible's templar, this environment escapes every value and never evaluates one.
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    rank = {state: place for place, state in enumerate((*BAD, "partly checked"))}
    worst_first = sorted(audits, key=lambda host: rank.get(audits[host].state, len(rank)))
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        time=f"{utc_now():%Y-%m-%d %H:%M} UTC",
        summary=summary,
        audits={host: audits[host] for host in worst_first},
        groups={host: _groups(audit) for host, audit in audits.items()},
        categories=WORST_FIRST,
        bad=rank,
        open_up_to=_OPEN_UP_TO,
    )


def _groups(audit: Audit) -> list[Obj]:
    """Like findings together, the worst first. A failure that several checks share is one row."""
    groups = grouped(
        ((found.category, found.what), (check.name, found))
        for check in audit.checks
        for found in check.findings
    )
    return [
        {
            "category": category,
            "what": what,
            "total": len(entries),
            "checks": list(dict.fromkeys(name for name, _found in entries)),
            "rows": list(dict.fromkeys(found for _name, found in entries)),
        }
        for (category, what), entries in sorted(
            groups.items(), key=lambda item: WORST_FIRST.index(item[0][0])
        )
    ]
