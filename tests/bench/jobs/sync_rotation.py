"""A pull secret with its ServiceAccounts, a CA bundle, and the wait for restarted workloads."""

import base64
import itertools
import threading
import time

from bench.job import Contest
from bench.jobs.sync import NAME, TEAMS, copies, rule, sync_task
from bench.rivals import SERVER_SIDE, query
from bench.sync_rivals import Copy, rivals
from integration.sync.controllers import Controllers, consumer, status_of
from integration.sync.pem import PULL, certificate, names_in, pull_secret
from testbed.manifests import configmap, secret

SLOWEST_SECONDS = 10


def _accounts(only_lacking):
    """The definitions of the default accounts, with our entry after those that they have."""
    accounts = query("ServiceAccount", field_selector="metadata.name=default")
    return (
        f"{{% set out = [] %}}"
        f"{{% for one in {accounts} if one.metadata.namespace.startswith('bench-team-') %}}"
        f"{{% set had = one.get('imagePullSecrets', []) %}}{{% set ours = {{'name': '{NAME}'}} %}}"
        f"{{% if {'ours not in had' if only_lacking else 'true'} %}}"
        "{% set _ = out.append({'apiVersion': 'v1', 'kind': 'ServiceAccount',"
        " 'imagePullSecrets': had if ours in had else had + [ours],"
        " 'metadata': {'namespace': one.metadata.namespace, 'name': 'default'}}) %}"
        "{% endif %}{% endfor %}{{ out }}"
    )


def service_accounts(bench, settled=False):
    source, teams = bench.namespace("source"), bench.namespace.many(bench.scaled(1000))
    bench.api.add(secret(source, NAME, pull_secret(quay="user:" + "x" * 500), type=PULL))
    accounts = [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": team, "name": "default"}}
        for team in teams
    ]
    bench.api.add_all(accounts)

    def reset():
        bench.api.delete_all([*copies(bench.cluster), *map(bench.api.path, accounts)])
        bench.api.add_all(accounts)

    def state():
        listed = bench.api.list("/api/v1/serviceaccounts")
        return copies(bench.cluster), {
            one["metadata"]["namespace"]: one.get("imagePullSecrets") for one in listed
        }

    linking = {
        "batched": [{"kubernetes.core.k8s": {"definition": _accounts(False)}}],
        "batched server-side apply": [
            {"kubernetes.core.k8s": {"definition": _accounts(False), **SERVER_SIDE}}
        ],
        "compare in Jinja first": [
            {"ansible.builtin.set_fact": {"lacking": _accounts(True)}},
            {"kubernetes.core.k8s": {"definition": "{{ lacking }}"}, "when": "lacking | length > 0"},
        ],
    }
    theirs = {name: tasks + linking[name] for name, tasks in rivals([Copy(source, [NAME], TEAMS)]).items()}
    ours = [sync_task([{**rule(source, NAME, namespaces=[TEAMS]), "service_accounts": ["default"]}])]
    title = f"a pull secret and its accounts in {len(teams):,} namespaces" + (
        ", nothing to do" if settled else ""
    )
    return Contest(title, ours, theirs, reset, state, settled)


def bundle(bench, settled=False):
    """The rivals copy a bundle that is already made, which is less work."""
    source, teams = bench.namespace("source"), bench.namespace.many(bench.scaled(300))
    bench.api.add(configmap(source, NAME, {"ca.crt": "".join(certificate(f"root-{n}") for n in range(150))}))

    def state():
        return {path: names_in(data["ca.crt"]) for path, (data, _type) in copies(bench.cluster).items()}

    ours = [sync_task([{**rule(source, NAME, "ConfigMap", namespaces=[TEAMS]), "bundle": {"key": "ca.crt"}}])]
    theirs = rivals([Copy(source, [NAME], TEAMS, kinds=("ConfigMap",))])
    title = f"150 certificates to {len(teams):,} namespaces" + (", nothing to do" if settled else "")
    return Contest(title, ours, theirs, lambda: bench.api.delete_all(copies(bench.cluster)), state, settled)


