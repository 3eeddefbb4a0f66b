"""kubernetes.core playbooks that copy Secrets.

Each reads with the k8s lookup, which runs on the controller and so saves a k8s_info task, and writes in one batched k8s task.
"""

from dataclasses import dataclass

SERVER_SIDE = {"apply": True, "server_side_apply": {"field_manager": "ansible", "force_conflicts": True}}


@dataclass(frozen=True)
class Copy:
    """One task's work. `namespaces` is a list of names or one glob; `kubeconfig` is a Jinja expression for the destination."""

    source: str
    names: list[str]
    namespaces: list[str] | str
    kubeconfig: str | None = None


def rivals(copies):
    """Lists of tasks by name."""
    return {
        "batched": [_write(copy, _definitions(copy)) for copy in copies],
        "batched server-side apply": [_write(copy, _definitions(copy), **SERVER_SIDE) for copy in copies],
        "compare in Jinja first": [task for copy in copies for task in _write_what_differs(copy)],
    }


def _write(copy, definition, **options):
    connection = {"kubeconfig": f"{{{{ {copy.kubeconfig} }}}}"} if copy.kubeconfig else {}
    return {"kubernetes.core.k8s": {"definition": definition, **connection, **options}}


def _write_what_differs(copy):
    return [
        {"ansible.builtin.set_fact": {"differing": _definitions(copy, only_differing=True)}},
        {**_write(copy, "{{ differing }}"), "when": "differing | length > 0"},
    ]


def _query(kind, kubeconfig=None, **arguments):
    words = [f"{name}={value!r}" for name, value in {"kind": kind, **arguments}.items() if value]
    return f"query('kubernetes.core.k8s', {', '.join(words)}{f', kubeconfig={kubeconfig}' if kubeconfig else ''})"


def _definitions(copy, only_differing=False):
    by_name = f"metadata.name={copy.names[0]}" if len(copy.names) == 1 else None
    namespaces = repr(copy.namespaces)
    if isinstance(copy.namespaces, str):
        pattern = copy.namespaces.replace("*", ".*") + "$"
        namespaces = f"{_query('Namespace', copy.kubeconfig)} | map(attribute='metadata.name') | select('match', '{pattern}')"
    existing = _query("Secret", copy.kubeconfig, field_selector=by_name) if only_differing else "[]"
    return (
        f"{{% set namespaces = {namespaces} | list %}}{{% set have = {{}} %}}{{% set out = [] %}}"
        f"{{% for found in {existing} %}}"
        "{% set _ = have.update({found.metadata.namespace ~ '/' ~ found.metadata.name: found.data}) %}"
        "{% endfor %}"
        f"{{% for source in {_query('Secret', namespace=copy.source, field_selector=by_name)} %}}"
        "{% for namespace in namespaces if have.get(namespace ~ '/' ~ source.metadata.name) != source.data %}"
        "{% set _ = out.append({'apiVersion': 'v1', 'kind': 'Secret', 'type': source.type, 'data': source.data,"
        " 'metadata': {'namespace': namespace, 'name': source.metadata.name}}) %}"
        "{% endfor %}{% endfor %}{{ out }}"
    )
