from collections.abc import Callable
from dataclasses import dataclass

from soak.lab import HOME
from soak.state import RESTART_RECORD

SECRETS, CONFIG_MAPS = "/api/v1/secrets", "/api/v1/configmaps"
OPERATORS = "/apis/operator.openshift.io/v1/etcds"
OPERATOR = {"api_version": "operator.openshift.io/v1", "kind": "Etcd", "name": "soak"}
# Every secret value starts with this. Its length is a multiple of three, so its base64 starts theirs.
MARKER = "hush-hush-hush-"

# What follows the marker in the values that a source has, from the oldest to the newest.
AGES = OLD, PASSING, NEW = ("old", "passing", "new")


@dataclass(frozen=True)
class Scenario:
    name: str
    module: str
    # Given the lab and a function to call at each moment that a cache may be stuck at, it returns the
    # module's arguments.
    build: Callable
    collections: tuple[str, ...]  # All that the world and the module write, apart from Events.
    summary: dict[str, int]  # What a run without faults must report.
    may_terminate: tuple[str, ...] = ()  # Namespaces on which no other depends.
    clusters: tuple[str, ...] = (HOME,)
    watches: tuple[str, ...] = ()  # The resources that the job lists again and again while it waits.
    # False where the job takes whatever it finds, or cannot make again what a rival deletes.
    has_rivals: bool = True
    rotates: tuple[
        str, ...
    ] = ()  # The source Secrets that the world has rotated last. Only then can runs overlap.
    is_bookkeeping: Callable = lambda request: (
        request.resource in ("events", "etcds") or request.name == RESTART_RECORD
    )


def operator_resource():
    return {
        "apiVersion": OPERATOR["api_version"],
        "kind": OPERATOR["kind"],
        "metadata": {"name": OPERATOR["name"]},
        "spec": {"managementState": "Managed"},
    }
