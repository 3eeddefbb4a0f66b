"""Moves a pod of release 0.1.0 off the user's ConfigMap before new content is written there.

Otherwise a failed update would leave the old pod with nothing good to read when it starts again.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .._engine.pods import is_leaving
from .._kube.resources import DEPLOYMENT, POD
from .comparing import content_digest
from .health import assess
from .model import REPLICA_SET
from .plan_registry import plan_registry
from .rollout import our_rollout, reads_users_config_map, served_content, template_of
from .step import Context, Step, look_again
from .versions import copy_of


def move_to_stored_content(at: Context) -> Iterator[Step]:
    for registry in at.outdated if at.spec.waits else ():
        live, served = registry.namespace.get(registry.catalog.content), served_content(registry.deployment)
        if not (registry.version and live and content_digest(live) == served != registry.content_digest):
            continue
        if reads_users_config_map(template_of(registry.deployment)):
            if our_rollout(registry, registry.deployment).serving:
                as_it_is = replace(
                    registry, content_digest=served, version=copy_of(served, live["data"]), update=None
                )
                yield Step(
                    registry, plan_registry(at, as_it_is).changes, confirm=registry.sources, repeat=True
                )
        elif any(reads_users_config_map(pod) and not is_leaving(pod) for pod in registry.pods):
            health = assess(registry, at.now)
            if not (at.timed_out or (health.diagnosis and health.diagnosis.final)):
                yield look_again(registry, health, [POD, REPLICA_SET, DEPLOYMENT], "waiting for catalogs")
