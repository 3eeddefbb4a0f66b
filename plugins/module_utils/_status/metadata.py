"""What cluster_operator_status stores on a ClusterOperator besides its conditions."""

from __future__ import annotations

import re
from datetime import datetime

from .._engine.ownership import PREFIX
from .._engine.times import parse_time
from .._kube.resources import Obj, Resource

MODULE = "cluster_operator_status"
CLUSTER_OPERATOR = Resource("config.openshift.io/v1", "ClusterOperator", "clusteroperators")
# Both keys are under status.extension, so that one write stores them together with the conditions.
INERTIA_KEY = PREFIX + "inertia"
OBSERVED_AT_KEY = PREFIX + "observed-at"


def parse_precise_time(text: object) -> datetime | None:
    """Keeps the fraction, since two runs can start within one second."""
    time, fraction = parse_time(text), re.search(r"\.(\d{1,6})", str(text))
    return time.replace(microsecond=int(fraction[1].ljust(6, "0"))) if time and fraction else time


def observed_at_of(status: Obj) -> datetime | None:
    """When the run that wrote this status began."""
    return parse_precise_time((status.get("extension") or {}).get(OBSERVED_AT_KEY))


def with_observed_at(status: Obj, observed_at: datetime) -> Obj:
    text = observed_at.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return {**status, "extension": {**(status.get("extension") or {}), OBSERVED_AT_KEY: text}}


def with_inertia(status: Obj, clocks: Obj) -> Obj:
    extension = status.get("extension") or {}
    if extension.get(INERTIA_KEY, {}) == clocks:
        return status
    others = {key: value for key, value in extension.items() if key != INERTIA_KEY}
    return {**status, "extension": {**others, INERTIA_KEY: clocks} if clocks else others}
