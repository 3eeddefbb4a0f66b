"""Ways to break the collection on purpose, each with a schedule that exposes it and the check that must
notice.
"""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from unittest import mock

from testbed.ways import PLUGINS

from . import rollouts
from .lab import HOME, TEAMS
from .questions import Doubt
from .scenarios import catalog, status, sync, target
from .schedule import ALWAYS, Aim, Fault, Schedule
from .state import Key
from .typos import Typo
from .watching import Move


@dataclass(frozen=True)
class Defect:
    function: str  # Its dotted name under module_utils, or under plugin_utils if it starts with _watch.
    broken: object  # Stands in for it, and is given the sound function before its arguments.
    check: str
    scenario: object
    fault: Fault | None = None
    typos: tuple[Typo, ...] = ()
    doubt: Doubt | None = None
    moves: tuple[Move, ...] = ()  # For a schedule against watch.

    @property
    def schedule(self):
        return Schedule(
            self.scenario, ((self.fault,) if self.fault else (),), typos=self.typos, doubt=self.doubt
        )

    def plant(self):
        folder = "plugin_utils" if self.function.startswith("_watch") else "module_utils"
        name = f"{PLUGINS}.{folder}.{self.function}"
        sound = resolve_name(name)
        mock.patch(name, lambda *arguments, **options: self.broken(sound, *arguments, **options)).start()


def _missing_if_unreadable(get, *arguments, **options):
    try:
        return get(*arguments, **options)
    except Exception:
        return None


def _surely_not_applied(write, *arguments, **options):
    try:
        return write(*arguments, **options)
    except Exception as failure:
        failure.maybe_applied = False
        raise


def _roll_again(roll, ref, pending, unwritten, rollouts, workload):
    renamed = {
        copy: one._replace(token=f"{one.token}-{workload['metadata']['generation']}")
        for copy, one in pending.items()
    }
    return roll(ref, renamed, unwritten, rollouts, workload)


def _prune_what_is_held(plan_prunes, *arguments):
    return [replace(change, action="deleted") for change in plan_prunes(*arguments)]


def _silently(install, informer, *arguments):
    with mock.patch.object(informer, "_listener"):
        install(informer, *arguments)


def _at(kind, method, path, *more):
    return Fault(kind, Aim(HOME, method, path), *more)


COPY = sync.path(TEAMS[0], "regcred")
STATUS = "/apis/config.openshift.io/v1/clusteroperators/soak/status"
CONSUMER = f"/apis/apps/v1/namespaces/{TEAMS[0]}/deployments/both"

