"""Sends one change to the API server, and plans it again if another writer got there first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from .._kube.client import Client
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import CONFIG_MAP, SECRET, Obj
from .change import (
    CREATED,
    DATA_FIELDS,
    DELETED,
    FAILED,
    SKIPPED,
    UNCHANGED,
    UPDATED,
    Change,
    decide,
    guarded,
)
from .interrupts import uninterrupted

MAX_REPLANS = 5
CONFLICT_REASONS = (Reason.CONTENDED, Reason.ALREADY_EXISTS, Reason.NOT_FOUND)
_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "generation")


class _DeletedAndNotCreated(Failure):
    """An object was deleted to be created again, and is now missing."""


def apply_one(client: Client, change: Change) -> Change:
    planner = change.replan
    # A write whose response was lost. If the next plan has nothing to do, that write has succeeded.
    unconfirmed: Change | None = None
    replans = 0
    while True:
        change = guarded(change)
        if not change.writes:
            return replace(change, touched=unconfirmed is not None)
        try:
            # The planner keeps its outcomes. Without the way back to it, a long watch frees both at once.
            return replace(change, stored=_sharing_data(write(client, change), change.after), replan=None)
        except Failure as error:
            failure = error
        if failure.maybe_applied:
            unconfirmed = unconfirmed or change
        if failure.reason == Reason.NOT_FOUND and change.action == DELETED:
            return unconfirmed or Change(UNCHANGED, change.ref, bookkeeping=change.bookkeeping)
        if failure.reason not in CONFLICT_REASONS or planner is None or replans == MAX_REPLANS:
            # A creation that follows our own deletion leaves the object missing if it fails.
            we_deleted_it = change.action == CREATED and unconfirmed is not None and unconfirmed.recreate
            gone = we_deleted_it or isinstance(failure, _DeletedAndNotCreated)
            return replace(not_written(change, failure), touched=unconfirmed is not None, gone=gone)
        replans += 1
        try:
            observed = client.get(change.ref, fresh=True)
            change = decide(planner, observed)
        except Failure as error:
            return replace(not_written(change, error), touched=unconfirmed is not None)
        if unconfirmed and change.action == UNCHANGED:
            return replace(unconfirmed, stored=observed)


def _sharing_data(stored: Obj | None, sent: Obj | None) -> Obj | None:
    """Reuses the strings that were sent, so that a thousand responses of 1 MiB keep only 1 MiB in memory."""
    for field in DATA_FIELDS:
        if stored and sent and stored.get(field) and sent.get(field):
            original = sent[field]
            stored[field] = {
                key: original[key] if original.get(key) == value else value
                for key, value in stored[field].items()
            }
    return stored


def not_written(change: Change, failure: Failure) -> Change:
    contended = failure.reason == Reason.CONTENDED
    message = (
        "Another writer keeps changing it; run again, or stop that writer." if contended else failure.message
    )
    # A namespace that is going needs no copy. A catalog, whose writes have `fails_as`, was asked to serve.
    needless = failure.reason == Reason.NAMESPACE_TERMINATING and not change.fails_as
    return change.instead(SKIPPED if needless else FAILED, failure.reason, message)


def write(client: Client, change: Change, *, dry_run: bool = False) -> Obj | None:
    """One attempt. Returns the server's answer, or raises `Failure`."""
    ref, observed, body = change.ref, (change.before or {}).get("metadata", {}), change.after or {}
    options: dict[str, Any] = {"dry_run": dry_run, "secret": change.secret}
    options["before_retry"] = None if dry_run else partial(_stop_if_guard_refuses, change)
    if change.action == DELETED:
        client.delete(ref, _preconditions(change), **options)
        return None
    options["metadata_only"] = ref.resource in (SECRET, CONFIG_MAP) and not change.whole_answer
    if change.action == CREATED:
        return client.create(ref, body, **options)
    if change.recreate:
        return _recreate(client, change, options)
    guard = {"resourceVersion": observed["resourceVersion"]}
    if change.action == UPDATED and change.patch is not None:
        patch = {**change.patch, "metadata": {**change.patch.get("metadata", {}), **guard}}
        return client.patch(ref, patch, subresource=change.subresource, **options)
    return client.replace(
        ref, {**body, "metadata": {**body["metadata"], **guard}}, subresource=change.subresource, **options
    )


def _stop_if_guard_refuses(change: Change) -> None:
    """Raises as a conflict does, so that `apply_one` finds out whether an earlier attempt has landed."""
    if not guarded(change).writes:
        raise Failure(Reason.CONTENDED, "The write is no longer safe.")


def _preconditions(change: Change) -> dict[str, str]:
    # The resourceVersion also stops us where the object was handed to someone else since we read it.
    keys = ("uid", "resourceVersion") if change.replan else ("uid",)
    return {key: (change.before or {})["metadata"][key] for key in keys}


def _recreate(client: Client, change: Change, options: dict[str, Any]) -> Obj | None:
    try:
        client.create(change.ref, _as_new(change.after), **{**options, "dry_run": True})
    except Failure as failure:
        # The server finds the name taken only after validation and admission have passed.
        if failure.reason != Reason.ALREADY_EXISTS:
            raise
    if options["dry_run"]:
        client.delete(change.ref, _preconditions(change), dry_run=True, secret=change.secret)
        return None
    return uninterrupted(lambda: _delete_and_create(client, change, options))


def _delete_and_create(client: Client, change: Change, options: dict[str, Any]) -> Obj:
    try:
        client.delete(change.ref, _preconditions(change), secret=change.secret)
    except Failure as failure:
        if failure.reason != Reason.NOT_FOUND or not failure.maybe_applied:
            if failure.maybe_applied:
                failure.message += " It may have been deleted; the next run creates it again."
            raise
        # The first attempt has deleted it. We go on, as a new plan would lose other tools' labels on it.
    try:
        return client.create(change.ref, _as_new(change.after), **options)
    except Failure as error:
        cause = error if error.reason in CONFLICT_REASONS else _put_back(client, change, error, options)
    cause.maybe_applied = True
    raise cause


def _put_back(client: Client, change: Change, cause: Failure, options: dict[str, Any]) -> Failure:
    """Creates the old object again, since pods that need it cannot start while it is missing."""
    try:
        client.create(change.ref, _as_new(change.before), **options)
    except Failure as failure:
        if failure.reason == Reason.ALREADY_EXISTS:
            return failure  # Our own creation landed after all, or another writer's did.
        return _DeletedAndNotCreated(
            cause.reason, f"{cause.message} The old object is deleted; the next run creates the new one."
        )
    return Failure(
        cause.reason, f"{cause.message} The old object was deleted for this, and has been put back."
    )


def _as_new(obj: Obj | None) -> Obj:
    body = obj or {}
    return {
        **body,
        "metadata": {key: value for key, value in body["metadata"].items() if key not in _SET_BY_SERVER},
    }
