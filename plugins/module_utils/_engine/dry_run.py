"""Sends check mode's writes as dry runs, so that check mode meets the real run's quotas and policies."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from .._kube.client import Client
from .._kube.errors import ApiError, Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Resource
from .change import CREATED, FAILED, UNCHANGED, UPDATED, Change
from .parallel import attempt, parallel
from .read import Reader
from .write import CONFLICT_REASONS, not_written, write

_RESOURCE_QUOTA = Resource("v1", "ResourceQuota", "resourcequotas")
# If this many writes are denied and none is allowed, the identity counts as read-only and we send no more.
_MAX_DENIALS = 64
_MAX_PROBES = 8


class DryRun:
    """The dry runs of one run in one cluster."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._may_write = False
        self._probed = False
        self._creations: Counter[tuple[str, Resource]] = Counter()
        self._quotas: dict[str, Sequence[Obj]] = {}
        # The writes that RBAC denied. Each maps to a failure, which counts if the identity may write at all.
        self.denied: dict[Change, Change] = {}

    @property
    def is_read_only(self) -> bool:
        return bool(self.denied) and not self._may_write

    def predict(self, changes: Sequence[Change], others: Iterable[Change]) -> list[Change]:
        """The outcome of each change.

        `others` are the task's other objects, which show whether the identity may write at all.
        """
        outcomes = parallel(self._try, changes, self._client.connection.concurrency)
        if self.is_read_only and not self._probed:
            self._probed = True
            self._may_write = self._may_write_any(others)
        if self._may_write:
            outcomes = [self.denied.pop(outcome, outcome) for outcome in outcomes]
        return self._within_quotas(outcomes)

    def _try(self, change: Change) -> Change:
        # An object that this check-mode run has created is not on the server, so it cannot be written again.
        stored_metadata = (change.before or {}).get("metadata", {})
        only_predicted = change.action != CREATED and "resourceVersion" not in stored_metadata
        if not change.writes or only_predicted or (self.is_read_only and len(self.denied) >= _MAX_DENIALS):
            return change
        failure = attempt(write, self._client, change, dry_run=True)
        if isinstance(failure, ApiError) and failure.rbac_denied:
            self.denied[change] = not_written(change, failure)
            return change
        # After a conflict, the real run would plan again. A missing object is one that it would have created.
        if not isinstance(failure, Failure) or failure.reason in CONFLICT_REASONS:
            self._may_write = True
            return change
        return not_written(change, failure)

    def _may_write_any(self, others: Iterable[Change]) -> bool:
        samples = {
            other.ref._replace(name=""): other
            for other in others
            if other.action == UNCHANGED and other.before
        }

        def may_update(other: Change) -> bool:
            rewrite = replace(other, action=UPDATED, after=other.before, secret=True)
            return not isinstance(attempt(write, self._client, rewrite, dry_run=True), Failure)

        return any(parallel(may_update, list(samples.values())[:_MAX_PROBES], _MAX_PROBES))

    def _within_quotas(self, outcomes: list[Change]) -> list[Change]:
        """A dry run uses no quota, so the server accepts many creations where there is room for one."""
        places = [
            (change.ref.namespace, change.ref.resource) for change in outcomes if change.action == CREATED
        ]
        totals = self._creations + Counter(places)
        crowded = {
            namespace for namespace, resource in places if namespace and totals[namespace, resource] > 1
        }
        listed = Reader(self._client).list_in(_RESOURCE_QUOTA, sorted(crowded - self._quotas.keys()))
        for namespace, quotas in listed.items():
            # The right to list quotas is optional. Without it, each creation is judged alone.
            self._quotas[namespace] = [] if isinstance(quotas, Failure) else quotas
        return [self._counted(change) if change.action == CREATED else change for change in outcomes]

    def _counted(self, change: Change) -> Change:
        namespace, resource = change.ref.namespace, change.ref.resource
        self._creations[namespace, resource] += 1
        group = resource.api_version.rpartition("/")[0]
        for quota in self._quotas.get(namespace, []):
            hard, used = ((quota.get("status") or {}).get(part) or {} for part in ("hard", "used"))
            for key in hard.keys() & {resource.plural, f"count/{resource.plural}.{group}".rstrip(".")}:
                if self._creations[namespace, resource] > _count(hard[key]) - _count(used.get(key, "0")):
                    message = (
                        f"Forbidden: exceeded quota: {quota['metadata']['name']}, limited: {key}={hard[key]}."
                    )
                    return change.instead(FAILED, Reason.FORBIDDEN, message)
        return change


def _count(quantity: str) -> float:
    """The server writes 2000 as 2k. A count with any other suffix is too large to matter."""
    number = re.fullmatch(r"(\d+)(k?)", quantity)
    return int(number[1]) * (1000 if number[2] else 1) if number else float("inf")
