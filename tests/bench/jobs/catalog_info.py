"""Which catalogs do not serve?

The rivals look only for a Service and a ready pod, which is in their favour.
"""

from functools import partial

from bench.job import count_of
from bench.jobs.catalog import add_catalogs
from bench.question import question
from integration.catalog.helpers import ROOTS

OUR_ANSWER = "{{ found.catalogs | rejectattr('healthy') | map(attribute='name') | sort }}"


def add_owned(api, owner, owner_kind, manifest, metadata):
    reference = {"apiVersion": "apps/v1", "kind": owner_kind, "controller": True}
    name, namespace, uid = (owner["metadata"][key] for key in ("name", "namespace", "uid"))
    owned = {
        "name": f"{name}-1",
        "namespace": namespace,
        "ownerReferences": [{**reference, "name": name, "uid": uid}],
    }
    return api.add({**manifest, "metadata": {**metadata, **owned}})


def start_pod(api, deployment, ready):
    """Plays the controllers and the kubelet."""
    template = deployment["spec"]["template"]
    spec = {"selector": deployment["spec"]["selector"], "template": template}
    replica_set = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": spec}
    replica_set = add_owned(api, deployment, "Deployment", replica_set, template["metadata"])
    pod = add_owned(
        api, replica_set, "ReplicaSet", {"apiVersion": "v1", "kind": "Pod", **template}, template["metadata"]
    )
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    api.patch(f"{api.path(pod)}/status", {"status": status})


def broken_catalogs(bench, count):
    api, arguments = bench.api, add_catalogs(bench, bench.scaled(count), mixed=True)
    namespace = arguments["namespace"]
    deployments = {item["metadata"]["name"]: item for item in api.list(ROOTS["Deployment"].format(namespace))}
    names = list(deployments)
    not_ready, without_service = names[1::11], names[2::11]
    for name, deployment in deployments.items():
        start_pod(api, deployment, ready=name not in not_ready)
    api.delete_all(f"{ROOTS['Service'].format(namespace)}/{name}" for name in without_service)

    reads = {
        "services": {"kind": "Service", "namespace": namespace},
        "pods": {"kind": "Pod", "namespace": namespace},
    }
    their_answer = (
        "{% set ready = [] %}{% for pod in pods %}"
        "{% for one in pod.status.conditions if one.type == 'Ready' and one.status == 'True' %}"
        "{% set _ = ready.append(pod.metadata.labels['olm.catalogSource']) %}{% endfor %}{% endfor %}"
        f"{{{{ {names!r} | difference(services | map(attribute='metadata.name') |"
        f" intersect(ready)) | sort }}}}"
    )
    ours = {"reconcile.kube.catalog_registry_info": {"src": arguments["src"], "namespace": namespace}}
    broken = sorted(not_ready + without_service)
    title = count_of(len(names), "catalog") + (f", {len(broken)} broken" if broken else "")
    return question(title, ours, OUR_ANSWER, reads, their_answer, broken)


MATRIX = {
    "catalog_registry_info-small": partial(broken_catalogs, count=1),
    "catalog_registry_info-large": partial(broken_catalogs, count=131),
}
