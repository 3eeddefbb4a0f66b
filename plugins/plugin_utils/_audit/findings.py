"""Turns the roles' check-mode results into an audit's findings. Whatever would be written has drifted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...module_utils._engine import change as actions
from ...module_utils._engine.names import first_few, grouped
from ...module_utils._kube.reasons import Reason
from ...module_utils._kube.resources import Obj
from .._roles import AUDIT_SKIP, STATUS
from .._summary import subject

FAILED, DRIFTED, UNHEALTHY, NOT_CHECKED, SKIPPED = "failed", "drifted", "unhealthy", "not checked", "skipped"
BAD = (FAILED, UNHEALTHY, DRIFTED, NOT_CHECKED)
WORST_FIRST = (*BAD, SKIPPED)

_DRIFT = {actions.CREATED: "missing", actions.UPDATED: "differs", actions.DELETED: "no longer wanted"}
_GATED = "differs, behind a closed gate"
_MAX_KEYS = 20


class Finding(NamedTuple):
    category: str
    what: str
    detail: str
    kind: str = ""
    namespace: str = ""
    name: str = ""
    cluster: str = ""  # Its entry in `resource_sync_clusters`; empty for the host's own cluster.

    @property
    def subject(self) -> str:
        return subject(self._asdict())

    @property
    def reason(self) -> str:
        """`what` as one word, such as NoLongerWanted."""
        words = Reason.QUORUM_UNSAFE.value if self.what == _GATED else self.what
        return "".join(word[:1].upper() + word[1:] for word in words.split())


def _about(entry: Obj) -> dict[str, str]:
    return {key: entry.get(key) or "" for key in ("kind", "namespace", "name", "cluster")}


@dataclass
class Check:
    """The audit of one role, or of etcd."""

    name: str
    in_sync: int = 0
    findings: list[Finding] = field(default_factory=list)
    all_clear: str = "in sync"
    notes: list[str] = field(default_factory=list)  # Shown whatever the result.

    @classmethod
    def of(cls, name: str, category: str, what: str, detail: str) -> Check:
        """A check that did not get as far as any object."""
        return cls(name, findings=[Finding(category, what, detail)])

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


@dataclass
class Audit:
    """What was found on one host. The fields after `servers` are only for the HTML report."""

    checks: list[Check]
    servers: list[str] = field(default_factory=list)
    catalogs: list[Obj] = field(default_factory=list)
    etcd: Obj = field(default_factory=dict)
    synced: dict[str, list[str]] = field(default_factory=dict)  # The copies in sync, by their source.

    @property
    def in_sync(self) -> int:
        return sum(check.in_sync for check in self.checks if check.name != "etcd")

    @property
    def counts(self) -> Counter[str]:
        return sum((check.counts for check in self.checks), Counter())

    @property
    def state(self) -> str:
        if all(check.state == SKIPPED for check in self.checks):
            return SKIPPED
        findings = [found for check in self.checks for found in check.findings if found.category != SKIPPED]
        return Check("", self.in_sync, findings).state


def synced_by_source(copies: Obj) -> dict[str, list[str]]:
    """`copies` is the result of resource_sync_info, or empty."""
    return grouped(
        (subject(entry["source"]), subject({**entry["destination"], "kind": ""}))
        for entry in (*copies.get("secrets", []), *copies.get("configs", []))
        if entry["state"] == "synced"
    )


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
    checks.update(
        {
            name: Check.of(name, SKIPPED, "left out", f"{AUDIT_SKIP} lists it.")
            for name in skip
            if name in (*roles, "etcd")
        }
    )
    if catalogs:
        add_catalog_health(checks["catalog_registry"], catalogs)
    if is_forbidden(results.get(STATUS, {})):
        # The role would publish its own lack of rights as a fault, which is not drift.
        checks[STATUS] = Check.of(STATUS, NOT_CHECKED, Reason.FORBIDDEN, results[STATUS]["msg"])
    elif STATUS in roles and STATUS not in checks:
        checks[STATUS] = (
            Check.of(STATUS, SKIPPED, "left out", f"The status follows from a role that {AUDIT_SKIP} lists.")
            if any(role in skip for role in roles)
            else Check.of(
                STATUS, NOT_CHECKED, "Unknown", "The status follows from something that could not be checked."
            )
        )
    if etcd:
        checks["etcd"] = check_etcd(etcd)
    return [checks[name] for name in (*roles, "etcd") if name in checks]


def check_role(role: str, result: Obj, *, removes: bool = False) -> Check:
    """`removes` says that the role declares something absent, so finding no object is as it should be."""
    check = Check(
        role,
        result["summary"][actions.UNCHANGED],
        [*_of_the_run(result), *map(_of_change, result["changes"])],
    )
    _add_node_revisions(check, result.get("nodes", ()))
    for stuck in result.get("stuck", ()):
        check.findings.append(Finding(UNHEALTHY, stuck["reason"], stuck["message"], **_about(stuck)))
    if state := result.get("management_state"):
        check.findings.append(Finding(NOT_CHECKED, state, result["msg"]))
    elif not (check.in_sync or check.findings or removes):
        check.findings.append(
            Finding(NOT_CHECKED, "no object", "The variables select nothing; check globs and selectors.")
        )
    return check


def _add_node_revisions(check: Check, nodes: Sequence[Obj]) -> None:
    """`nodes` says which revision of a ConfigMap each node's static pod has."""
    for node in nodes:
        name, revision = f"Node {node['node']}", f"revision {node['revision']}"
        runs = f"runs {revision if node['revision'] else 'no revision'} of {node['configmap']}"
        if node["revision"] == node["latest"]:
            check.in_sync += 1
            check.notes.append(f"{name}: {runs}, the latest.")
        else:
            check.findings.append(
                Finding(
                    DRIFTED, "behind", f"{runs}; the latest is {node['latest']}.", "Node", "", node["node"]
                )
            )


