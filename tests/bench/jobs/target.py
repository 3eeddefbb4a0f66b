"""Rendering the example etcd pod into ConfigMaps behind the gate, with three real etcd members."""

from functools import partial

from bench.job import Contest, Playbook
from bench.rivals import SERVER_SIDE, healthy_members, query
from testbed.paths import ROOT

TEMPLATE = ROOT / "examples" / "templates" / "etcd-pod.yaml"
IMAGE = "registry.example/etcd:3.5"
ENV = {f"ETCD_SETTING_{number:02}": f"value-{number}" for number in range(25)}


def add_templates(bench, count):
    """Writes each ConfigMap's template, in our syntax and in Jinja, and returns the ConfigMaps' names."""
    jinja = {
        "${IMAGE}": "{{ image }}",
        "${VERBOSITY}": "info",
        "${LISTEN_ON_ALL_IPS}": "0.0.0.0",
        "${LOCALHOST_IP}": "127.0.0.1",
        "${COMPUTED_ENV_VARS}": "{{ env_lines }}",
    }
    names = [f"pod-{number:03}" for number in range(count)]
    for name in names:
        text = TEMPLATE.read_text().replace("name: etcd\n", f"name: {name}\n", 1)
        (bench.directory / f"{name}.yaml").write_text(text)
        for placeholder, expression in jinja.items():
            text = text.replace(placeholder, expression)
        (bench.directory / f"{name}.j2").write_text(text)
    return names


def rival_tasks(namespace, names, etcd):
    """Each renders with the template lookup and writes in one batch. They differ in how they ask etcd."""
    definitions = (
        f"{{% set out = [] %}}{{% for name in {names!r} %}}"
        "{% set data = {'pod.yaml': lookup('template', name ~ '.j2'),"
        " 'forceRedeploymentReason': '', 'version': '1'} %}"
        "{% if stored.get(name) != data %}"
        "{% set _ = out.append({'apiVersion': 'v1', 'kind': 'ConfigMap', 'data': data,"
        f" 'metadata': {{'namespace': '{namespace}', 'name': name}}}}) %}}"
        f"{{% endif %}}{{% endfor %}}{{{{ out }}}}"
    )
    existing = query("ConfigMap", namespace=namespace)
    pairs = "found | map(attribute='metadata.name') | zip(found | map(attribute='data'))"
    stored = f"{{% set found = {existing} %}}{{% set stored = dict({pairs}) %}}"
    by_etcdctl = f"{healthy_members(etcd, repr(etcd['endpoints']))} == 3"
    by_uri = {
        "ansible.builtin.uri": {
            "url": "{{ item }}/health",
            "ca_path": etcd["ca_cert"],
            **{name: etcd[name] for name in ("client_cert", "client_key")},
        },
        "loop": etcd["endpoints"],
        "check_mode": False,
    }
    everything = {"definition": "{% set stored = {} %}" + definitions}
    return {
        "uri, batched": [by_uri, {"kubernetes.core.k8s": everything}],
        "etcdctl, batched": [{"kubernetes.core.k8s": everything, "when": by_etcdctl}],
        "etcdctl, batched server-side apply": [
            {"kubernetes.core.k8s": {**everything, **SERVER_SIDE}, "when": by_etcdctl}
        ],
        "etcdctl, compare in Jinja first": [
            {"ansible.builtin.set_fact": {"differing": stored + definitions}},
            {
                "kubernetes.core.k8s": {"definition": "{{ differing }}"},
                "when": ["differing | length > 0", by_etcdctl],
            },
        ],
    }


def gated_configmaps(bench, count, settled=False):
    etcd = bench.add_etcd()
    namespace, names = bench.namespace("etcd"), add_templates(bench, max(2, bench.scaled(count)))
    collection = f"/api/v1/namespaces/{namespace}/configmaps"
    # One group, since the rivals write all at once too.
    entries = [{"name": name, "src": f"{name}.yaml", "restart_group": "etcd"} for name in names]
    options = {
        "namespace": namespace,
        "configmaps": entries,
        "image": IMAGE,
        "env": ENV,
        "version": "1",
        "etcd": etcd,
    }
    env_lines = "\n".join(f'      - name: "{name}"\n        value: "{value}"' for name, value in ENV.items())
    variables = {"image": IMAGE, "env_lines": env_lines}
    return Contest(
        f"{len(names):,} gated ConfigMaps" + (", nothing to do" if settled else ""),
        [{"reconcile.kube.target_config": options}],
        {name: Playbook(tasks, variables) for name, tasks in rival_tasks(namespace, names, etcd).items()},
        reset=lambda: bench.api.delete(collection),
        state=lambda: {
            item["metadata"]["name"]: item["data"]
            for item in bench.api.list(collection)
            if item["metadata"]["name"] in names
        },
        settled=settled,
    )


JOBS = {
    "target-two": partial(gated_configmaps, count=2),
    "target-two-settled": partial(gated_configmaps, count=2, settled=True),
    "target-many": partial(gated_configmaps, count=200),
    "target-many-settled": partial(gated_configmaps, count=200, settled=True),
}
MATRIX = {
    "target_config-small": partial(gated_configmaps, count=3),
    "target_config-large": partial(gated_configmaps, count=113),
}
