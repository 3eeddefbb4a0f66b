"""Carries out changes: stage by stage, in parallel within a stage, each write guarded by what was observed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Callable

from ..kube.client import Client
from ..kube.errors import ApiError, Failure
from ..kube.redaction import redact
from ..kube.resources import CONFIG_MAP, SECRET, Obj, Ref
from .change import CREATED, DELETED, FAILED, SKIPPED, UNCHANGED, UPDATED, Change, decide
from .content import spellings
from .parallel import parallel

MAX_REPLANS = 5
_RBAC_DENIAL = re.compile(r'Forbidden: User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*" in the namespace "[^"]*"\.')
_OVERTAKEN = ("Contended", "AlreadyExists", "NotFound")


def apply_changes(
    changes: Sequence[Change], client_for: Callable[[str], Client], *, check_mode: bool, record: Callable[[Change], None]
) -> list[Change]:
    """The outcomes, in the order of `changes`. `record` sees each one as it happens."""
    outcomes = list(changes)
    broken: set[Ref] = set()
    stages: dict[int, dict[str, list[int]]] = {}

    def settle(index: int, outcome: Change) -> None:
        outcomes[index] = outcome
        if outcome.action == FAILED:
            broken.add(outcome.ref)
        record(outcome)

    def apply_at(index: int) -> None:
        change = changes[index]
        if not broken.isdisjoint(change.needs):
            cause = min(broken.intersection(change.needs), key=Ref.sort_key)
            settle(index, change.instead(FAILED, "DependencyFailed", f"Left as it is, because {cause} failed."))
        else:
            settle(index, change if check_mode else apply_one(client_for(change.ref.cluster), change))

    def apply_in_cluster(indexes: list[int]) -> None:
        workers = 1 if check_mode else client_for(changes[indexes[0]].ref.cluster).connection.concurrency
        parallel(apply_at, indexes, workers)

    for index, change in enumerate(changes):
        if change.writes:
            stages.setdefault(change.stage, {}).setdefault(change.ref.cluster, []).append(index)
        else:
            settle(index, change)
    for _stage, by_cluster in sorted(stages.items()):
        parallel(apply_in_cluster, by_cluster.values(), len(by_cluster))
    return outcomes


def apply_one(client: Client, change: Change) -> Change:
    planner = change.replan
    # A write whose answer was lost. If nothing is left to do afterwards, it was ours that landed.
    unconfirmed: Change | None = None
    replans = 0
    while True:
        try:
            return replace(change, stored=_write(client, change))
        except Failure as error:
            failure = error
        if failure.maybe_applied:
            unconfirmed = unconfirmed or change
        if failure.reason == "NotFound" and change.action == DELETED:
            return unconfirmed or Change(UNCHANGED, change.ref, bookkeeping=change.bookkeeping)
        if failure.reason not in _OVERTAKEN or planner is None or replans == MAX_REPLANS:
            return _not_made(change, failure, touched=unconfirmed is not None)
        replans += 1
        try:
            observed = client.get(change.ref, fresh=True)
            change = decide(planner, observed)
        except Failure as error:
            return _not_made(change, error, touched=unconfirmed is not None)
        if unconfirmed and change.action == UNCHANGED:
            return replace(unconfirmed, stored=observed)
        if not change.writes:
            return replace(change, touched=unconfirmed is not None)


def _write(client: Client, change: Change) -> Obj | None:
    ref, observed = change.ref, (change.before or {}).get("metadata", {})
    brief = ref.resource in (SECRET, CONFIG_MAP)
    if change.action == DELETED:
        client.delete(ref, _preconditions(change))
        return None
    if change.action == UPDATED and change.patch is not None:
        guard = {**change.patch.get("metadata", {}), "resourceVersion": observed["resourceVersion"]}
        return client.patch(ref, {**change.patch, "metadata": guard}, subresource=change.subresource, metadata_only=brief)
    body = change.after or {}
    if change.action == CREATED:
        return client.create(ref, body, metadata_only=brief)
    if change.recreate:
        return _recreate(client, change, body, brief)
    body = {**body, "metadata": {**body["metadata"], "resourceVersion": observed["resourceVersion"]}}
    return client.replace(ref, body, subresource=change.subresource, metadata_only=brief)


def _preconditions(change: Change) -> dict[str, str]:
    # The resourceVersion also stops us where the object was handed to someone else since we read it.
    keys = ("uid", "resourceVersion") if change.replan else ("uid",)
    return {key: (change.before or {})["metadata"][key] for key in keys}


def _recreate(client: Client, change: Change, body: Obj, brief: bool) -> Obj:
    server_set = ("uid", "resourceVersion", "creationTimestamp", "generation")
    body = {**body, "metadata": {key: value for key, value in body["metadata"].items() if key not in server_set}}
    try:
        client.create(change.ref, body, dry_run=True, metadata_only=brief)
    except Failure as failure:
        failure.maybe_applied = False
        # The server finds the name taken only after validation and admission have passed.
        if failure.reason != "AlreadyExists":
            raise
    try:
        client.delete(change.ref, _preconditions(change))
    except Failure as failure:
        # A retry met our own deletion. Planning again from nothing would lose what others have put on the object.
        if not (failure.reason == "NotFound" and failure.maybe_applied):
            raise
    try:
        return client.create(change.ref, body, metadata_only=brief)
    except Failure as failure:
        failure.maybe_applied = True
        raise


def _not_made(change: Change, failure: Failure, *, touched: bool) -> Change:
    message = failure.message
    if (change.secret or change.ref.resource == SECRET) and _may_quote_data(failure):
        message = redact(message, chain(spellings(change.before), spellings(change.after)))
    if failure.reason == "Contended":
        message = "Another writer keeps changing it; run again, or stop that writer."
    action = SKIPPED if failure.reason == "NamespaceTerminating" else FAILED
    return replace(change.instead(action, failure.reason, message), touched=touched)


def _may_quote_data(failure: Failure) -> bool:
    """Only an answer can, and RBAC never sees the body. Masking other words would garble them, and betray a value."""
    return isinstance(failure, ApiError) and bool(failure.status) and not _RBAC_DENIAL.fullmatch(failure.message)