def add_catalog_health(check: Check, info: Obj) -> None:
    unhealthy = [
        Finding(
            NOT_CHECKED if is_forbidden(catalog) else UNHEALTHY,
            catalog["reason"],
            catalog["message"],
            **_about({"kind": "CatalogSource", **catalog}),
        )
        for catalog in info.get("catalogs", [])
        if not catalog["healthy"]
    ]
    # The role has usually reported the same fault, which is to be listed only once.
    told = {(finding.subject, finding.detail) for finding in unhealthy}
    check.findings = [
        finding for finding in check.findings if (finding.subject, finding.detail) not in told
    ] + unhealthy
    known = {finding.category for finding in check.findings}
    check.findings += [finding for finding in _of_the_run(info) if finding.category not in known]


def is_forbidden(entry: Obj) -> bool:
    """Whether a result, change or catalog reports a missing right. Under OLM's reasons, `cause` says so."""
    return Reason.FORBIDDEN in (entry.get("reason"), entry.get("cause"))


def check_etcd(info: Obj) -> Check:
    """Having no spare voter is not itself a fault: a healthy etcd of one or two members has none."""
    check = Check(
        "etcd", info.get("healthy_voters", 0), all_clear="healthy" if info.get("safe") else "no spare voter"
    )
    reason, message = info.get("reason", ""), info.get("message") or info.get("msg", "")
    if not info.get("checked"):
        check.findings.append(Finding(NOT_CHECKED, reason or "Unknown", message))
    elif reason == Reason.QUORUM_LOST:
        check.findings.append(Finding(UNHEALTHY, "quorum lost", message))
    elif info.get("unhealthy_voters") or reason not in (
        Reason.FAULT_TOLERANT,
        Reason.NOT_FAULT_TOLERANT,
        Reason.ALARM,
    ):
        check.findings.append(
            Finding(UNHEALTHY, "voter down" if info.get("unhealthy_voters") else reason, message)
        )
    for alarm in info.get("alarms", ()):
        check.findings.append(Finding(UNHEALTHY, "alarm", alarm["alarm"], "etcd member", "", alarm["member"]))
    return check


def _of_the_run(result: Obj) -> Iterator[Finding]:
    """The failure that belongs to no single object."""
    explained = any(change["action"] == actions.FAILED for change in result.get("changes", []))
    if result.get("failed") and ("reason" in result or not explained):
        reason = result.get("reason", Reason.ERROR)
        yield Finding(NOT_CHECKED if is_forbidden(result) else FAILED, reason, result["msg"])


def _of_change(change: Obj) -> Finding:
    action, reason, message = change["action"], change.get("reason", ""), change.get("message", "")
    # The quorum gate is asked only about a ConfigMap that would change.
    if what := _GATED if reason == Reason.QUORUM_UNSAFE else _DRIFT.get(action):
        named = first_few(change.get("changed_keys", []), shown=_MAX_KEYS)
        return Finding(DRIFTED, what, "; ".join(filter(None, (named, message))), **_about(change))
    if (action, reason) == (actions.SKIPPED, Reason.TERMINATING):  # Deleted, but a finalizer keeps it.
        return Finding(DRIFTED, _DRIFT[actions.DELETED], message, **_about(change))
    if is_forbidden(change) or (action, reason) == (actions.SKIPPED, Reason.API_MISSING):
        return Finding(NOT_CHECKED, reason, message, **_about(change))
    category = SKIPPED if action == actions.SKIPPED else FAILED
    return Finding(category, reason, message, **_about(change))
