"""Reads the ClusterOperator, or finds that the cluster has no such API."""

from __future__ import annotations

from collections.abc import Sequence

from .._engine.change import Change
from .._engine.read import Reader
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .plan import Snapshot
from .spec import Spec


def observe(reader: Reader, spec: Spec, _previous: Snapshot | None, outcomes: Sequence[Change]) -> Snapshot:
    if outcomes:  # The server's answer to the claim is the current object, so no read is needed.
        return Snapshot(outcomes[0].current, claim=outcomes[0])
    try:
        return Snapshot(reader.get(spec.ref))
    except Failure as failure:
        # The server checks rights first, so it can answer 403 for an API that it lacks.
        if failure.reason == Reason.FORBIDDEN and not reader.serves(spec.ref.resource):
            return Snapshot(api_missing=True)
        # Any web server at a wrong address answers 404, but only an API server has a version.
        if failure.reason == Reason.API_MISSING and reader.version():
            return Snapshot(api_missing=True)
        raise
