"""Worlds for resource_sync."""

from integration.sync.workloads import container, from_secret, uses, workload
from soak.lab import CROWD, EDGE, HOME, HOOKED, RELAY, TEAMS, VAULT
from soak.state import WORKLOADS
from testbed.manifests import configmap, secret

from .scenario import CONFIG_MAPS, MARKER, NEW, OLD, OPERATOR, OPERATORS, SECRETS, Scenario, operator_resource

MODULE = "resource_sync"
ALL_TEAMS = ["soak-team-*"]
WORKLOAD_LISTS = tuple(f"/apis/apps/v1/{plural}" for plural in WORKLOADS)


def rule(name, namespaces, *, kind="Secret", origin=VAULT, destination=(), **options):
    where = {**({"namespaces": namespaces} if namespaces else {}), **dict(destination)}
    return {"kind": kind, "source": {"namespace": origin, "name": name}, "destination": where, **options}


def source(name):
    return secret(VAULT, name, {"token": f"{MARKER}{OLD}-{name}"})


def path(namespace, name, resource="secrets"):
    return f"/api/v1/namespaces/{namespace}/{resource}/{name}"


def rotate(lab, *names, age=NEW):
    for name in names:
        lab.site().api.patch(path(VAULT, name), {"stringData": {"token": f"{MARKER}{age}-{name}"}})


def pruning(lab, remember):
    """Copies to create, repair and prune, beside objects of a person and of another set."""
    api, selected = (
        lab.site().api,
        rule("settings", None, kind="ConfigMap", destination={"namespace_selector": "tier=web"}),
    )
    lab.add_foreign(source("regcred"), source("retired"), configmap(VAULT, "settings", {"level": "info"}))
    lab.add_foreign(secret(TEAMS[2], "regcred", {"token": f"{MARKER}own"}))
    other_set = {
        "app.kubernetes.io/managed-by": "reconcile.kube",
        "reconcile.kube/module": MODULE,
        "reconcile.kube/sync-set": "x",
    }
    lab.add_foreign(secret(TEAMS[2], "retired", {"token": f"{MARKER}theirs"}, labels=other_set))
    for team, tier in zip(TEAMS, ("web", "web", None), strict=True):
        api.patch(f"/api/v1/namespaces/{team}", {"metadata": {"labels": {"tier": tier}}})
    remember()
    api.patch(f"/api/v1/namespaces/{TEAMS[2]}", {"metadata": {"labels": {"tier": "web"}}})
    lab.prepare(
        MODULE,
        {"sync_set": "soak", "rules": [rule("regcred", TEAMS[:1]), rule("retired", TEAMS[:2]), selected]},
    )
    remember()
    rotate(lab, "regcred")
    api.patch(path(TEAMS[0], "settings", "configmaps"), {"data": {"level": "edited"}})
    api.patch(f"/api/v1/namespaces/{TEAMS[1]}", {"metadata": {"labels": {"tier": None}}})
    return {
        "sync_set": "soak",
        "prune": True,
        "on_conflict": "skip",
        "rules": [rule("regcred", ALL_TEAMS), selected],
    }


def selecting(lab, remember):
    """A pruned set whose rules choose namespaces in every way, so that a typo can strike each."""
    lab.add_foreign(source("db"), source("api"), source("web"))
    for team in TEAMS:
        lab.site().api.patch(f"/api/v1/namespaces/{team}", {"metadata": {"labels": {"tier": "web"}}})
    rules = [
        rule("db", [*ALL_TEAMS, "soak-rel*"]),
        rule("api", [RELAY, "soak-team-[01]"]),
        rule("web", None, destination={"namespace_selector": "tier=web"}),
    ]
    arguments = {"sync_set": "soak", "prune": True, "rules": rules}
    lab.prepare(MODULE, arguments)
    remember()
    rotate(lab, "db", "api", "web")
    return arguments


def chain(lab, remember):
    """A chain of three, a copy that must be recreated, a rule that deletes, and an operator resource."""
    lab.add_foreign(source("root"), source("gone"))
    lab.add(operator_resource())
    links = [rule("root", [RELAY]), rule("root", TEAMS[:2], origin=RELAY)]
    lab.prepare(MODULE, {"rules": [*links, rule("gone", TEAMS[:1])]})
    remember()
    rotate(lab, "root")
    lab.site().api.patch(path(TEAMS[1], "root"), {"immutable": True})
    last = rule("root", TEAMS[2:], origin=TEAMS[0], destination={"name": "leaf"})
    absent = {"kind": "Secret", "state": "absent", "destination": {"namespaces": TEAMS[:1], "name": "gone"}}
    return {"rules": [last, *links, absent], "operator": OPERATOR}


def crowd(lab, remember):
    """Enough copies to be found by a list."""
    lab.add_foreign(source("regcred"), secret(CROWD[-1], "regcred", {"token": f"{MARKER}own"}))
    lab.prepare(MODULE, {"rules": [rule("regcred", CROWD[:4])]})
    remember()
    rotate(lab, "regcred")
    return {"on_conflict": "skip", "rules": [rule("regcred", CROWD)]}


