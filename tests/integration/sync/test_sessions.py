"""Repeated runs in one session, with a focus and with a reader that lags behind the server."""

import itertools

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.read import Reader
from ansible_collections.reconcile.kube.plugins.module_utils._engine.run import Progress, Run
from ansible_collections.reconcile.kube.plugins.module_utils._engine.session import Session
from ansible_collections.reconcile.kube.plugins.module_utils._kube.files import Files
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import NAMESPACE, SECRET, Ref
from ansible_collections.reconcile.kube.plugins.module_utils._runner import validate
from ansible_collections.reconcile.kube.plugins.module_utils._sync import reconcile
from ansible_collections.reconcile.kube.plugins.modules.resource_sync import ENTRY

from integration.sync.world import path
from testbed import faults
from testbed.manifests import secret

pytestmark = pytest.mark.one_way


class Lagging(Reader):
    """Gives its first answer again, for the objects that `lags` picks."""

    def __init__(self, client, lags):
        super().__init__(client)
        self._live, self._lags, self._answers = Reader(client), lags, {}

    @property
    def live(self):
        return self._live

    def get(self, ref):
        found = super().get(ref)
        return self._answers.setdefault(ref, found) if self._lags(ref) else found

    def list(self, resource, namespace="", **options):
        found, scope = super().list(resource, namespace, **options), Ref(resource, namespace, "")
        return self._answers.setdefault(scope, found) if self._lags(scope) else found


@pytest.fixture
def run(world):
    """run(*rules) gives {namespace: action} for all that was planned."""
    session = Session()
    world.add_secret()

    def run(*rules, focus=None, lags=None, prune=True, **options):
        one = Run(session, check_mode=False, diff=False, environ={}, files=Files(), progress=Progress())
        options.setdefault("kubeconfig", str(world.cluster.kubeconfig))
        options.update(sync_set=world.sync_set, prune=prune)
        one.options, one.focus = validate(ENTRY.argument_spec, {"rules": list(rules), **options}), focus
        if lags:
            session.readers[""] = Lagging(one.client, lags)
        ENTRY.main(one)
        return {outcome.ref.namespace: outcome.action for outcome in one.outcomes}

    yield run
    session.close()


def label(world, namespace, tier):
    world.api.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {"tier": tier}}})


def test_a_focus_plans_one_namespace_or_the_copies_of_one_source(world, run):
    teams, rule = world.namespace.many(3), world.rule()
    assert run(rule, focus=set()) == dict.fromkeys(teams, "created")

    world.api.delete(path(teams[0]))
    assert run(rule, focus={Ref(SECRET, teams[0], "regcred")}) == {teams[0]: "created"}
    new = world.namespace("team-new")
    with world.cluster.requests() as seen:
        assert run(rule, focus={Ref(NAMESPACE, "", new)}) == {new: "created"}
    assert all(request.namespace for request in seen.all if request.verb == "list")

    world.set_secret({"token": "two"})
    assert run(rule, focus={Ref(SECRET, world.source, "regcred")}) == dict.fromkeys([*teams, new], "updated")


def test_a_source_or_a_copy_is_planned_without_the_other_namespaces(world, run):
    teams = world.namespace.many(3)
    world.api.add(secret(world.source, "small", {"a": "1"}))
    small = {**world.rule(), "source": {"namespace": world.source, "name": "small"}}
    rules = [
        world.rule(to={"exclude": ["kube-*"]}),
        {**small, "destination": {"namespaces": teams[:1]}},
    ]
    run(*rules)

    with world.cluster.requests() as seen:
        assert run(*rules, focus={Ref(SECRET, world.source, "small")}).keys() == {teams[0]}
        assert run(*rules, focus={Ref(SECRET, teams[1], "regcred")}).keys() == {teams[1]}
    assert all(request.namespace for request in seen.all if request.verb == "list")


def test_a_cluster_that_cannot_be_read_makes_no_other_plan_everything(world, run, proxy):
    teams = world.namespace.many(3)
    rule = world.rule(to={"clusters": ["up", "broken"]})
    clusters = [
        {"name": "up", "kubeconfig": str(world.cluster.kubeconfig)},
        {"name": "broken", "kubeconfig": str(proxy.kubeconfig)},
    ]
    proxy.inject(faults.refuse(403), lambda request: True)
    assert run(rule, clusters=clusters) == dict.fromkeys(teams, "created")

    world.api.delete(path(teams[0]))
    in_up, in_broken = (Ref(SECRET, teams[0], "regcred", entry["name"]) for entry in clusters)
    assert run(rule, clusters=clusters, focus={in_up}) == {teams[0]: "created"}
    assert run(rule, clusters=clusters, focus={in_broken}) == dict.fromkeys(teams, "unchanged")


