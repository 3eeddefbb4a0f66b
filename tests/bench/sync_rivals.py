"""kubernetes.core playbooks that copy Secrets and ConfigMaps.

Each reads with the k8s lookup and writes in one batched k8s task.
"""

from dataclasses import dataclass

from .rivals import SERVER_SIDE, query


@dataclass(frozen=True)
class Copy:
    """One task's work.

    `namespaces` is a list of names or one glob; `kubeconfig` is a Jinja expression for the destination.
    """

    source: str
    names: list[str]
    namespaces: list[str] | str
    kubeconfig: str | None = None
    kinds: tuple = ("Secret",)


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


def _definitions(copy, only_differing=False):
    namespaces = repr(copy.namespaces)
    if isinstance(copy.namespaces, str):
        pattern = copy.namespaces.replace("*", ".*") + "$"
        names = f"{query('Namespace', copy.kubeconfig)} | map(attribute='metadata.name')"
        namespaces = f"{names} | select('match', '{pattern}')"
    return (
        f"{{% set namespaces = {namespaces} | list %}}{{% set out = [] %}}"
        + "".join(_append_copies(copy, kind, only_differing) for kind in copy.kinds)
        + "{{ out }}"
    )


def _append_copies(copy, kind, only_differing):
    by_name = f"metadata.name={copy.names[0]}" if len(copy.names) == 1 else None
    existing = query(kind, copy.kubeconfig, field_selector=by_name) if only_differing else "[]"
    secret_type = " 'type': source.type," if kind == "Secret" else ""
    return (
        f"{index_data(existing)}{{% for source in"
        f" {query(kind, namespace=copy.source, field_selector=by_name)} %}}"
        "{% for namespace in namespaces if have.get(namespace ~ '/' ~ source.metadata.name) != source.data %}"
        f"{{% set _ = out.append({{'apiVersion': 'v1', 'kind': '{kind}',{secret_type} 'data': source.data,"
        " 'metadata': {'namespace': namespace, 'name': source.metadata.name}}) %}"
        "{% endfor %}{% endfor %}"
    )


def index_data(objects):
    """Statements that set `have` to the data of `objects`, by namespace/name."""
    return (
        f"{{% set have = {{}} %}}{{% for one in {objects} %}}"
        "{% set _ = have.update({one.metadata.namespace ~ '/' ~ one.metadata.name:"
        " one.get('data')}) %}{% endfor %}"
    )