def removal(lab, remember):
    """A whole set goes, and a copy of another set stays."""
    lab.add_foreign(source("regcred"))
    remember()
    lab.prepare(MODULE, {"sync_set": "soak", "rules": [rule("regcred", TEAMS)]})
    lab.prepare(
        MODULE, {"sync_set": "other", "rules": [rule("regcred", [RELAY], labels={"soak/foreign": "true"})]}
    )
    return {"sync_set": "soak", "state": "absent"}


def add_running(lab, *workloads, cluster=HOME):
    api = lab.site(cluster).api
    for manifest in workloads:
        ready = {"numberReady": 1} if manifest["kind"] == "DaemonSet" else {"replicas": 1, "readyReplicas": 1}
        api.patch(f"{api.path(api.add(manifest))}/status", {"status": ready})


def restarts(lab, remember):
    """Two Secrets rotate. Some workloads use both, and one of the copies is immutable."""
    lab.add_foreign(source("db"), source("api"))
    rules = [rule(name, TEAMS, restart_consumers=True) for name in ("db", "api")]
    lab.prepare(MODULE, {"rules": rules})
    add_running(
        lab,
        workload(TEAMS[0], "both", from_secret("db", "api")),
        workload(TEAMS[0], "store", uses("db", "secret")["volume"], "StatefulSet"),
        workload(TEAMS[1], "agent", from_secret("db", "api"), "DaemonSet"),
    )
    lab.add_foreign(
        workload(TEAMS[0], "puller", {"containers": [container()], "imagePullSecrets": [{"name": "db"}]})
    )
    remember()
    lab.site().api.patch(path(TEAMS[1], "api"), {"immutable": True})
    rotate(lab, "db", "api")
    return {"rules": rules}


def mutated(lab, remember):
    """A webhook changes the data of two copies, one of them new. Their consumer must still roll only once."""
    lab.start_webhook()
    lab.add_foreign(source("db"), source("api"))
    rules = [rule(name, [HOOKED], restart_consumers=True) for name in ("db", "api")]
    lab.prepare(MODULE, {"rules": rules[:1]})
    add_running(lab, workload(HOOKED, "both", from_secret("db", "api")))
    remember()
    rotate(lab, "db", "api")
    return {"rules": rules}


def fleet(lab, remember):
    """A rotation, with a restart and a prune, in the source's cluster and in another."""
    clusters = [{"name": name, "kubeconfig": lab.site(name).proxy.kubeconfig} for name in (HOME, EDGE)]
    common, everywhere = {"sync_set": "soak", "clusters": clusters}, {"clusters": [HOME, EDGE]}
    wanted = rule("db", ALL_TEAMS, destination={**everywhere, "exclude": TEAMS[2:]}, restart_consumers=True)
    lab.add_foreign(source("db"), source("retired"))
    lab.add_foreign(secret(TEAMS[2], "db", {"token": f"{MARKER}own"}), cluster=EDGE)
    lab.prepare(MODULE, {**common, "rules": [wanted, rule("retired", TEAMS[:1], destination=everywhere)]})
    for name in (HOME, EDGE):
        add_running(lab, workload(TEAMS[0], "web", from_secret("db")), cluster=name)
    remember()
    rotate(lab, "db")
    return {**common, "prune": True, "rules": [wanted]}


PRUNING = Scenario(
    "sync-prune",
    MODULE,
    pruning,
    (SECRETS, CONFIG_MAPS),
    {"created": 1, "updated": 2, "deleted": 3, "unchanged": 1, "skipped": 1},
    tuple(TEAMS[:2]),
    rotates=("regcred",),
)
SELECTING = Scenario(
    "sync-select", MODULE, selecting, (SECRETS,), {"updated": 10}, tuple(TEAMS), rotates=("db", "api", "web")
)
CHAIN = Scenario(
    "sync-chain",
    MODULE,
    chain,
    (SECRETS, OPERATORS),
    {"created": 1, "updated": 3, "deleted": 1},
    tuple(TEAMS[1:]),
    rotates=("root",),
)
CROWDED = Scenario(
    "sync-crowd",
    MODULE,
    crowd,
    (SECRETS,),
    {"created": 29, "updated": 4, "skipped": 1},
    (CROWD[0], CROWD[-2]),
    rotates=("regcred",),
)
REMOVAL = Scenario("sync-remove", MODULE, removal, (SECRETS,), {"deleted": 3}, tuple(TEAMS))
RESTARTS = Scenario(
    "sync-restart",
    MODULE,
    restarts,
    (SECRETS, *WORKLOAD_LISTS),
    {"updated": 9},
    tuple(TEAMS),
    rotates=("db", "api"),
)
MUTATED = Scenario(
    "sync-webhook",
    MODULE,
    mutated,
    (SECRETS, WORKLOAD_LISTS[0]),
    {"created": 1, "updated": 2},
    rotates=("db", "api"),
)
FLEET = Scenario(
    "sync-fleet",
    MODULE,
    fleet,
    (SECRETS, CONFIG_MAPS, WORKLOAD_LISTS[0]),
    {"updated": 6, "deleted": 2},
    tuple(TEAMS[:2]),
    (HOME, EDGE),
    rotates=("db",),
)