def test_a_source_reaches_a_namespace_that_resembles_another_clusters_exclusion(world, run, spare_clusters):
    other = spare_clusters(2)[1]
    excluded = world.namespace.on(other)("team-legcy")
    teams = [*world.namespace.many(1), world.namespace("team-legacy")]
    rule = world.rule(to={"clusters": ["own", "other"], "exclude": [excluded]})
    clusters = [
        {"name": "own", "kubeconfig": str(world.cluster.kubeconfig)},
        {"name": "other", "kubeconfig": str(other.kubeconfig)},
    ]
    assert run(rule, clusters=clusters) == dict.fromkeys(teams, "created")

    world.set_secret({"token": "two"})
    source = Ref(SECRET, world.source, "regcred")
    assert run(rule, clusters=clusters, focus={source}) == dict.fromkeys(teams, "updated")


def test_the_prune_limit_counts_the_last_minute(world, run, monkeypatch):
    teams, rule = world.namespace.many(3), world.rule(to={"namespace_selector": "tier!=none"})
    run(rule, prune_limit=1)
    label(world, teams[0], "none")
    assert run(rule, prune_limit=1)[teams[0]] == "deleted"

    label(world, teams[1], "none")
    world.set_secret({"token": "two"})
    assert run(rule, prune_limit=1) == {teams[1]: "failed", teams[2]: "updated"}
    monkeypatch.setattr(reconcile, "_RECENT_SECONDS", 0)
    assert run(rule, prune_limit=1)[teams[1]] == "deleted"


def test_the_prune_limit_counts_the_copies_outside_the_focus(world, run):
    teams, rule = world.namespace.many(3), world.rule(to={"namespace_selector": "tier!=none"})
    run(rule, prune_limit=1)
    for team in teams[:2]:
        label(world, team, "none")

    refused = {teams[0]: "failed", teams[1]: "failed", teams[2]: "unchanged"}
    assert run(rule, prune_limit=1, focus={Ref(NAMESPACE, "", teams[0])}) == refused
    world.api.delete(path(teams[2]))
    assert run(rule, prune_limit=1, focus={Ref(SECRET, teams[2], "regcred")}) == dict.fromkeys(
        teams, "failed"
    )


def test_the_prune_limit_holds_after_a_failed_read_of_the_unwanted_copies(world, run, proxy):
    teams, rule = world.namespace.many(3), world.rule(to={"namespace_selector": "tier!=none"})
    options = {"prune_limit": 1, "kubeconfig": str(proxy.kubeconfig)}
    run(rule, **options)
    for team in teams[:2]:
        label(world, team, "none")
    # The first list stands for the cache. The second is the one that must confirm the deletions.
    lists = itertools.count(1)
    proxy.inject(
        faults.refuse(400), lambda request: request.path.startswith("/api/v1/secrets") and next(lists) == 2
    )
    assert run(rule, lags=lambda ref: False, **options) == {teams[2]: "unchanged"}

    world.api.delete(path(teams[2]))
    copy = Ref(SECRET, teams[2], "regcred")
    assert run(rule, focus={copy}, **options) == dict.fromkeys(teams, "failed")


def test_a_stale_namespace_gets_no_copy_pruned(world, run):
    kept, late = world.namespace.many(2)
    rule = world.rule(to={"namespace_selector": "tier=web"})
    label(world, kept, "web")
    run(rule, lags=lambda ref: ref.resource == NAMESPACE)
    label(world, late, "web")
    world.prune(rule)

    run(rule)
    assert world.copy(late)
    label(world, late, "db")
    assert run(rule)[late] == "deleted"


def test_a_stale_namespace_gets_no_copy_deleted_by_an_absent_rule(world, run):
    (team,) = world.namespace.many(1)
    rule = world.rule(to={"namespace_selector": "tier=old"}, state="absent")
    label(world, team, "old")
    run(rule, prune=False, lags=lambda ref: ref.resource == NAMESPACE)
    label(world, team, "web")
    world.prune(world.rule())

    run(rule, prune=False)

    assert world.copy(team)


def test_a_stale_source_is_not_put_back(world, run):
    (team,) = world.namespace.many(1)
    run(world.rule(), lags=lambda ref: ref.namespace == world.source)
    world.set_secret({"token": "two"})
    world.prune(world.rule())

    with world.cluster.requests() as seen:
        assert run(world.rule()) == {team: "unchanged"}
    assert seen.writes == []
