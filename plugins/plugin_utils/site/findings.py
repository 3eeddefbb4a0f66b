"""Reads the roles' check-mode results as an audit: what would be written has drifted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...module_utils.engine import change as actions
from ...module_utils.engine.wording import first_few
from ...module_utils.kube.resources import Obj
from .results import subject

FAILED, DRIFTED, UNHEALTHY, NOT_CHECKED, SKIPPED = "failed", "drifted", "unhealthy", "not checked", "skipped"
BAD = (FAILED, UNHEALTHY, DRIFTED, NOT_CHECKED)
GRAVEST_FIRST = (*BAD, SKIPPED)

_DRIFT = {actions.CREATED: "missing", actions.UPDATED: "differs", actions.DELETED: "no longer wanted"}
_MAX_KEYS = 20


class Finding(NamedTuple):
    category: str
    what: str
    subject: str
    detail: str


@dataclass
class Check:
    """The audit of one role, or of etcd."""

    name: str
    in_sync: int = 0
    findings: list[Finding] = field(default_factory=list)
    all_clear: str = "in sync"

    @property
    def counts(self) -> Counter[str]:
        return Counter(finding.category for finding in self.findings)

    @property
    def state(self) -> str:
        counts = self.counts
        found = next((category for category in BAD if counts[category]), None)
        if found == NOT_CHECKED and self.in_sync:
            return "partly checked"
        return found or (SKIPPED if counts[SKIPPED] and not self.in_sync else self.all_clear)


def check_role(role: str, result: Obj, *, removes: bool = False) -> Check:
    """`removes` says that the role declares something absent, so that finding no object is an answer."""
    check = Check(role, result["summary"][actions.UNCHANGED], [*_of_the_run(result), *map(_of_change, result["changes"])])
    if state := result.get("management_state"):
        check.findings.append(Finding(NOT_CHECKED, state, "", result["msg"]))
    elif not (check.in_sync or check.findings or removes):
        check.findings.append(Finding(NOT_CHECKED, "no object", "", "The variables select nothing; check globs and selectors."))
    return check


def left_out(name: str, why: str) -> Check:
    return Check(name, findings=[Finding(SKIPPED, "left out", "", why)])


def add_catalog_health(check: Check, info: Obj) -> None:
    unwell = [
        Finding(
            NOT_CHECKED if is_refusal(catalog) else UNHEALTHY,
            catalog["reason"],
            subject({**catalog, "kind": "CatalogSource"}),
            catalog["message"],
        )
        for catalog in info.get("catalogs", [])
        if not catalog["healthy"]
    ]
    # The role has usually met the same obstacle, and it is to be told once.
    told = {(finding.subject, finding.detail) for finding in unwell}
    check.findings = [finding for finding in check.findings if (finding.subject, finding.detail) not in told] + unwell
    known = {finding.category for finding in check.findings}
    check.findings += [finding for finding in _of_the_run(info) if finding.category not in known]


def is_refusal(entry: Obj) -> bool:
    """Whether a result, a change or a catalog tells of a missing right. Under one of OLM's reasons, `cause` tells."""
    return "Forbidden" in (entry.get("reason"), entry.get("cause"))


def check_etcd(info: Obj) -> Check:
    """A sound etcd of one or two members has no spare voter either, so that alone is no fault."""
    check = Check("etcd", info.get("healthy_voters", 0), all_clear="healthy" if info.get("safe") else "no spare voter")
    reason, message = info.get("reason", ""), info.get("message") or info.get("msg", "")
    if not info.get("checked"):
        check.findings.append(Finding(NOT_CHECKED, reason or "Unknown", "", message))
    elif reason == "QuorumLost":
        check.findings.append(Finding(UNHEALTHY, "quorum lost", "", message))
    elif info.get("unhealthy_voters") or reason not in ("FaultTolerant", "NotFaultTolerant", "Alarm"):
        check.findings.append(Finding(UNHEALTHY, "voter down" if info.get("unhealthy_voters") else reason, "", message))
    for alarm in info.get("alarms", ()):
        check.findings.append(Finding(UNHEALTHY, "alarm", f"etcd member {alarm['member']}", alarm["alarm"]))
    return check


def _of_the_run(result: Obj) -> Iterator[Finding]:
    """The failure that belongs to no single object."""
    explained = any(change["action"] == actions.FAILED for change in result.get("changes", []))
    if result.get("failed") and ("reason" in result or not explained):
        reason = result.get("reason", "Error")
        yield Finding(NOT_CHECKED if is_refusal(result) else FAILED, reason, "", result["msg"])


def _of_change(change: Obj) -> Finding:
    action, reason, message = change["action"], change.get("reason", ""), change.get("message", "")
    # The quorum gate is asked only about a ConfigMap that would change.
    if what := "differs, behind a closed gate" if reason == "QuorumUnsafe" else _DRIFT.get(action):
        named = first_few(change.get("changed_keys", []), shown=_MAX_KEYS)
        return Finding(DRIFTED, what, subject(change), "; ".join(filter(None, (named, message))))
    if is_refusal(change) or (action, reason) == (actions.SKIPPED, "ApiMissing"):
        return Finding(NOT_CHECKED, reason, subject(change), message)
    category = SKIPPED if action == actions.SKIPPED else FAILED
    return Finding(category, reason, subject(change), message)
