"""What is etcd's environment? The rivals check none of their inputs, which is in their favour."""

from functools import partial

from bench.question import question
from integration.target.helpers import OpenShift, cluster_object
from testbed.manifests import configmap

HOME, CERTS = "openshift-etcd", "/etc/kubernetes/static-pod-certs"
IMAGE = "registry.example/etcd:3.5"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
CIPHERS = ["TLS_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"]
FIXED = {
    "ETCDCTL_API": "3",
    "ETCDCTL_CACERT": f"{CERTS}/configmaps/etcd-serving-ca/ca-bundle.crt",
    "ETCDCTL_CERT": f"{CERTS}/secrets/etcd-all-certs/etcd-peer-NODE_NAME.crt",
    "ETCDCTL_KEY": f"{CERTS}/secrets/etcd-all-certs/etcd-peer-NODE_NAME.key",
    "ETCD_DATA_DIR": "/var/lib/etcd",
    "ETCD_ENABLE_PPROF": "true",
    "ETCD_EXPERIMENTAL_WARNING_APPLY_DURATION": "200ms",
    "ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL": "5s",
    "ETCD_IMAGE": IMAGE,
    "ETCD_INITIAL_CLUSTER_STATE": "existing",
    "ETCD_QUOTA_BACKEND_BYTES": str(8 << 30),
    "ETCD_SOCKET_REUSE_ADDRESS": "true",
}
READS = {
    "etcd": {"kind": "Etcd", "api_version": "operator.openshift.io/v1", "resource_name": "cluster"},
    "infrastructure": {
        "kind": "Infrastructure",
        "api_version": "config.openshift.io/v1",
        "resource_name": "cluster",
    },
    "network": {"kind": "Network", "api_version": "config.openshift.io/v1", "resource_name": "cluster"},
    "configmaps": {"kind": "ConfigMap", "namespace": HOME},
    "nodes": {"kind": "Node", "label_selector": CONTROL_PLANE},
}
THEIR_ANSWER = (
    f"{{% set env = {FIXED!r} %}}"
    "{% set data = dict(configmaps | map(attribute='metadata.name')"
    " | zip(configmaps | map(attribute='data'))) %}"
    "{% set mark = ':' if ':' in network[0].status.serviceNetwork[0] else '.' %}"
    "{% for node in nodes if node.metadata.name in etcd[0].status.nodeStatuses | map(attribute='nodeName') %}"
    "{% set key = 'NODE_' ~ node.metadata.name | regex_replace('[-.]', '_') %}"
    "{% set ip = node.status.addresses | selectattr('type', 'eq', 'InternalIP') | map(attribute='address')"
    " | select('contains', mark) | first %}"
    "{% set _ = env.update({key ~ '_ETCD_NAME': node.metadata.name, key ~ '_IP': ip,"
    " key ~ '_ETCD_URL_HOST': ip}) %}{% endfor %}"
    "{% set urls = 'https://' ~ data['etcd-endpoints'].values() | sort | join(':2379,https://') ~ ':2379' %}"
    "{% set slow = 'azure' in infrastructure[0].status.get('platformStatus', {}) %}"
    "{% set replicas = (data['cluster-config-v1']['install-config'] | from_yaml).controlPlane.replicas %}"
    "{{ env | combine({'ALL_ETCD_ENDPOINTS': urls, 'ETCDCTL_ENDPOINTS': urls,"
    " 'ETCD_EXPERIMENTAL_MAX_LEARNERS': replicas | string,"
    " 'ETCD_HEARTBEAT_INTERVAL': '500' if slow else '100',"
    " 'ETCD_ELECTION_TIMEOUT': '2500' if slow else '1000',"
    " 'ETCD_CIPHER_SUITES': etcd[0].spec.observedConfig.servingInfo.cipherSuites | join(',')}) }}"
)


def node(name, address, role):
    status = {"addresses": [{"type": "InternalIP", "address": address}]}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {role: ""}},
        "status": status,
    }


def expected_env(addresses):
    urls = ",".join(f"https://{address}:2379" for address in addresses.values())
    per_node = {
        f"NODE_{name.replace('-', '_')}_{suffix}": value
        for name, address in addresses.items()
        for suffix, value in {"ETCD_NAME": name, "IP": address, "ETCD_URL_HOST": address}.items()
    }
    return {
        **FIXED,
        **per_node,
        "ALL_ETCD_ENDPOINTS": urls,
        "ETCDCTL_ENDPOINTS": urls,
        "ETCD_CIPHER_SUITES": ",".join(CIPHERS),
        "ETCD_ELECTION_TIMEOUT": "1000",
        "ETCD_EXPERIMENTAL_MAX_LEARNERS": str(len(addresses)),
        "ETCD_HEARTBEAT_INTERVAL": "100",
    }


def environment(bench, masters, workers):
    addresses, workers = (
        {f"master-{number}": f"127.0.0.{10 + number}" for number in range(masters)},
        bench.scaled(workers),
    )
    listed = [{"nodeName": name} for name in addresses]
    OpenShift(bench.api).add(
        cluster_object(
            "Etcd", {"observedConfig": {"servingInfo": {"cipherSuites": CIPHERS}}}, nodeStatuses=listed
        ),
        cluster_object("Infrastructure", controlPlaneTopology="HighlyAvailable"),
        cluster_object("Network", serviceNetwork=["127.30.0.0/16"]),
        configmap(HOME, "etcd-endpoints", addresses),
        configmap(HOME, "cluster-config-v1", {"install-config": f"controlPlane: {{replicas: {masters}}}"}),
        *(node(name, address, CONTROL_PLANE) for name, address in addresses.items()),
    )
    bench.api.add_all(
        node(f"worker-{number}", "127.0.0.1", "node-role.kubernetes.io/worker") for number in range(workers)
    )
    ours = {"reconcile.kube.etcd_env_info": {"image": IMAGE}}
    title = f"{masters} etcd nodes among {masters + workers:,}"
    return question(title, ours, "{{ found.env }}", READS, THEIR_ANSWER, expected_env(addresses))


MATRIX = {
    "etcd_env_info-small": partial(environment, masters=3, workers=2),
    "etcd_env_info-large": partial(environment, masters=7, workers=486),
}