DEFECTS = {
    "deletes without preconditions": Defect(
        "_engine.write._preconditions",
        lambda _sound, _change: {},
        "foreign_untouched",
        sync.REMOVAL,
        _at("rival-takes", "DELETE", COPY),
    ),
    "takes a failed read for a missing object": Defect(
        "_kube.client.Client.get",
        _missing_if_unreadable,
        "wanted_kept",
        target.ABSENT,
        _at("403", "GET", sync.path(TEAMS[0], "etcd-endpoints", "configmaps")),
    ),
    "writes through a closed gate": Defect(
        "_target_config.reconcile.through_gate",
        lambda _sound, change, _verdict: change,
        "no_stray_write",
        target.CLOSED,
    ),
    "calls a failed write skipped": Defect(
        "_engine.write.not_written",
        lambda sound, *arguments, **options: replace(sound(*arguments, **options), action="skipped"),
        "success_means_done",
        sync.REMOVAL,
        _at("403", "DELETE", COPY),
    ),
    "stops waiting while the old version answers": Defect(
        "_catalog.health._is_draining",
        lambda _sound, _job, _pods: False,
        "success_means_done",
        catalog.POLLING,
    ),
    "trusts the operator's cache": Defect(
        "_kube.http.Pool.request",
        lambda sound, *arguments: sound(*arguments)._replace(cached=False),
        "success_means_done",
        sync.REMOVAL,
        _at("operator-cache", "GET", "*", ALWAYS, 0),
    ),
    "forgets a write whose answer was lost": Defect(
        "_engine.write.write",
        _surely_not_applied,
        "changes_reported",
        status.DEGRADED,
        _at("drop-after", "PUT", STATUS),
    ),
    "sets no timeout": Defect(
        "_kube.retry.Transport._attempt",
        lambda sound, *arguments: sound(*arguments[:-1], 3600),
        "ends_in_time",
        status.DEGRADED,
        _at("hang-before", "PUT", STATUS),
    ),
    "expects every error to be JSON": Defect(
        "_kube.retry.status_error",
        lambda sound, server, code, body, **options: (
            body.index(b'"Status"') and sound(server, code, body, **options)
        ),
        "no_traceback",
        status.DEGRADED,
        _at("502-page", "PUT", STATUS),
    ),
    "repeats the server's words about a Secret": Defect(
        "_kube.retry.status_error",
        lambda sound, *arguments, **_secrets: sound(*arguments),
        "no_secret",
        sync.RESTARTS,
        _at("500", "PUT", sync.path(TEAMS[0], "db"), ALWAYS),
    ),
    "drops the restarts of a killed run": Defect(
        "_sync.plan_restarts.pending_token",
        lambda sound, outcome: sound(outcome) if outcome.writes else "",
        "converges",
        sync.RESTARTS,
        _at("kill-before", "PATCH", CONSUMER),
    ),
    "repeats the restarts of a killed run": Defect(
        "_sync.plan_restarts._roll",
        _roll_again,
        "converges",
        sync.RESTARTS,
        _at("kill-after", "PATCH", CONSUMER),
    ),
    # The run's last look at its sources puts the copy right again, so only the copy's history shows this one.
    "keeps the source that it read before a conflict": Defect(
        "_sync.writes.Writes._replan",
        lambda _sound, writes, ref, _replaced, found: writes.decide(ref, found),
        "never_goes_back",
        sync.SELECTING,
        _at("overtaken-before", "PUT", sync.path(TEAMS[0], "db")),
    ),
    "prunes after a selector has matched nothing": Defect(
        "_sync.reconcile.plan_prunes",
        _prune_what_is_held,
        "typo_loses_nothing",
        sync.SELECTING,
        typos=(Typo(("rules", 2, "destination", "namespace_selector"), "teir=web"),),
    ),
    "leaves a copy that it cannot read out of its verdict": Defect(
        "_sync.plan_info.from_rules",
        lambda sound, *arguments: [found for found in sound(*arguments) if found.change.action != "failed"],
        "success_means_checked",
        sync.CHAIN,
        doubt=Doubt(Key(HOME, sync.path(TEAMS[2], "leaf"))),
    ),
    "takes a webhook's change for drift": Defect(
        "_engine.admission.Admission.expected",
        lambda _sound, _admission, wanted, _found: wanted,
        "then_writes_nothing",
        sync.MUTATED,
    ),
    "writes a status that has not changed": Defect(
        "_status.plan.plan_status",
        lambda sound, *arguments, **options: replace(
            sound(*arguments, **options), action="updated", after=arguments[-1], subresource="status"
        ),
        "then_writes_nothing",
        status.DEGRADED,
    ),
}


def _wait_only_for_own_writes(sound, rollout, copies, *, is_rollback):
    sound(rollout, copies, is_rollback=is_rollback)
    if not (rollout._writes or is_rollback):
        wait = rollout._memory.wait
        wait.verdict = replace(wait.verdict, waiting=())


CANARY = f"/apis/apps/v1/namespaces/{TEAMS[0]}/deployments/app"
ROLLOUT_DEFECTS = {
    "skips the wait of a killed run": Defect(
        "_sync.reconcile_rollout.Rollout._begin_wait",
        _wait_only_for_own_writes,
        "never_skips_a_wait",
        rollouts.GOOD,
        _at("kill-after", "PATCH", CANARY),
    ),
    "leaves the rollback of a killed run": Defect(
        "_sync.reconcile_rollout.Rollout._roll_back",
        lambda sound, rollout, held: bool(rollout._new_failures) and sound(rollout, held),
        "is_finished",
        rollouts.CANARY,
        replace(_at("kill-before", "PATCH", CANARY), spared=1),
    ),
}

SETTLE = Move("settle")
WATCH_DEFECTS = {
    "takes a new list for no news": Defect(
        "_watch.informer.Informer._install",
        _silently,
        "catches_up",
        sync.SELECTING,
        moves=(SETTLE, Move("lose-events", (Key(HOME, sync.path(TEAMS[0], "db")),))),
    ),
    "prunes by its cache": Defect(
        "_sync.observe.Clusters.any_cached",
        lambda _sound, *_arguments: False,
        "deletes_only_what_the_server_confirmed",
        sync.SELECTING,
        moves=(SETTLE, Move("flicker", (TEAMS[0],))),
    ),
    "copies the source that is in its cache": Defect(
        "_sync.reconcile_copies.reread_sources",
        lambda _sound, *_arguments: False,
        "never_goes_back",
        sync.SELECTING,
        moves=(SETTLE, Move("overtake", ("db",))),
    ),
}
