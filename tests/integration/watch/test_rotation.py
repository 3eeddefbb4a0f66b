"""Sources, bundles, ServiceAccounts and rollouts under watch."""

from integration.sync.controllers import BAD, Controllers, consumer
from integration.sync.pem import PULL, certificate, names_in, pair, pull_secret
from integration.sync.test_service_accounts import account, entries
from integration.sync.world import World, path
from integration.watch.helpers import pause, soon


def variables(world, *rules, **options):
    options = {"rules": list(rules), "sync_set": world.sync_set, **options}
    return {f"resource_sync_{name}": value for name, value in options.items()}


def test_bundles_inline_values_and_accounts_are_kept(cluster, namespace, watch, tmp_path):
    world, (team,) = World(cluster, namespace, None), namespace.many(1)
    good = pair()
    world.add_secret(good, "tls")
    for name in ("one", "two"):
        world.add_secret({"ca.crt": certificate(name)}, name)
    (tmp_path / "corp.pem").write_text(certificate("corp"))
    sources = [{"namespace": world.source, "name": name} for name in ("one", "two")]
    trust = {
        "kind": "Secret",
        "sources": [*sources, {"files": {"corp": "corp.pem"}}],
        "bundle": {"key": "ca.crt"},
        "destination": {"namespaces": [world.teams], "name": "trust"},
    }
    login = {
        "kind": "Secret",
        "source": {"data": pull_secret(quay="user:hunter2")},
        "destination": {"namespaces": [world.teams], "name": "regcred", "type": PULL},
        "service_accounts": ["default", "builder-*"],
    }
    watcher = watch(variables(world, trust, login, world.rule(name="tls"))).ready()

    def trusted():
        return names_in(world.text(team, "trust")["ca.crt"])

    world.set_secret({"ca.crt": certificate("next") + certificate("brief", days=6 / 86400)}, "two")
    soon(lambda: "next" in trusted())
    world.api.delete(path(team))
    soon(lambda: world.copy(team))

    late = namespace("team-late")
    soon(lambda: world.copy(late))
    world.api.add_all(account(late, name) for name in ("default", "builder-a", "other"))
    linked = {"default": ["regcred"], "builder-a": ["regcred"], "other": []}
    soon(lambda: entries(world, late) == linked)
    world.api.patch(f"/api/v1/namespaces/{late}/serviceaccounts/default", {"imagePullSecrets": None})
    soon(lambda: entries(world, late) == linked)

    # Nothing changes in the cluster when a certificate expires.
    soon(lambda: trusted() == ["corp", "next", "one"])
    world.set_secret({"tls.crt": good["tls.crt"][:300]}, "tls")
    watcher.printed("SourceInvalid")
    assert world.text(team, "tls") == good and "hunter2" not in watcher.output


def test_a_waiting_rollout_blocks_no_other_copy_and_a_failed_value_is_not_retried(cluster, namespace, watch):
    world, teams = World(cluster, namespace, None), sorted(namespace.many(2))
    world.add_secret()
    world.add_secret(name="other")
    rules = world.rule(restart_consumers=True), world.rule(name="other")
    watcher = watch(variables(world, *rules, rollout={"waves": [1], "on_failure": "rollback"})).ready()

    def values(name="regcred"):
        return [(world.text(team, name) or {}).get("token") for team in teams]

    with Controllers(cluster.api, namespace.prefix) as controllers:
        controllers.add(*map(consumer, teams))
        controllers.frozen = True
        world.set_secret({"token": "two"})
        watcher.printed("RolloutWaiting")
        world.set_secret({"token": "moved"}, "other")
        soon(lambda: values("other") == ["moved"] * 2)
        assert values() == ["two", "one"]
        controllers.frozen = False
        soon(lambda: len(controllers.started) == 2)
        soon(lambda: not world.api.list("/api/v1/secrets", labelSelector="reconcile.kube/rollout"))

        world.set_secret({"token": BAD})
        watcher.printed("The copies and their consumers are rolled back")
        passes = watcher.metric("passes")
        world.set_secret({"token": "again"}, "other")
        soon(lambda: values("other") == ["again"] * 2 and watcher.metric("passes") > passes + 1)
        pause()
        assert values() == ["two"] * 2
        assert controllers.started[2:] == [(teams[0], "app", BAD), (teams[0], "app", "two")]

        world.set_secret({"token": "three"})
        soon(lambda: values() == ["three"] * 2)
    assert BAD not in watcher.output
