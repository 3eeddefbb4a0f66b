"""kubernetes.core playbooks for the job of reconcile.kube.site.

Each builds every manifest in one Jinja expression and writes them in one batched task. They report a fixed
status and judge no catalog's health, which is in their favour.
"""

from .rivals import SERVER_SIDE, query
from .status_rivals import NOW, write_status

# The benchmark has no node, so its catalogs are for ever starting.
STATUS = {"Degraded": "False", "Progressing": "True", "Available": "False", "Upgradeable": "True"}


def rivals(bench, source, home, pods, name, registries):
    """Lists of tasks by name.

    They take the variable `image`, and read the catalogs' ready-made objects from a file.
    """
    conditions = [{"type": key, "status": value, "lastTransitionTime": NOW} for key, value in STATUS.items()]
    report = write_status(bench, name, {"conditions": conditions})
    kinds = [
        ("v1", "Secret", None),
        ("v1", "ConfigMap", home),
        ("config.openshift.io/v1", "ClusterOperator", None),
    ]
    kinds += sorted(
        {(item["apiVersion"], item["kind"], item["metadata"]["namespace"]) for item in registries}
    )
    everything = {"definition": _manifests(source, home, pods, name, kinds=())}
    return {
        "batched": [{"kubernetes.core.k8s": everything}, report],
        "batched server-side apply": [{"kubernetes.core.k8s": {**everything, **SERVER_SIDE}}, report],
        "compare in Jinja first": [
            {"ansible.builtin.set_fact": {"differing": _manifests(source, home, pods, name, kinds)}},
            {
                "block": [{"kubernetes.core.k8s": {"definition": "{{ differing }}"}}, report],
                "when": "differing | length > 0",
            },
        ],
    }


def _manifests(source, home, pods, name, kinds):
    """An expression for the manifests that differ from the stored objects of `kinds`."""
    reads = "".join(
        f"{{% for found in {query(kind, api_version=api_version, namespace=namespace)} %}}"
        f"{{% set _ = have.update({{('{kind}', found.metadata.get('namespace'),"
        f" found.metadata.name): found}}) %}}"
        "{% endfor %}"
        for api_version, kind, namespace in kinds
    )
    teams = f"{query('Namespace')} | map(attribute='metadata.name') | select('match', 'bench-team-') | list"
    return (
        f"{{% set have = {{}} %}}{{% set out = [] %}}{reads}"
        f"{{% set teams = {teams} %}}"
        f"{{% for source in {query('Secret', namespace=source)} %}}{{% set name, data ="
        f" source.metadata.name, source.data %}}"
        "{% for team in teams if have.get(('Secret', team, name), {}).get('data') != data %}"
        "{% set _ = out.append({'apiVersion': 'v1', 'kind': 'Secret', 'type': source.type, 'data': data,"
        " 'metadata': {'namespace': team, 'name': name}}) %}{% endfor %}{% endfor %}"
        "{% for wanted in lookup('file', 'registries.json') | from_json %}"
        "{% set found = have.get((wanted.kind, wanted.metadata.namespace, wanted.metadata.name), {}) %}"
        "{% if found | combine(wanted, recursive=true) != found %}{% set _ ="
        " out.append(wanted) %}{% endif %}{% endfor %}"
        "{% set data = {'pod.yaml': lookup('template', 'pod.j2'), 'forceRedeploymentReason':"
        " '', 'version': '1'} %}"
        f"{{% for pod in {pods!r} if have.get(('ConfigMap', '{home}', pod), {{}}).get('data') != data %}}"
        "{% set _ = out.append({'apiVersion': 'v1', 'kind': 'ConfigMap', 'data': data,"
        f" 'metadata': {{'namespace': '{home}', 'name': pod}}}}) %}}{{% endfor %}}"
        f"{{% set stored = have.get(('ClusterOperator', none, '{name}'), {{}}).get('status',"
        f" {{}}).get('conditions', []) %}}"
        f"{{% if stored | items2dict(key_name='type', value_name='status') != {STATUS!r} %}}"
        "{% set _ = out.append({'apiVersion': 'config.openshift.io/v1', 'kind':"
        " 'ClusterOperator', 'spec': {},"
        f" 'metadata': {{'name': '{name}'}}}}) %}}{{% endif %}}{{{{ out }}}}"
    )
