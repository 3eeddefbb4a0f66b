"""What a rollout reads from the cluster."""

from __future__ import annotations

from .._engine.read import Reader
from .._etcd.revisions import by_number, revision_selector
from .._kube.resources import CONFIG_MAP, Obj, Ref


def read_revisions(reader: Reader, configmap: Ref) -> dict[int, Obj]:
    listed = reader.list(CONFIG_MAP, configmap.namespace, labels=revision_selector(configmap.name))
    return by_number(configmap.name, listed)
