"""kubernetes.core playbooks for the job of reconcile.kube.site.

Each builds every manifest in one Jinja expression and writes them in one batched task. kubernetes.core cannot write a status
subresource, so `uri` does that. They report a fixed status and judge no catalog's health, which is in their favour.
"""

from bench.sync_rivals import SERVER_SIDE

CLUSTER_OPERATOR = "/apis/config.openshift.io/v1/clusteroperators"
# The benchmark has no node, so its catalogs are for ever starting.
STATUS = {"Degraded": "False", "Progressing": "True", "Available": "False", "Upgradeable": "True"}


def rivals(cluster, source, home, pods, name, registries):
    """Lists of tasks by name. They take the variable `image`, and read the catalogs' ready-made objects from a file."""
    conditions = [{"type": key, "status": value, "lastTransitionTime": "2024-06-01T12:00:00Z"} for key, value in STATUS.items()]
    report = {
        "ansible.builtin.uri": {
            "url": f"{cluster.url}{CLUSTER_OPERATOR}/{name}/status",
            "method": "PATCH",
            "ca_path": str(cluster.ca_cert),
            "headers": {"Authorization": f"Bearer {cluster.token}", "Content-Type": "application/merge-patch+json"},
            "body_format": "json",
            "body": {"status": {"conditions": conditions}},
        }
    }
    kinds = [("v1", "Secret"), ("v1", "ConfigMap", home), ("config.openshift.io/v1", "ClusterOperator")]
    kinds += sorted({(item["apiVersion"], item["kind"], item["metadata"]["namespace"]) for item in registries})
    everything = {"definition": _manifests(source, home, pods, name, kinds=())}
    return {
        "batched": [{"kubernetes.core.k8s": everything}, report],
        "batched server-side apply": [{"kubernetes.core.k8s": {**everything, **SERVER_SIDE}}, report],
        "compare in Jinja first": [
            {"ansible.builtin.set_fact": {"differing": _manifests(source, home, pods, name, kinds)}},
            {"block": [{"kubernetes.core.k8s": {"definition": "{{ differing }}"}}, report], "when": "differing | length > 0"},
        ],
    }


def _query(api_version, kind, namespace=None):
    scope = f", namespace='{namespace}'" if namespace else ""
    return f"query('kubernetes.core.k8s', api_version='{api_version}', kind='{kind}'{scope})"


def _manifests(source, home, pods, name, kinds):
    """An expression for the manifests that differ from the stored objects of `kinds`."""
    reads = "".join(
        f"{{% for found in {_query(*kind)} %}}"
        f"{{% set _ = have.update({{('{kind[1]}', found.metadata.get('namespace'), found.metadata.name): found}}) %}}"
        "{% endfor %}"
        for kind in kinds
    )
    teams = f"{_query('v1', 'Namespace')} | map(attribute='metadata.name') | select('match', 'bench-team-') | list"
    return (
        f"{{% set have = {{}} %}}{{% set out = [] %}}{reads}"
        f"{{% set teams = {teams} %}}"
        f"{{% for source in {_query('v1', 'Secret', source)} %}}{{% set name, data = source.metadata.name, source.data %}}"
        "{% for team in teams if have.get(('Secret', team, name), {}).get('data') != data %}"
        "{% set _ = out.append({'apiVersion': 'v1', 'kind': 'Secret', 'type': source.type, 'data': data,"
        " 'metadata': {'namespace': team, 'name': name}}) %}{% endfor %}{% endfor %}"
        "{% for wanted in lookup('file', 'registries.json') | from_json %}"
        "{% set found = have.get((wanted.kind, wanted.metadata.namespace, wanted.metadata.name), {}) %}"
        "{% if found | combine(wanted, recursive=true) != found %}{% set _ = out.append(wanted) %}{% endif %}{% endfor %}"
        "{% set data = {'pod.yaml': lookup('template', 'pod.j2'), 'forceRedeploymentReason': '', 'version': '1'} %}"
        f"{{% for pod in {pods!r} if have.get(('ConfigMap', '{home}', pod), {{}}).get('data') != data %}}"
        "{% set _ = out.append({'apiVersion': 'v1', 'kind': 'ConfigMap', 'data': data,"
        f" 'metadata': {{'namespace': '{home}', 'name': pod}}}}) %}}{{% endfor %}}"
        f"{{% set stored = have.get(('ClusterOperator', none, '{name}'), {{}}).get('status', {{}}).get('conditions', []) %}}"
        f"{{% if stored | items2dict(key_name='type', value_name='status') != {STATUS!r} %}}"
        "{% set _ = out.append({'apiVersion': 'config.openshift.io/v1', 'kind': 'ClusterOperator', 'spec': {},"
        f" 'metadata': {{'name': '{name}'}}}}) %}}{{% endif %}}{{{{ out }}}}"
    )
