"""etcd_env_info: read the cluster's objects and compute etcd's environment."""

from __future__ import annotations

from functools import partial

from ..engine.entry import Run
from ..engine.parallel import parallel
from ..kube.client import Client
from ..kube.errors import Failure, InvalidInput
from ..kube.resources import Obj, Ref
from .env import Computed, Sources, compute_env
from .openshift import CLUSTER_CONFIG, ENDPOINTS, ETCD, INFRASTRUCTURE, NETWORK, NODE, find, node_names


def env_info(run: Run) -> None:
    computed = read_env(run, run.options["image"], run.options["profile"])
    run.result.update(env=computed.env, dropped_ciphers=computed.dropped_ciphers)


def read_env(run: Run, image: str, profile: str) -> Computed:
    if not image:
        raise InvalidInput("image", "is needed to compute the environment.")
    read, workers = partial(_required, run.client), run.client.connection.concurrency
    etcd = read(ETCD)
    others = [INFRASTRUCTURE, NETWORK, ENDPOINTS, CLUSTER_CONFIG, *(Ref(NODE, "", name) for name in node_names(etcd))]
    infrastructure, network, endpoints, cluster_config, *nodes = parallel(read, others, workers)
    computed = compute_env(Sources(etcd, infrastructure, network, endpoints, cluster_config, nodes), image, profile)
    if computed.dropped_ciphers:
        run.warnings.append(f"Cipher suites that etcd does not know are left out: {', '.join(computed.dropped_ciphers)}.")
    return computed


def _required(client: Client, ref: Ref) -> Obj:
    found = find(client, ref)
    if found is None:
        raise Failure("SourceMissing", f"{ref} does not exist, and etcd's environment is computed from it.")
    return found
