"""How a run of reconcile.kube.audit ends: its table, its counts and its verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from ...module_utils.kube.resources import Obj
from .findings import BAD, GRAVEST_FIRST, NOT_CHECKED, Check, Finding, add_catalog_health, check_etcd, check_role, is_refusal
from .results import STATUS
from .summary import Summary
from .table import first_lines, table

_LINES_PER_CHECK = 5


def checks_of(roles: Sequence[str], results: Mapping[str, Obj], catalogs: Obj, etcd: Obj) -> list[Check]:
    checks = {role: check_role(role, result) for role, result in results.items()}
    if catalogs:
        add_catalog_health(checks["catalog_registry"], catalogs)
    if is_refusal(results.get(STATUS, {})):
        # The role would publish its own lack of rights as a fault, and that is no drift.
        checks[STATUS] = Check(STATUS, findings=[Finding(NOT_CHECKED, "Forbidden", "", results[STATUS]["msg"])])
    elif STATUS in roles and STATUS not in results:
        unknown = Finding(NOT_CHECKED, "Unknown", "", "The status follows from something that could not be checked.")
        checks[STATUS] = Check(STATUS, findings=[unknown])
    return [*checks.values(), *([check_etcd(etcd)] if etcd else [])]


def summarize_audit(checks: Sequence[Check]) -> Summary:
    rows = {check.name: {"result": check.state, **_counts(check.in_sync, check.counts)} for check in checks}
    header = ["CHECK", "RESULT", "IN SYNC", *map(str.upper, GRAVEST_FIRST)]
    lines = table(header, [[name, *row.values()] for name, row in rows.items()])
    notes = [line for check in checks for line in _notes(check)]

    totals: Counter[str] = sum((check.counts for check in checks), Counter())
    in_sync = sum(check.in_sync for check in checks if check.name != "etcd")
    failure = ", ".join(f"{totals[category]:,} {category}" for category in BAD if totals[category])
    if totals[NOT_CHECKED] and not in_sync:
        failure = failure or "nothing could be checked"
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
