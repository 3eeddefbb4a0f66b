"""Copying a Secret, of 2 KB unless it says otherwise: into one namespace, into many, by many rules and across
clusters.
"""

import random
from functools import partial

from bench.job import Contest, Playbook
from bench.sync_rivals import Copy, rivals
from testbed.manifests import configmap, secret

NAME = "regcred"
TEAMS = "bench-team-*"


def add_sources(bench, names):
    source = bench.namespace("source")
    bench.api.add_all(secret(source, name, {"token": name.ljust(2048, "x")}) for name in names)
    return source


def add_mixed_sources(bench, secrets, configmaps):
    """Sources with two to seven keys of uneven sizes.

    Returns their namespace, and each one's kind by name.
    """
    source, chance = bench.namespace("source"), random.Random(0)

    def data():
        return {
            f"key-{number}": chance.randbytes(chance.randint(9, 700)).hex()
            for number in range(chance.randint(2, 7))
        }

    manifests = [
        make(source, f"{make.__name__}-{number}", data())
        for make, count in ((secret, secrets), (configmap, configmaps))
        for number in range(count)
    ]
    bench.api.add_all(manifests)
    return source, {manifest["metadata"]["name"]: manifest["kind"] for manifest in manifests}


def rule(source, name, kind="Secret", **destination):
    return {"kind": kind, "source": {"namespace": source, "name": name}, "destination": destination}


def sync_task(rules, **options):
    return {"reconcile.kube.resource_sync": {"rules": rules, **options}}


def copies(cluster):
    """The data and type of each copy, by its path."""
    return {
        f"/api/v1/namespaces/{item['metadata']['namespace']}/{plural}/{item['metadata']['name']}": (
            item["data"],
            item.get("type"),
        )
        for plural in ("secrets", "configmaps")
        for item in cluster.api.list(f"/api/v1/{plural}", labelSelector="!unrelated")
        if item["metadata"]["namespace"].startswith("bench-team-")
    }


def contest(title, ours, their_playbooks, clusters, settled=False):
    def reset():
        for cluster in clusters:
            cluster.api.delete_all(copies(cluster))

    def state():
        return [copies(cluster) for cluster in clusters]

    return Contest(
        f"{title}, nothing to do" if settled else title, ours, their_playbooks, reset, state, settled
    )


def separate_tasks(bench, count):
    source, teams = add_sources(bench, [NAME]), bench.namespace.many(count)
    ours = [sync_task([rule(source, NAME, namespaces=[team])]) for team in teams]
    theirs = rivals([Copy(source, [NAME], [team]) for team in teams])
    return contest(
        "one copy" if count == 1 else f"{count} tasks, one copy each", ours, theirs, [bench.cluster]
    )


def many_namespaces(bench, settled=False, unrelated=0):
    source, teams = add_sources(bench, [NAME]), bench.namespace.many(bench.scaled(1000))
    title = f"{len(teams):,} namespaces"
    if unrelated:
        count = bench.scaled(unrelated)
        bench.api.add_all(
            secret(teams[n % len(teams)], f"other-{n}", {"token": "x" * 2048}, labels={"unrelated": "yes"})
            for n in range(count)
        )
        title += f" among {count:,} other Secrets"
    ours = [sync_task([rule(source, NAME, namespaces=[TEAMS])])]
    return contest(title, ours, rivals([Copy(source, [NAME], TEAMS)]), [bench.cluster], settled)


def large_secret(bench, settled=False):
    source, teams = bench.namespace("source"), bench.namespace.many(bench.scaled(100))
    bench.api.add(secret(source, NAME, {"blob": random.Random(0).randbytes(2**20)}))
    paths = [f"/api/v1/namespaces/{team}/secrets" for team in teams]

    def state():
        """Digests, so that the harness itself does not hold a gigabyte."""
        return [[hash(item["data"]["blob"]) for item in bench.api.list(path)] for path in paths]

    title = f"1 MiB to {len(teams):,} namespaces" + (", nothing to do" if settled else "")
    ours, theirs = (
        [sync_task([rule(source, NAME, namespaces=[TEAMS])])],
        rivals([Copy(source, [NAME], TEAMS)]),
    )
    return Contest(title, ours, theirs, partial(bench.api.delete_all, paths), state, settled)


def many_rules(bench, settled=False):
    names = [f"{NAME}-{number}" for number in range(bench.scaled(200))]
    source, teams = add_sources(bench, names), bench.namespace.many(5)
    ours = [sync_task([rule(source, name, namespaces=[TEAMS]) for name in names])]
    title = f"{len(names):,} rules, {len(teams)} namespaces each"
    return contest(title, ours, rivals([Copy(source, names, TEAMS)]), [bench.cluster], settled)


def mixed_kinds(bench, secrets, configmaps, namespaces):
    (source, kinds), teams = (
        add_mixed_sources(bench, secrets, configmaps),
        bench.namespace.many(bench.scaled(namespaces)),
    )
    ours = [sync_task([rule(source, name, kind, namespaces=[TEAMS]) for name, kind in kinds.items()])]
    theirs = rivals([Copy(source, list(kinds), TEAMS, kinds=("Secret", "ConfigMap"))])
    return contest(
        f"{len(kinds) * len(teams):,} copies of {len(kinds)} Secrets and ConfigMaps",
        ours,
        theirs,
        [bench.cluster],
    )


def fleet(bench, settled=False):
    source, count = add_sources(bench, [NAME]), bench.scaled(300)
    clusters = dict(zip(("a", "b", "c"), [bench.cluster, *bench.add_clusters(2)], strict=True))
    for cluster in clusters.values():
        bench.namespace.on(cluster).many(count)
    kubeconfigs = {name: bench.kubeconfig(cluster) for name, cluster in clusters.items()}
    entries = [{"name": name, "kubeconfig": path} for name, path in kubeconfigs.items()]
    ours = [sync_task([rule(source, NAME, namespaces=[TEAMS], clusters=list(clusters))], clusters=entries)]

    # An inventory host for each cluster lets Ansible work on them in parallel.
    play = {"hosts": "all", "gather_facts": False, "connection": "local"}
    variables = {"kubeconfigs": kubeconfigs, "ansible_python_interpreter": "{{ ansible_playbook_python }}"}
    theirs = {
        name: Playbook([{**play, "tasks": tasks}], variables, ("--inventory", ",".join(clusters)))
        for name, tasks in rivals(
            [Copy(source, [NAME], TEAMS, kubeconfig="kubeconfigs[inventory_hostname]")]
        ).items()
    }
    return contest(f"3 clusters of {count:,} namespaces", ours, theirs, list(clusters.values()), settled)


JOBS = {
    "sync-one": partial(separate_tasks, count=1),
    "sync-tasks": lambda bench: separate_tasks(bench, max(2, bench.scaled(20))),
    "sync-first": many_namespaces,
    "sync-settled": partial(many_namespaces, settled=True),
    "sync-crowded": partial(many_namespaces, settled=True, unrelated=5000),
    "sync-large-first": large_secret,
    "sync-large-settled": partial(large_secret, settled=True),
    "sync-rules-first": many_rules,
    "sync-rules-settled": partial(many_rules, settled=True),
    "sync-fleet-first": fleet,
    "sync-fleet-settled": partial(fleet, settled=True),
}
MATRIX = {
    "resource_sync-small": partial(mixed_kinds, secrets=1, configmaps=1, namespaces=3),
    "resource_sync-large": partial(mixed_kinds, secrets=5, configmaps=4, namespaces=41),
}
