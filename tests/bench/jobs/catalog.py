"""The objects of catalogs, without waiting for pods. bench.catalog_startup times a pod."""

import json
from functools import partial

import yaml

from bench.job import Contest, count_of
from bench.measure import measure
from bench.rivals import SERVER_SIDE, query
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
                key: value
                for key, value in item["metadata"].items()
                if key in ("name", "namespace", "labels", "annotations")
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
        query(kind, api_version=version, namespace=namespace) for version, kind in sorted(kinds)
    )
    differing = (
        "{% set have = {} %}{% set out = [] %}"
        f"{{% for found in {lists} %}}{{% set _ = have.update({{found.kind ~"
        f" found.metadata.name: found}}) %}}{{% endfor %}}"
        f"{{% for item in {wanted} %}}{{% set live = have.get(item.kind ~ item.metadata.name, {{}}) %}}"
        "{% if live | combine(item, recursive=true) != live %}{% set _ = out.append(item) %}{% endif %}"
        "{% endfor %}{{ out }}"
    )
    return {
        "batched": [{"kubernetes.core.k8s": {"definition": f"{{{{ {wanted} }}}}"}}],
        "batched server-side apply": [
            {"kubernetes.core.k8s": {"definition": f"{{{{ {wanted} }}}}", **SERVER_SIDE}}
        ],
        "compare in Jinja first": [
            {"ansible.builtin.set_fact": {"differing": differing}},
            {
                "kubernetes.core.k8s": {"definition": "{{ differing }}", **SERVER_SIDE},
                "when": "differing | length > 0",
            },
        ],
    }


def add_catalogs(bench, count, mixed):
    """Creates them with our module, and returns its arguments.

    If `mixed`, every third one serves an image.
    """
    definitions.install(bench.api, "catalogsources.operators.coreos.com")
    manifests = []
    for number in range(count):
        name = f"catalog-{number}"
        packages = [f"{name}-{extra}" for extra in range(number % 5)] if mixed else []
        by_image = mixed and number % 3 == 1
        manifests += (
            [source(name)]
            if by_image
            else [source(name, configMap=name), content(name, *packages, name=name)]
        )
    (bench.directory / "catalogs.yaml").write_text(yaml.safe_dump_all(manifests))
    arguments = {"src": "catalogs.yaml", "namespace": bench.namespace("olm"), "wait": False}
    measure(bench, [{"reconcile.kube.catalog_registry": arguments}])
    return arguments


def many_catalogs(bench, count=100, mixed=False, settled=False):
    api, count = bench.api, bench.scaled(count)
    arguments = add_catalogs(bench, count, mixed)
    ours, namespace = [{"reconcile.kube.catalog_registry": arguments}], arguments["namespace"]

    def reset():
        api.delete_all([api.path(manifest) for manifest in stored(api, namespace)])

    objects = stored(api, namespace)
    (bench.directory / "objects.json").write_text(json.dumps(objects))
    title = count_of(count, "catalog") + (", nothing to do" if settled else "")
    return Contest(title, ours, rivals(namespace, objects), reset, partial(stored, api, namespace), settled)


JOBS = {"catalog-first": many_catalogs, "catalog-settled": partial(many_catalogs, settled=True)}
MATRIX = {
    "catalog_registry-small": partial(many_catalogs, count=1),
    "catalog_registry-large": partial(many_catalogs, count=29, mixed=True),
}
