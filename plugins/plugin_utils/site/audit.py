"""How a run of reconcile.kube.audit ends: its table, its counts and its verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from ...module_utils.kube.resources import Obj
from .findings import (
    BAD,
    GRAVEST_FIRST,
    NOT_CHECKED,
    SKIPPED,
    Check,
    Finding,
    add_catalog_health,
    check_etcd,
    check_role,
    is_refusal,
    left_out,
)
from .results import STATUS
from .summary import Summary
from .table import first_lines, server_lines, table
from .variables import AUDIT_SKIP

_LINES_PER_CHECK = 5


def checks_of(
    roles: Sequence[str],
    results: Mapping[str, Obj],
    catalogs: Obj,
    etcd: Obj,
    *,
    skip: Collection[str] = (),
    removing: Collection[str] = (),
) -> list[Check]:
    """`roles` are all that are declared. `removing` are those that declare something absent."""
    checks = {role: check_role(role, result, removes=role in removing) for role, result in results.items()}
    checks.update({name: left_out(name, f"{AUDIT_SKIP} lists it.") for name in skip if name in (*roles, "etcd")})
    if catalogs:
        add_catalog_health(checks["catalog_registry"], catalogs)
    if is_refusal(results.get(STATUS, {})):
        # The role would publish its own lack of rights as a fault, and that is no drift.
        checks[STATUS] = Check(STATUS, findings=[Finding(NOT_CHECKED, "Forbidden", "", results[STATUS]["msg"])])
    elif STATUS in roles and STATUS not in checks and any(role in skip for role in roles):
        checks[STATUS] = left_out(STATUS, f"The status follows from a role that {AUDIT_SKIP} lists.")
    elif STATUS in roles and STATUS not in checks:
        unknown = Finding(NOT_CHECKED, "Unknown", "", "The status follows from something that could not be checked.")
        checks[STATUS] = Check(STATUS, findings=[unknown])
    if etcd:
        checks["etcd"] = check_etcd(etcd)
    return [checks[name] for name in (*roles, "etcd") if name in checks]


def summarize_audit(checks: Sequence[Check], servers: Sequence[str] = ()) -> Summary:
    rows = {check.name: {"result": check.state, **_counts(check.in_sync, check.counts)} for check in checks}
    header = ["CHECK", "RESULT", "IN SYNC", *map(str.upper, GRAVEST_FIRST)]
    lines = table(header, [[name, *row.values()] for name, row in rows.items()])
    notes = [line for check in checks for line in _notes(check)]

    totals: Counter[str] = sum((check.counts for check in checks), Counter())
    in_sync = sum(check.in_sync for check in checks if check.name != "etcd")
    failure = ", ".join(f"{totals[category]:,} {category}" for category in BAD if totals[category])
    if unchecked := [check.name for check in checks if check.counts[NOT_CHECKED]]:
        notes.append(f"To leave out on purpose what was not checked, set {AUDIT_SKIP}: [{', '.join(unchecked)}]")
    if all(check.state == SKIPPED for check in checks):
        failure = "every check was skipped, so nothing was checked"
    notes += server_lines(servers)
    stats = {"ok": not failure, **_counts(in_sync, totals), "checks": rows}
    return Summary([*lines, "", *notes] if notes else lines, stats, f"Audit failed: {failure}." if failure else "")


def _counts(in_sync: int, counts: Counter[str]) -> dict[str, int]:
    return {"in_sync": in_sync, **{category.replace(" ", "_"): counts[category] for category in GRAVEST_FIRST}}


def _notes(check: Check) -> list[str]:
    gravest = sorted(check.findings, key=lambda finding: GRAVEST_FIRST.index(finding.category))[:_LINES_PER_CHECK]
    texts = [
        ": ".join(
            filter(None, (found.subject or check.name, "" if found.detail.startswith(found.what) else found.what, found.detail))
        )
        for found in gravest
    ]
    return first_lines(texts, _LINES_PER_CHECK, len(check.findings))
