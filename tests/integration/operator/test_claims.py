"""Which resource an object belongs to, and so what deleting one may remove."""

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure
from ansible_collections.reconcile.kube.plugins.module_utils._kube.operator_proxy import primary_annotations
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import CONFIG_MAP, Ref
from ansible_collections.reconcile.kube.plugins.plugin_utils._operator.claims import Claims, ungated_names
from ansible_collections.reconcile.kube.plugins.plugin_utils._operator.resources import (
    TARGET_CONFIG,
    CustomResource,
)


def target(name, *declared, year=2020, deleting=False, gated=(), remembered=()):
    metadata = {
        "name": name,
        "creationTimestamp": f"{year}-01-01T00:00:00Z",
        **({"deletionTimestamp": "x"} if deleting else {}),
    }
    entries = [
        *({"name": one, "gated": False} for one in declared),
        *({"name": one, "gated": True} for one in gated),
    ]
    obj = {
        "metadata": metadata,
        "spec": {"namespace": "web", "configmaps": entries},
        "status": {"ungated": list(remembered)},
    }
    return CustomResource.of(TARGET_CONFIG, obj)


def claims(resource, *peers, **holders):
    """`holders` maps each existing ConfigMap to the resource that it names, or to None."""
    dependents = {
        Ref(CONFIG_MAP, "web", name): {
            "metadata": {"annotations": primary_annotations(holder.primary) if holder else {}}
        }
        for name, holder in holders.items()
    }
    return Claims(resource, [resource, *peers], dependents)


def names(refs):
    return [ref.name for ref in refs]


def test_a_new_object_goes_to_the_older_resource():
    old, young = target("z", "site"), target("a", "site", year=2021)
    claims(old, young).refuse_contested()
    with pytest.raises(Failure, match="ConfigMap web/site belongs to TargetConfig z"):
        claims(young, old).refuse_contested()


def test_an_existing_object_stays_with_its_holder():
    old, young = target("z", "site"), target("a", "site", year=2021)
    claims(young, old, site=young).refuse_contested()
    with pytest.raises(Failure, match="belongs to TargetConfig a"):
        claims(old, young, site=young).refuse_contested()


def test_an_object_moves_between_resources_without_being_deleted():
    before, after = target("before"), target("after", "site")
    assert claims(before, after, site=before).unwanted() == []
    assert names(claims(after, before, site=before).unclaimed()) == ["site"]


def test_only_what_it_holds_and_no_longer_declares_is_unwanted():
    ours, other = target("ours", "kept"), target("other")
    assert names(claims(ours, other, kept=ours, dropped=ours, theirs=other, playbooks=None).unwanted()) == [
        "dropped"
    ]


def test_deleting_a_resource_leaves_what_it_declared_in_vain():
    ours, other = target("ours", "made", "theirs", "playbooks", deleting=True), target("other", "theirs")
    assert names(claims(ours, other, made=ours, theirs=other, playbooks=None).unwanted()) == ["made"]


def test_one_gated_entry_protects_a_configmap_that_was_once_ungated():
    assert ungated_names(
        target("t", "site", "mixed", gated=["mixed", "pod"], remembered=["pod", "gone"])
    ) == {"site", "gone"}
