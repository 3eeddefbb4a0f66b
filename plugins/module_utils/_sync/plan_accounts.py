"""Keeps copies in the imagePullSecrets of ServiceAccounts. Pure.

The patch that adds an entry also notes it in an annotation, and only noted entries are ever removed. A copy
is annotated before any account lists it, and stays so until none does. The accounts of other copies are
never read.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Optional, Union

from .._engine.change import CREATED, DELETED, UNCHANGED, UPDATED, Change, decide, failed
from .._engine.names import first_few, grouped
from .._engine.times import parse_time
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import SERVICE_ACCOUNT, Obj, Ref, annotations_of
from .destinations import Place, place_of
from .metadata import IN_ACCOUNTS, PULL_SECRETS, added_pull_secrets
from .namespaces import Patterns
from .snapshot import Snapshot

# A namespace counts as new if it is at most this much older than its copy.
_NEW_NAMESPACE_SECONDS = 30
_PULL_TYPES = ("kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg")

# For each copy, the accounts that should list it. None means that no account should.
Links = Mapping[Ref, Optional[Patterns]]
Accounts = Mapping[Place, Union[Sequence[Obj], Failure]]


def wanted_links(snapshot: Snapshot, outcomes: Iterable[Change]) -> Links:
    """For the copies that stand once these changes are made, even if with an older value."""
    rule_for = snapshot.destinations.rule_for
    return {
        one.ref: patterns
        for one in outcomes
        if one.ref in rule_for and (patterns := rule_for[one.ref].service_accounts)
        if IN_ACCOUNTS in annotations_of(one.current)
        and one.reason not in (Reason.CONFLICT, Reason.DESTINATION_IS_SOURCE)
    }


def ending_links(changes: Iterable[Change]) -> Links:
    """For the copies that these changes delete, or whose rule no longer names accounts."""
    return {
        one.ref: None
        for one in changes
        if one.writes and IN_ACCOUNTS in annotations_of(one.before)
        if one.action == DELETED or IN_ACCOUNTS not in annotations_of(one.after)
    }


def plan_accounts(links: Links, accounts: Accounts) -> list[Change]:
    """One patch for each account that needs any, and a failure for each copy whose accounts are unread."""
    changes: list[Change] = []
    for place, copies in grouped((place_of(copy), copy) for copy in links).items():
        found, wanted = accounts[place], {copy.name: links[copy] for copy in copies}
        if isinstance(found, Failure):
            unread = Failure(found.reason, f"Its ServiceAccounts could not be read. {found.message}")
            changes += [failed(copy, unread) for copy in copies]
        else:
            changes += [
                decide(partial(_link, Ref.of(SERVICE_ACCOUNT, one, place[0]), wanted), one) for one in found
            ]
    return [change for change in changes if change.action != UNCHANGED]


def missing_accounts(links: Links, accounts: Accounts) -> dict[Ref, list[Ref]]:
    """By copy, the named accounts that do not exist. A glob that matches `default` expects that one."""
    missing = {}
    for copy, patterns in links.items():
        if patterns and not isinstance(found := accounts[place_of(copy)], Failure):
            named = patterns.names.union(filter(patterns.matches, ["default"]))
            if names := sorted(named - {account["metadata"]["name"] for account in found}):
                missing[copy] = [copy._replace(resource=SERVICE_ACCOUNT, name=name) for name in names]
    return missing


def is_in_new_namespace(snapshot: Snapshot, outcome: Change) -> bool:
    """Both times are the API server's, so our own clock does not matter."""
    if outcome.action != CREATED or outcome.current is None:
        return False
    made = parse_time(snapshot.namespaces[outcome.ref.cluster].created_at(outcome.ref.namespace))
    copied = parse_time(outcome.current["metadata"].get("creationTimestamp"))
    return bool(made and copied and (copied - made).total_seconds() <= _NEW_NAMESPACE_SECONDS)


def account_warnings(outcomes: Iterable[Change], missing: Iterable[Ref]) -> Iterator[str]:
    if missing := sorted(set(missing)):
        yield f"service_accounts names what does not exist: {first_few(missing)}."
    if useless := [one.ref for one in outcomes if (one.current or {}).get("type") not in _PULL_TYPES]:
        yield (
            f"No pod can pull with {first_few(sorted(useless))}, because of its type."
            f" Set destination.type to {_PULL_TYPES[0]}."
        )


def _link(ref: Ref, wanted: Mapping[str, Patterns | None], account: Obj | None) -> Change:
    entries = (account or {}).get("imagePullSecrets") or []
    present, added_by_us = {entry.get("name") for entry in entries}, added_pull_secrets(account)
    belongs = {name for name, patterns in wanted.items() if patterns and patterns.matches(ref.name)}
    add, remove = sorted(belongs - present), sorted((added_by_us & wanted.keys()) - belongs)
    if account is None or not (add or remove):
        return Change(UNCHANGED, ref, bookkeeping=True)
    kept = [entry for entry in entries if entry.get("name") not in remove]
    patch = {
        "metadata": {
            "annotations": {PULL_SECRETS: ",".join(sorted(added_by_us.union(add) - {*remove})) or None}
        },
        "imagePullSecrets": [*kept, *({"name": name} for name in add)] or None,
    }
    effects = [f"{verb} {', '.join(names)}" for verb, names in (("gains", add), ("loses", remove)) if names]
    return Change(UPDATED, ref, account, patch=patch, message=f"imagePullSecrets {' and '.join(effects)}.")
