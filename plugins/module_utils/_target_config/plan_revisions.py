"""Numbers each content of a ConfigMap, stores it as an immutable revision, and prunes old ones. Pure.

The number is written on the ConfigMap together with its data, under its resourceVersion. So of two runs at
once only one gets each number, even if the revision of that number has been pruned since.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from .._engine.change import CREATED, DELETED, FAILED, UNCHANGED, Change, decide
from .._etcd.revisions import REVISION, REVISION_OF, revision_of, users_of
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref, annotations_of, is_terminating, labels_of
from .metadata import DIGEST, LABELS, is_managed
from .plan_configmap import Data, has_owners, plan_owner_removal
from .render import portable

Revisions = Mapping[int, Obj]


def numbering(data: Data, observed: Obj | None, revisions: Revisions) -> dict[str, str]:
    """The annotations that give the ConfigMap's content its number."""
    digest = hashlib.sha256(json.dumps(sorted((key, portable(text)) for key, text in data.items())).encode())
    # The revisions count too, because the ConfigMap may have been deleted or have lost its annotations.
    latest = max([observed, *revisions.values()], key=revision_of)
    is_new = not revision_of(latest) or annotations_of(latest).get(DIGEST) != digest.hexdigest()
    return {REVISION: str(revision_of(latest) + is_new), DIGEST: digest.hexdigest()}


def plan_revisions(ref: Ref, configmap: Obj | None, revisions: Revisions, keep: int) -> list[Change]:
    """`configmap` is as this run has left it. If it is gone, so are the revisions that no node uses."""
    changes, kept = [], []
    if configmap:
        latest = revision_of(configmap)
        copy = ref._replace(name=f"{ref.name}-{latest}")
        changes.append(decide(partial(_plan_copy, copy, configmap), revisions.get(latest)))
        kept = [*sorted({*revisions, latest})[-keep:], latest]
    needs = frozenset(change.ref for change in changes)
    for number in sorted(revisions.keys() - kept):
        old = ref._replace(name=f"{ref.name}-{number}")
        changes.append(decide(partial(_plan_pruning, old, needs), revisions[number]))
    return changes


def plan_owner_removals(outcomes: Sequence[Change]) -> list[Change]:
    """The Ansible Operator's proxy adds an owner, whose deletion would take a revision that is in use."""

    def remove(ref: Ref, observed: Obj | None) -> Change:
        return replace(plan_owner_removal(ref, None, observed), secret=True, bookkeeping=True)

    owned = (one for one in outcomes if one.action != FAILED and has_owners(one.current))
    return [decide(partial(remove, one.ref), one.current) for one in owned]


def latest_revisions(known: Mapping[Ref, Revisions], outcomes: Sequence[Change]) -> dict[str, int]:
    """By the ConfigMap's name: the highest number that is stored once these changes are made."""
    stored: dict[str, Obj | None] = {
        one["metadata"]["name"]: one for revisions in known.values() for one in revisions.values()
    }
    stored.update((one.ref.name, one.current) for one in outcomes if one.action != FAILED)
    revisions = sorted(filter(None, stored.values()), key=revision_of)
    return {one["metadata"]["name"].rpartition("-")[0]: revision_of(one) for one in revisions}


def _plan_copy(ref: Ref, configmap: Obj, observed: Obj | None) -> Change:
    name, numbered = configmap["metadata"]["name"], annotations_of(configmap)
    if observed is None:
        metadata = {
            "namespace": ref.namespace,
            "name": ref.name,
            "labels": {**LABELS, REVISION_OF: name},
            "annotations": {key: numbered[key] for key in (REVISION, DIGEST)},
        }
        after = {"metadata": metadata, "immutable": True, "data": configmap["data"]}
        return Change(CREATED, ref, after=after, secret=True)  # The ConfigMap's own diff shows the data.
    is_revision = is_managed(observed) and labels_of(observed).get(REVISION_OF) == name
    if is_revision and annotations_of(observed).get(DIGEST) == numbered[DIGEST]:
        return Change(UNCHANGED, ref, observed)
    message = f"The revision of {name} needs this name, and another ConfigMap has it. Rename or delete that."
    return Change(FAILED, ref, observed, reason=Reason.CONFLICT, message=message)


def _plan_pruning(ref: Ref, needs: frozenset[Ref], observed: Obj | None) -> Change:
    """A rollout annotates a revision before it installs it, so a deletion planned before that fails."""
    if observed is None or users_of(observed) or is_terminating(observed) or not is_managed(observed):
        return Change(UNCHANGED, ref, observed, bookkeeping=True)
    return Change(DELETED, ref, observed, stage=1, needs=needs, secret=True)
