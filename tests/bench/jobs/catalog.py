"""The objects of 100 ConfigMap catalogs, without waiting for pods. bench.catalog_startup times a pod."""

import json
from functools import partial

import yaml

from bench.job import Contest
from bench.measure import measure
from bench.sync_rivals import SERVER_SIDE
from integration.catalog.helpers import IN_EVERY_NAMESPACE, ROOTS, content, source
from testbed import definitions

KINDS = [kind for kind in ROOTS if kind != "Pod"]
SET_BY_THE_SERVER = ("clusterIP", "clusterIPs")


def stored(api, namespace):
    """Each object as a manifest that could be applied again."""
    manifests = []
    for kind in KINDS:
        found = api.get(ROOTS[kind].format(namespace))
        for item in found["items"]:
            metadata = {
                key: value for key, value in item["metadata"].items() if key in ("name", "namespace", "labels", "annotations")
            }
            manifest = {**item, "apiVersion": found["apiVersion"], "kind": kind, "metadata": metadata}
            manifest.pop("status", None)
            for key in SET_BY_THE_SERVER:
                manifest.get("spec", {}).pop(key, None)
            if f"{kind}/{metadata['name']}" not in IN_EVERY_NAMESPACE:
                manifests.append(manifest)
    return manifests


def rivals(namespace, manifests):
    """They are handed every object ready-made, set no owner and no status, and write in one task."""
    wanted = "lookup('file', 'objects.json') | from_json"
    kinds = {(manifest["apiVersion"], manifest["kind"]) for manifest in manifests}
    lists = " + ".join(
        f"query('kubernetes.core.k8s', api_version='{v}', kind='{k}', namespace='{namespace}')" for v, k in sorted(kinds)
    )
    differing = (
        "{% set have = {} %}{% set out = [] %}"
        f"{{% for found in {lists} %}}{{% set _ = have.update({{found.kind ~ found.metadata.name: found}}) %}}{{% endfor %}}"
        f"{{% for item in {wanted} %}}{{% set live = have.get(item.kind ~ item.metadata.name, {{}}) %}}"
        "{% if live | combine(item, recursive=true) != live %}{% set _ = out.append(item) %}{% endif %}"
        "{% endfor %}{{ out }}"
    )
    return {
        "batched": [{"kubernetes.core.k8s": {"definition": f"{{{{ {wanted} }}}}"}}],
        "batched server-side apply": [{"kubernetes.core.k8s": {"definition": f"{{{{ {wanted} }}}}", **SERVER_SIDE}}],
        "compare in Jinja first": [
            {"ansible.builtin.set_fact": {"differing": differing}},
            {"kubernetes.core.k8s": {"definition": "{{ differing }}", **SERVER_SIDE}, "when": "differing | length > 0"},
        ],
    }


def many_catalogs(bench, settled=False):
    api, namespace, names = bench.api, bench.namespace("olm"), [f"catalog-{number}" for number in range(bench.scaled(100))]
    definitions.install(api, "catalogsources.operators.coreos.com")
    manifests = [manifest for name in names for manifest in (source(name, configMap=name), content(name, name=name))]
    (bench.directory / "catalogs.yaml").write_text(yaml.safe_dump_all(manifests))
    ours = [{"reconcile.kube.catalog_registry": {"src": "catalogs.yaml", "namespace": namespace, "wait": False}}]

    def reset():
        api.delete_all([api.path(manifest) for manifest in stored(api, namespace)])

    measure(bench, ours)
    objects = stored(api, namespace)
    (bench.directory / "objects.json").write_text(json.dumps(objects))
    title = f"{len(names):,} catalogs" + (", nothing to do" if settled else "")
    return Contest(title, ours, rivals(namespace, objects), reset, partial(stored, api, namespace), settled)


JOBS = {"catalog-first": many_catalogs, "catalog-settled": partial(many_catalogs, settled=True)}
