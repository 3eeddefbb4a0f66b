"""Ways to break the collection on purpose, each with a schedule that exposes it and the check that must notice."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from unittest import mock

from testbed.ways import PLUGINS

from .lab import HOME, TEAMS
from .scenarios import catalog, status, sync, target
from .schedule import ALWAYS, Aim, Fault, Schedule


@dataclass(frozen=True)
class Defect:
    function: str  # Its dotted name under module_utils.
    broken: object  # Stands in for it, and is given the sound function before its arguments.
    check: str
    scenario: object
    fault: Fault | None = None

    @property
    def schedule(self):
        return Schedule(self.scenario, ((self.fault,) if self.fault else (),))

    def plant(self):
        name = f"{PLUGINS}.module_utils.{self.function}"
        sound = resolve_name(name)
        mock.patch(name, lambda *arguments, **options: self.broken(sound, *arguments, **options)).start()


def _missing_if_unreadable(get, *arguments, **options):
    try:
        return get(*arguments, **options)
    except Exception:
        return None


def _surely_not_applied(write, *arguments):
    try:
        return write(*arguments)
    except Exception as failure:
        failure.maybe_applied = False
        raise


def _roll_again(roll, ref, pending, unwritten, workload):
    return roll(
        ref, {copy: f"{mark}-{workload['metadata']['generation']}" for copy, mark in pending.items()}, unwritten, workload
    )


def _at(kind, method, path, *more):
    return Fault(kind, Aim(HOME, method, path), *more)


COPY = sync.path(TEAMS[0], "regcred")
STATUS = "/apis/config.openshift.io/v1/clusteroperators/soak/status"
CONSUMER = f"/apis/apps/v1/namespaces/{TEAMS[0]}/deployments/both"

DEFECTS = {
    "deletes without preconditions": Defect(
        "engine.apply._preconditions",
        lambda _sound, _change: {},
        "foreign_untouched",
        sync.REMOVAL,
        _at("rival-takes", "DELETE", COPY),
    ),
    "takes a failed read for a missing object": Defect(
        "kube.client.Client.get",
        _missing_if_unreadable,
        "wanted_kept",
        target.ABSENT,
        _at("403", "GET", sync.path(TEAMS[0], "etcd-endpoints", "configmaps")),
    ),
    "writes through a closed gate": Defect(
        "target.converge.through_gate", lambda _sound, change, _verdict: change, "no_stray_write", target.CLOSED
    ),
    "calls a failed write skipped": Defect(
        "engine.apply._not_made",
        lambda sound, *arguments, **options: replace(sound(*arguments, **options), action="skipped"),
        "success_means_done",
        sync.REMOVAL,
        _at("403", "DELETE", COPY),
    ),
    "stops waiting while the old version answers": Defect(
        "catalog.health.assessing.is_draining", lambda _sound, _job, _pods: False, "success_means_done", catalog.POLLING
    ),
    "trusts the operator's cache": Defect(
        "kube.pool._read",
        lambda sound, *arguments: sound(*arguments)._replace(cached=False),
        "success_means_done",
        sync.REMOVAL,
        _at("operator-cache", "GET", "*", ALWAYS, 0),
    ),
    "forgets a write whose answer was lost": Defect(
        "engine.apply._write", _surely_not_applied, "changes_reported", status.DEGRADED, _at("drop-after", "PUT", STATUS)
    ),
    "sets no timeout": Defect(
        "kube.transport.Transport._attempt",
        lambda sound, *arguments: sound(*arguments[:-1], None),
        "ends_in_time",
        status.DEGRADED,
        _at("hang-before", "PUT", STATUS),
    ),
    "expects every error to be JSON": Defect(
        "kube.transport.refusal",
        lambda sound, server, code, body: body.index(b'"Status"') and sound(server, code, body),
        "no_traceback",
        status.DEGRADED,
        _at("502-page", "PUT", STATUS),
    ),
    "quotes the server without redaction": Defect(
        "engine.apply.redact",
        lambda _sound, text, _secrets: text,
        "no_secret",
        sync.RESTARTS,
        _at("500", "PUT", sync.path(TEAMS[0], "db"), ALWAYS),
    ),
    "drops the restarts of a killed run": Defect(
        "sync.reconcile.pending_mark",
        lambda sound, outcome: sound(outcome) if outcome.writes else "",
        "converges",
        sync.RESTARTS,
        _at("kill-before", "PATCH", CONSUMER),
    ),
    "repeats the restarts of a killed run": Defect(
        "sync.restarts._roll", _roll_again, "converges", sync.RESTARTS, _at("kill-after", "PATCH", CONSUMER)
    ),
    "writes a status that has not changed": Defect(
        "status.reconcile.plan_status",
        lambda sound, *arguments, **options: replace(
            sound(*arguments, **options), action="updated", after=arguments[-1], subresource="status"
        ),
        "then_writes_nothing",
        status.DEGRADED,
    ),
}
