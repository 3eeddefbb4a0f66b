"""A whole cluster from one file: copies, catalogs, 2 target configs and status."""

import json
from dataclasses import replace
from functools import partial

from bench.job import Contest, Playbook, count_of
from bench.jobs import sync
from bench.jobs.catalog import stored
from bench.measure import measure
from bench.site_rivals import rivals
from bench.status_rivals import CLUSTER_OPERATOR
from integration.catalog.helpers import source as catalog_source
from testbed import definitions

NAME = "platform"
IMAGE = "registry.example/etcd:3.5"


def whole_cluster(bench, settled=False, rules=20, namespaces=200, catalog_count=10):
    api = bench.api
    definitions.install(api, "clusteroperators.config.openshift.io", "catalogsources.operators.coreos.com")
    names = [f"{sync.NAME}-{number}" for number in range(rules)]
    source, teams = sync.add_sources(bench, names), bench.namespace.many(bench.scaled(namespaces))
    home, olm = bench.namespace("etcd"), bench.namespace("olm")
    catalogs = [catalog_source(f"catalog-{number}", namespace=olm) for number in range(catalog_count)]
    pods = ["etcd-pod", "restore-etcd-pod"]
    (bench.directory / "pod.yaml").write_text("image: ${IMAGE}\n")
    (bench.directory / "pod.j2").write_text("image: {{ image }}\n")
    variables = {
        "resource_sync_rules": [sync.rule(source, name, namespaces=[sync.TEAMS]) for name in names],
        "catalog_registry_definition": catalogs,
        "catalog_registry_wait": False,
        "target_config_namespace": home,
        "target_config_configmaps": [{"name": name, "src": "pod.yaml"} for name in pods],
        "target_config_image": IMAGE,
        "target_config_version": "1",
        "cluster_operator_status_name": NAME,
    }
    measure(bench, [{"reconcile.kube.catalog_registry": {"definition": catalogs, "wait": False}}])
    registries = stored(api, olm)
    (bench.directory / "registries.json").write_text(json.dumps(registries))
    copies = sync.contest("", [], {}, [bench.cluster])
    configmaps = f"/api/v1/namespaces/{home}/configmaps"

    def reset():
        copies.reset()
        api.delete_all([configmaps, CLUSTER_OPERATOR, *map(api.path, stored(api, olm))])

    def state():
        reported = [item.get("status", {}).get("conditions", []) for item in api.list(CLUSTER_OPERATOR)]
        return (
            copies.state(),
            stored(api, olm),
            {item["metadata"]["name"]: item["data"] for item in api.list(configmaps)},
            [{condition["type"]: condition["status"] for condition in conditions} for conditions in reported],
        )

    theirs = rivals(bench, source, home, pods, NAME, registries)
    return Contest(
        f"{len(names) * len(teams):,} copies, {count_of(catalog_count, 'catalog')}, {len(pods)}"
        f" ConfigMaps and status" + (", nothing to do" if settled else ""),
        Playbook("reconcile.kube.site", variables),
        {name: Playbook(tasks, {"image": IMAGE}) for name, tasks in theirs.items()},
        reset,
        state,
        settled,
        interfaces=("site", "audit", "check", "diff", "module"),
    )


def audit(bench, **size):
    """The usual audit finds no drift. The site jobs through `audit` find nothing else."""
    return replace(whole_cluster(bench, settled=True, **size), interfaces=("audit",))


JOBS = {"site-first": whole_cluster, "site-settled": partial(whole_cluster, settled=True)}
SIZES = {
    "small": {"rules": 1, "namespaces": 3, "catalog_count": 1},
    "large": {"rules": 5, "namespaces": 37, "catalog_count": 3},
}
MATRIX = {
    f"{name}-{label}": partial(job, **size)
    for name, job in {"site": whole_cluster, "audit": audit}.items()
    for label, size in SIZES.items()
}
