"""What cluster_operator_status stores on a ClusterOperator besides its conditions."""

from __future__ import annotations

from datetime import datetime

from .._engine.ownership import PREFIX
from .._engine.times import parse_time
from .._kube.resources import Obj, Resource

MODULE = "cluster_operator_status"
CLUSTER_OPERATOR = Resource("config.openshift.io/v1", "ClusterOperator", "clusteroperators")
# Both keys are under status.extension, so that one write stores them together with the conditions.
INERTIA_KEY = PREFIX + "inertia"
OBSERVED_AT_KEY = PREFIX + "observed-at"


def observed_at_of(status: Obj) -> datetime | None:
    """When the run that wrote this status began."""
    return parse_time((status.get("extension") or {}).get(OBSERVED_AT_KEY))


def with_observed_at(status: Obj, observed_at: datetime) -> Obj:
    text = observed_at.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return {**status, "extension": {**(status.get("extension") or {}), OBSERVED_AT_KEY: text}}


def with_inertia(status: Obj, clocks: Obj) -> Obj:
    extension = status.get("extension") or {}
    if extension.get(INERTIA_KEY, {}) == clocks:
        return status
    others = {key: value for key, value in extension.items() if key != INERTIA_KEY}
    return {**status, "extension": {**others, INERTIA_KEY: clocks} if clocks else others}
