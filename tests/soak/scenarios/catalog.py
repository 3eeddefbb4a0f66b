"""Worlds for catalog_registry. Only those with `Workloads` have pods, and wait."""

from integration.catalog.file_catalogs import entry, noise, package
from integration.catalog.helpers import IMAGE, ROOTS, content, source
from soak.lab import HOOKED, TEAMS
from soak.workloads import Workloads
from testbed.manifests import configmap
from testbed.processes import scratch_dir

from .scenario import Scenario

MODULE = "catalog_registry"
NAMESPACE = TEAMS[0]
WATCHED = tuple(root.replace("/namespaces/{}", "") for kind, root in ROOTS.items() if kind != "Pod")
SERVER, STEADY = "registry.example/server:v1", "registry.example/steady:v1"
HOURLY = {"registryPoll": {"interval": "1h"}}
LONG_AGO = "2020-01-01T00:00:00Z"


def arguments(*definition, **options):
    """No earlier version is kept, because one that a rival deletes cannot be made again."""
    return {"namespace": NAMESPACE, "definition": definition, "wait": False, "keep_versions": 1, **options}


def add_neighbours(lab):
    account = {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"namespace": NAMESPACE, "name": "other"},
    }
    lab.add_foreign(configmap(NAMESPACE, "bundle", {"a": "b"}), source("other", namespace=NAMESPACE), account)


def first(lab, remember):
    add_neighbours(lab)
    return arguments(source(configMap="content"), content("widget"))


def update(lab, remember):
    """New content for one catalog, whose Service is gone.

    Another turns from a ConfigMap to an image, which leaves leftovers.
    """
    add_neighbours(lab)
    remember()
    mover = (source("mover", configMap="old"), content("widget", name="old"))
    lab.prepare(MODULE, arguments(source(configMap="content"), content("widget"), *mover))
    remember()
    lab.site().api.delete(f"/api/v1/namespaces/{NAMESPACE}/services/cat")
    return arguments(source(configMap="content"), content("widget", "gadget"), source("mover"))


def folder(lab, remember):
    """A catalog in two parts replaces a small one, which is not kept."""
    add_neighbours(lab)
    remember()
    large, options = package("gadget"), {"namespace": NAMESPACE, "wait": False, "keep_versions": 1}
    large[0]["description"] = noise(1_300_000)
    lab.prepare(MODULE, {**options, "content": entry(scratch_dir("small"), package("widget"))})
    remember()
    return {**options, "content": entry(scratch_dir("large"), large)}


def mutated(lab, remember):
    """A webhook rewrites the registry's image, and adds a key to its content."""
    lab.start_webhook()
    return arguments(
        source(configMap="content"), content("widget"), namespace=HOOKED, configmap_server_image=SERVER
    )


def beside_olm(lab, remember):
    """A stored CatalogSource is taken in hand. Its spec is then replaced, and must not be lost."""
    lab.add(source(namespace=NAMESPACE))
    return {
        "namespace": NAMESPACE,
        "name": "cat",
        "mode": "beside_olm",
        "on_conflict": "adopt",
        "wait": False,
    }


def removal(lab, remember):
    """By name, so a later run finds only what an earlier one has left to be found."""
    add_neighbours(lab)
    remember()
    lab.prepare(MODULE, arguments(source(configMap="content"), content("widget")))
    return {"namespace": NAMESPACE, "name": "cat", "state": "absent", "wait": False}


def waiting_for(*definition, **options):
    """The wait ends within the soak's time limit, also where a fault keeps the pod from ever starting."""
    return arguments(*definition, wait=True, wait_timeout=12, configmap_server_image=SERVER, **options)


def serve(lab, remember, job):
    """Runs the job until its pods answer."""
    add_neighbours(lab)
    site = lab.site()
    site.workloads = Workloads(site.api, NAMESPACE, dict.fromkeys((SERVER, IMAGE, STEADY), "sha256:old"))
    remember()
    lab.prepare(MODULE, job)
    remember()


def waiting(lab, remember):
    """One catalog is new.

    Another moves to a new ConfigMap, and the old one may go only once the new pod serves.
    """
    serve(lab, remember, waiting_for(source(configMap="old"), content("widget", name="old")))
    return waiting_for(source(configMap="content"), content("gadget"), source("new"))


def stuck(lab, remember):
    """The new version cannot be pulled, so every run must fail, and keep all that the old one needs."""
    serve(lab, remember, waiting_for(source(configMap="content"), content("widget")))
    return waiting_for(source(image="registry.example/missing:v1"))


def polling(lab, remember):
    """Two polls are due, and one of the tags has moved."""
    job = waiting_for(source(updateStrategy=HOURLY), source("steady", image=STEADY, updateStrategy=HOURLY))
    serve(lab, remember, job)
    for name in ("cat", "steady"):
        path = f"{ROOTS['CatalogSource'].format(NAMESPACE)}/{name}/status"
        lab.site().api.patch(path, {"status": {"latestImageRegistryPoll": LONG_AGO}})
    lab.site().workloads.digests[IMAGE] = "sha256:new"
    return job


def polling_beside_olm(lab, remember):
    """The status is OLM's, so the Deployment keeps the time of the poll."""
    job = waiting_for(source(updateStrategy=HOURLY), mode="beside_olm")
    serve(lab, remember, job)
    path = f"{ROOTS['Deployment'].format(NAMESPACE)}/cat"
    lab.site().api.patch(path, {"metadata": {"annotations": {"reconcile.kube/polled-at": LONG_AGO}}})
    lab.site().workloads.digests[IMAGE] = "sha256:new"
    return job


def is_bookkeeping(request):
    return (
        request.subresource
        or "-poll-" in request.name
        or (request.method, request.resource) == ("PATCH", "deployments")
    )


def world_with_pods(name, build, summary, **options):
    collections = (*WATCHED, "/api/v1/pods", "/apis/apps/v1/replicasets")
    options.update(may_terminate=(NAMESPACE,), watches=("pods", "replicasets", "deployments"))
    return Scenario(name, MODULE, build, collections, summary, is_bookkeeping=is_bookkeeping, **options)


def world(name, build, summary, **options):
    return Scenario(
        name, MODULE, build, WATCHED, summary, is_bookkeeping=lambda request: request.subresource, **options
    )


FIRST = world("catalog-first", first, {"created": 10}, may_terminate=(NAMESPACE,))
UPDATE = world(
    "catalog-update",
    update,
    {"created": 3, "updated": 7, "deleted": 6, "unchanged": 6},
    may_terminate=(NAMESPACE,),
)
FOLDER = world("catalog-folder", folder, {"created": 2, "updated": 2, "deleted": 1, "unchanged": 4})
MUTATED = world("catalog-webhook", mutated, {"created": 10})
BESIDE_OLM = world("catalog-beside", beside_olm, {"created": 5, "updated": 1}, has_rivals=False)
REMOVAL = world("catalog-remove", removal, {"deleted": 10}, may_terminate=(NAMESPACE,))
WAITING = world_with_pods("catalog-wait", waiting, {"created": 8, "updated": 3, "deleted": 2, "unchanged": 5})
STUCK = world_with_pods(
    "catalog-wait-stuck",
    stuck,
    {"created": 1, "updated": 3, "unchanged": 1, "skipped": 5, "failed": 1},
    has_rivals=False,
)
POLLING = world_with_pods("catalog-poll", polling, {"updated": 1, "unchanged": 11})
POLLING_BESIDE_OLM = world_with_pods(
    "catalog-poll-beside", polling_beside_olm, {"updated": 1, "unchanged": 5}
)