class SideBySide(Controllers):
    """Each Deployment becomes ready its own number of seconds after its change, whatever the others do."""

    def __init__(self, api, seconds):
        super().__init__(api, "bench-team-")
        self._seconds, self._timers = seconds, {}
        self.at_once, self.ready_at = True, 0.0

    def __exit__(self, *_):
        super().__exit__()
        self._join()

    def settle(self):
        """Makes all of them ready now. Later changes take their time."""
        self.at_once = True
        self.step()
        self._join()
        self.at_once = False

    def _join(self):
        for timer in list(self._timers.values()):
            timer.join()

    def _roll(self, _kind, obj, *_):
        namespace, generation = change = obj["metadata"]["namespace"], obj["metadata"]["generation"]
        if change not in self._timers:
            timer = threading.Timer(
                0 if self.at_once else self._seconds[namespace], self._ready, [namespace, generation]
            )
            timer.start()
            self._timers[change] = timer

    def _ready(self, namespace, generation):
        self.ready_at = time.monotonic()
        status = status_of("Deployment", generation, ready=True)
        self._api.patch(f"/apis/apps/v1/namespaces/{namespace}/deployments/app/status", {"status": status})


def waiting(bench):
    """The harness plays the controllers. The workloads' times are spread evenly up to the slowest one's."""
    source, teams = bench.namespace("source"), bench.namespace.many(bench.scaled(200))
    bench.api.add(secret(source, NAME, {"token": "new"}))
    seconds = {team: SLOWEST_SECONDS * number / len(teams) for number, team in enumerate(teams, 1)}
    bench.api.add_all([consumer(team) for team in teams])
    controllers = bench.enter_context(SideBySide(bench.api, seconds))
    turns = itertools.count()

    def reset():
        controllers.at_once = True
        old = {"data": {"token": base64.b64encode(b"old").decode()}}
        for path in copies(bench.cluster):
            bench.api.patch(path, old)
        for team in teams:
            turn = {
                "spec": {"template": {"metadata": {"annotations": {"restarted": f"before-{next(turns)}"}}}}
            }
            bench.api.patch(f"/apis/apps/v1/namespaces/{team}/deployments/app", turn)
        controllers.settle()

    restart = (
        f"{{% set out = [] %}}{{% for one in {query('Deployment', api_version='apps/v1')} %}}"
        "{% set _ = out.append({'apiVersion': 'apps/v1', 'kind': 'Deployment',"
        " 'metadata': {'namespace': one.metadata.namespace, 'name': one.metadata.name},"
        " 'spec': {'template': {'metadata': {'annotations': {'restarted': 'after'}}}}}) %}"
        "{% endfor %}{{ out }}"
    )
    # Patching all of them first lets the workloads roll side by side.
    roll = [
        {"kubernetes.core.k8s": {"definition": restart, **wait}}
        for wait in ({}, {"wait": True, "wait_sleep": 1})
    ]
    theirs = {name: tasks + roll for name, tasks in rivals([Copy(source, [NAME], TEAMS)]).items()}
    ours = [sync_task([{**rule(source, NAME, namespaces=[TEAMS]), "restart_consumers": True}], rollout={})]
    title = f"restart and wait for {len(teams):,} workloads, of which the slowest takes {SLOWEST_SECONDS} s"
    return Contest(
        title, ours, theirs, reset, lambda: copies(bench.cluster), ready_at=lambda: controllers.ready_at
    )


JOBS = {
    "sync-accounts-first": service_accounts,
    "sync-accounts-settled": lambda bench: service_accounts(bench, settled=True),
    "sync-bundle-first": bundle,
    "sync-bundle-settled": lambda bench: bundle(bench, settled=True),
    "sync-wait": waiting,
}
