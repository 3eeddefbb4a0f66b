"""Worlds for target_config, whose gate asks a real etcd."""

from functools import partial

from soak.lab import HOOKED, TEAMS
from testbed.manifests import configmap

from .scenario import CONFIG_MAPS, OPERATOR, OPERATORS, Scenario, operator_resource

MODULE = "target_config"
NAMESPACE = TEAMS[0]


def arguments(image, *names, **options):
    entries = [
        {"name": name, "template": "image: ${IMAGE}\n", "gated": name.startswith("gated")} for name in names
    ]
    return {"namespace": NAMESPACE, "configmaps": entries, "image": image, "on_conflict": "skip", **options}


def rollout(voters, lab, remember):
    """A new image. Three voters open the gate; one cannot."""
    lab.add_foreign(configmap(NAMESPACE, "gated-theirs", {"pod.yaml": "own"}))
    lab.add(operator_resource())
    lab.prepare(MODULE, arguments("etcd:1", "gated-pod", "restore", quorum_gate="never"))
    remember()
    names = ("gated-pod", "gated-new", "gated-theirs", "restore", "notes")
    return arguments("etcd:2", *names, etcd={**lab.etcd(voters).options, "settle": 0}, operator=OPERATOR)


def mutated(lab, remember):
    """A webhook adds a key. If that looked like drift, every run would restart etcd."""
    lab.start_webhook()
    lab.prepare(MODULE, arguments("etcd:1", "gated-pod", namespace=HOOKED, quorum_gate="never"))
    remember()
    return arguments("etcd:2", "gated-pod", "restore", namespace=HOOKED, quorum_gate="never")


def guarded_by_default(lab, remember):
    """The gate is on because of a ConfigMap that a failed read must not hide, and closed because etcd cannot
    be asked.
    """
    lab.prepare(MODULE, arguments("etcd:1", "gated-pod", "restore", quorum_gate="never"))
    remember()
    lab.add_foreign(configmap(NAMESPACE, "etcd-endpoints", {}))
    # With `gated: true`, a run that overlooked the ConfigMap would be refused for naming no etcd.
    entries = [{"name": "gated-pod"}, {"name": "restore", "gated": False}]
    return arguments("etcd:1", state="absent", configmaps=entries)


WATCHED = (CONFIG_MAPS, OPERATORS)
OPEN = Scenario(
    "target-open",
    MODULE,
    partial(rollout, 3),
    WATCHED,
    {"created": 2, "updated": 2, "skipped": 1},
    (NAMESPACE,),
)
CLOSED = Scenario(
    "target-closed",
    MODULE,
    partial(rollout, 1),
    WATCHED,
    {"created": 1, "updated": 1, "skipped": 1, "failed": 2},
)
MUTATED = Scenario("target-webhook", MODULE, mutated, (CONFIG_MAPS,), {"created": 1, "updated": 1})
ABSENT = Scenario("target-absent", MODULE, guarded_by_default, (CONFIG_MAPS,), {"deleted": 1, "failed": 1})
