"""Playbooks that report in a ClusterOperator. kubernetes.core cannot write a status subresource, so `uri`
does that.
"""

from .rivals import query

CLUSTER_OPERATOR = "/apis/config.openshift.io/v1/clusteroperators"
NOW = "2024-06-01T12:00:00Z"
HEALTHY = {"Degraded": "False", "Progressing": "False", "Available": "True", "Upgradeable": "True"}
UNION = (
    f"{{% set out = [] %}}{{% for type, good in {HEALTHY!r}.items() %}}"
    "{% set bad = conditions | selectattr('type', 'search', type ~ '$') | rejectattr('status', 'eq', good)"
    " | sort(attribute='type') %}"
    "{% set reasons = bad | map(attribute='type') | map('replace', type, '') | zip(bad |"
    " map(attribute='reason')) %}"
    "{% set lines = bad | map(attribute='type') | zip(bad | map(attribute='message')) | map('join', ': ') %}"
    "{% set _ = out.append({'type': type, 'status': bad[0].status if bad else good,"
    " 'lastTransitionTime': now,"
    " 'reason': reasons | map('join', '_') | join('::') or 'AsExpected', 'message': lines |"
    " join(newline) or 'All is well'}) %}"
    "{% endfor %}{{ out }}"
)


def rivals(bench, name, version):
    """Lists of tasks by name.

    They take the variables `conditions` and `related_objects`, and keep no transition times.
    """
    manifest = {
        "apiVersion": "config.openshift.io/v1",
        "kind": "ClusterOperator",
        "metadata": {"name": name},
        "spec": {},
    }
    status = {
        "conditions": UNION,
        "versions": [{"name": "operator", "version": version}],
        "relatedObjects": "{{ related_objects }}",
    }
    report = {**write_status(bench, name, status), "vars": {"now": NOW, "newline": "\n"}}
    missing = (
        f"{query('ClusterOperator', api_version=manifest['apiVersion'], resource_name=name)} | length == 0"
    )
    create = _request(bench, "POST", CLUSTER_OPERATOR, "application/json", manifest)
    return {
        "batched": [{"kubernetes.core.k8s": {"definition": manifest}}, report],
        "lookup and uri": [{**create, "when": missing}, report],
    }


def write_status(bench, name, status):
    return _request(
        bench,
        "PATCH",
        f"{CLUSTER_OPERATOR}/{name}/status",
        "application/merge-patch+json",
        {"status": status},
    )


def _request(bench, method, path, content_type, body):
    return {
        "ansible.builtin.uri": {
            "url": bench.url(bench.cluster) + path,
            "method": method,
            "ca_path": str(bench.cluster.ca_cert),
            "headers": {"Authorization": f"Bearer {bench.cluster.token}", "Content-Type": content_type},
            "body_format": "json",
            "body": body,
            "status_code": [200, 201],
        }
    }
