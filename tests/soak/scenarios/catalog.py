"""Worlds for catalog_registry. No pod runs in them, so nothing is waited for."""

from integration.catalog.helpers import ROOTS, content, source
from soak.lab import TEAMS
from testbed.manifests import configmap

from .scenario import Scenario

MODULE = "catalog_registry"
NAMESPACE = TEAMS[0]
WATCHED = tuple(root.replace("/namespaces/{}", "") for kind, root in ROOTS.items() if kind != "Pod")


def arguments(*definition, **options):
    return {"namespace": NAMESPACE, "definition": definition, "wait": False, **options}


def add_neighbours(lab):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": NAMESPACE, "name": "other"}}
    lab.add_foreign(configmap(NAMESPACE, "bundle", {"a": "b"}), source("other", namespace=NAMESPACE), account)


def first(lab, remember):
    add_neighbours(lab)
    return arguments(source(configMap="content"), content("widget"))


def update(lab, remember):
    """New content for one catalog, whose Service is gone. Another turns from a ConfigMap to an image, which leaves leftovers."""
    add_neighbours(lab)
    remember()
    mover = (source("mover", configMap="old"), content("widget", name="old"))
    lab.prepare(MODULE, arguments(source(configMap="content"), content("widget"), *mover))
    remember()
    lab.site().api.delete(f"/api/v1/namespaces/{NAMESPACE}/services/cat")
    return arguments(source(configMap="content"), content("widget", "gadget"), source("mover"))


def beside_olm(lab, remember):
    """A stored CatalogSource is taken in hand. Its spec is then replaced, and must not be lost."""
    lab.add(source(namespace=NAMESPACE))
    return {"namespace": NAMESPACE, "name": "cat", "mode": "beside_olm", "on_conflict": "adopt", "wait": False}


def removal(lab, remember):
    """By name, so a later run finds only what an earlier one has left to be found."""
    add_neighbours(lab)
    remember()
    lab.prepare(MODULE, arguments(source(configMap="content"), content("widget")))
    return {"namespace": NAMESPACE, "name": "cat", "state": "absent", "wait": False}


def world(name, build, summary, **options):
    return Scenario(name, MODULE, build, WATCHED, summary, is_bookkeeping=lambda request: request.subresource, **options)


FIRST = world("catalog-first", first, {"created": 9}, may_terminate=(NAMESPACE,))
UPDATE = world("catalog-update", update, {"created": 2, "updated": 6, "deleted": 4, "unchanged": 7}, may_terminate=(NAMESPACE,))
BESIDE_OLM = world("catalog-beside", beside_olm, {"created": 5, "updated": 1}, adopts=True)
REMOVAL = world("catalog-remove", removal, {"deleted": 9}, may_terminate=(NAMESPACE,))
