"""Computes etcd's environment from an OpenShift cluster's objects."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from .._engine.read import Reader
from .._kube.documents import load_documents
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import Obj, Ref
from .openshift import (
    CLUSTER_CONFIG,
    CLUSTER_VERSION,
    ENDPOINTS,
    ETCD,
    INFRASTRUCTURE,
    NETWORK,
    NODE,
    cluster_family,
    endpoint_urls,
    family_of,
    internal_addresses,
    node_names,
    url_host,
)

# The cipher suites that etcd accepts. Any other name stops it from starting.
KNOWN_CIPHERS = frozenset(
    {
        "TLS_AES_128_GCM_SHA256",
        "TLS_AES_256_GCM_SHA384",
        "TLS_CHACHA20_POLY1305_SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
        "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
        "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
        "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
        "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
        "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
        "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
        "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
        "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
        "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
        "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
        "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
        "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
        "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
        "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
        "TLS_RSA_WITH_AES_128_CBC_SHA",
        "TLS_RSA_WITH_AES_128_CBC_SHA256",
        "TLS_RSA_WITH_AES_128_GCM_SHA256",
        "TLS_RSA_WITH_AES_256_CBC_SHA",
        "TLS_RSA_WITH_AES_256_GCM_SHA384",
        "TLS_RSA_WITH_RC4_128_SHA",
    }
)
_CERTS = "/etc/kubernetes/static-pod-certs"
_DEFAULT_QUOTA_GIB = 8
_FIRST_WITH_3_6 = (4, 21)
_HEARTBEAT_AND_ELECTION = {"Standard": ("100", "1000"), "Slower": ("500", "2500")}
_TLS_FLOOR = {"": "TLS1.2", **{f"VersionTLS1{minor}": "TLS1.2" for minor in "012"}, "VersionTLS13": "TLS1.3"}
_UNSUPPORTED_ARCHITECTURES = ("arm64", "s390x")


class Sources(NamedTuple):
    etcd: Obj
    infrastructure: Obj
    network: Obj
    endpoints: Obj
    cluster_config: Obj
    nodes: list[Obj]  # Those that Etcd lists.
    release: tuple[int, int] = (0, 0)  # OpenShift's, such as (4, 18), if the cluster states one.


class Computed(NamedTuple):
    env: dict[str, str]
    dropped_ciphers: list[str]

    @property
    def warnings(self) -> list[str]:
        names = ", ".join(self.dropped_ciphers)
        return [f"Cipher suites that etcd does not know are left out: {names}."] if names else []


def read_sources(reader: Reader) -> Sources:
    def read(ref: Ref) -> Obj:
        found = reader.find(ref)
        if found is None:
            raise Failure(
                Reason.SOURCE_MISSING, f"{ref} does not exist, and etcd's environment is computed from it."
            )
        return found

    etcd = read(ETCD)
    refs = [
        INFRASTRUCTURE,
        NETWORK,
        ENDPOINTS,
        CLUSTER_CONFIG,
        *(Ref(NODE, "", name) for name in node_names(etcd)),
    ]
    found = reader.get_many(refs)
    # Reading a missing or unreadable object again raises the error that names it.
    objects = [obj if isinstance(obj := found[ref], dict) else read(ref) for ref in refs]
    infrastructure, network, endpoints, cluster_config, *nodes = objects
    return Sources(etcd, infrastructure, network, endpoints, cluster_config, nodes, _read_release(reader))


def _read_release(reader: Reader) -> tuple[int, int]:
    status = (reader.find(CLUSTER_VERSION) or {}).get("status") or {}
    match = re.match(r"(\d+)\.(\d+)", str((status.get("desired") or {}).get("version")))
    return (int(match[1]), int(match[2])) if match else (0, 0)


def compute_env(sources: Sources, image: str, profile: str) -> Computed:
    if not sources.nodes:
        raise Failure(Reason.NO_NODES, "Etcd cluster lists no node in status.nodeStatuses.")
    spec = sources.etcd.get("spec") or {}
    serving = (spec.get("observedConfig") or {}).get("servingInfo") or {}
    ciphers, dropped = _split_ciphers(serving.get("cipherSuites") or [])
    heartbeat, election = _timings(spec, sources.infrastructure)
    tuning = {
        "MAX_LEARNERS": _control_plane_replicas(sources.cluster_config),
        "WARNING_APPLY_DURATION": "200ms",
        "WATCH_PROGRESS_NOTIFY_INTERVAL": "5s",
    }
    is_3_5 = profile == "etcd-3.5"
    env = {
        **_node_variables(sources.nodes, cluster_family(sources.network)),
        **_architecture(sources.nodes),
        **{f"ETCD_{'EXPERIMENTAL_' if is_3_5 else ''}{name}": value for name, value in tuning.items()},
        **({"ETCDCTL_API": "3"} if is_3_5 else {}),
        **_by_release(sources.release if is_3_5 else _FIRST_WITH_3_6, ciphers, spec, serving),
        "ALL_ETCD_ENDPOINTS": ",".join(endpoint_urls(sources.endpoints, with_bootstrap=True)),
        "ETCDCTL_ENDPOINTS": ",".join(endpoint_urls(sources.endpoints, with_bootstrap=False)),
        "ETCDCTL_CERT": f"{_CERTS}/secrets/etcd-all-certs/etcd-peer-NODE_NAME.crt",
        "ETCDCTL_KEY": f"{_CERTS}/secrets/etcd-all-certs/etcd-peer-NODE_NAME.key",
        "ETCD_DATA_DIR": "/var/lib/etcd",
        "ETCD_ELECTION_TIMEOUT": election,
        "ETCD_ENABLE_PPROF": "true",
        "ETCD_HEARTBEAT_INTERVAL": heartbeat,
        "ETCD_IMAGE": image,
        "ETCD_INITIAL_CLUSTER_STATE": "existing",
        "ETCD_SOCKET_REUSE_ADDRESS": "true",
    }
    return Computed(dict(sorted(env.items())), dropped)


def _by_release(release: tuple[int, int], ciphers: str, spec: Obj, serving: Obj) -> dict[str, str]:
    """The variables that changed between OpenShift 4.15 and 4.18."""
    quota = spec.get("backendQuotaGiB") if release >= (4, 16) else None
    bundle = (
        "etcd-all-bundles/server-ca-bundle.crt" if release >= (4, 17) else "etcd-serving-ca/ca-bundle.crt"
    )
    env = {
        "ETCDCTL_CACERT": f"{_CERTS}/configmaps/{bundle}",
        "ETCD_QUOTA_BACKEND_BYTES": str((quota or _DEFAULT_QUOTA_GIB) << 30),
    }
    if release < (4, 18):
        return {**env, "ETCD_CIPHER_SUITES": ciphers}
    wanted = str(serving.get("minTLSVersion") or "")
    if wanted not in _TLS_FLOOR:
        raise Failure(
            Reason.INVALID_SOURCE, f"Etcd cluster has the unknown servingInfo.minTLSVersion {wanted!r}."
        )
    return {
        **env,
        # etcd does not start if it is given cipher suites together with TLS 1.3.
        "CIPHER_SUITES" if _TLS_FLOOR[wanted] == "TLS1.3" else "ETCD_CIPHER_SUITES": ciphers,
        "ETCD_TLS_MIN_VERSION": _TLS_FLOOR[wanted],
    }


def _node_variables(nodes: list[Obj], family: str) -> dict[str, str]:
    env: dict[str, str] = {}
    for node in nodes:
        name = node["metadata"]["name"]
        prefix = "NODE_" + re.sub("[-.]", "_", name)
        other = env.setdefault(f"{prefix}_ETCD_NAME", name)
        if other != name:
            raise Failure(
                Reason.NODE_NAMES_COLLIDE,
                f"The nodes {other} and {name} would share the variables {prefix}_*.",
            )
        address = next(
            (address for address in internal_addresses(node) if family_of(address) == family), None
        )
        if address is None:
            raise Failure(
                Reason.NO_NODE_ADDRESS, f"Node {name} has no InternalIP of the cluster's family, {family}."
            )
        env[f"{prefix}_IP"] = env[f"{prefix}_ETCD_URL_HOST"] = url_host(address)
    return env


def _architecture(nodes: list[Obj]) -> dict[str, str]:
    """Upstream uses the machine that it runs on. We may run on a laptop, so we use the nodes."""
    found = {((node.get("status") or {}).get("nodeInfo") or {}).get("architecture") for node in nodes}
    return next(({"ETCD_UNSUPPORTED_ARCH": name} for name in _UNSUPPORTED_ARCHITECTURES if name in found), {})


def _split_ciphers(listed: list[Any]) -> tuple[str, list[str]]:
    names = [str(name) for name in listed]
    kept = [name for name in names if name in KNOWN_CIPHERS]
    if not kept:
        found = ", ".join(names) or "nothing"
        raise Failure(
            Reason.NO_CIPHERS,
            f"etcd knows none of Etcd cluster's spec.observedConfig.servingInfo.cipherSuites: {found}.",
        )
    return ",".join(kept), [name for name in names if name not in KNOWN_CIPHERS]


def _timings(spec: Obj, infrastructure: Obj) -> tuple[str, str]:
    platform = (infrastructure.get("status") or {}).get("platformStatus") or {}
    slow_disks = (
        platform.get("azure") is not None or (platform.get("ibmcloud") or {}).get("providerType") == "VPC"
    )
    speed = spec.get("controlPlaneHardwareSpeed") or ("Slower" if slow_disks else "Standard")
    if speed not in _HEARTBEAT_AND_ELECTION:
        raise Failure(
            Reason.INVALID_SOURCE, f"Etcd cluster has the unknown spec.controlPlaneHardwareSpeed {speed!r}."
        )
    return _HEARTBEAT_AND_ELECTION[speed]


def _control_plane_replicas(cluster_config: Obj) -> str:
    subject = "install-config in ConfigMap openshift-etcd/cluster-config-v1"
    documents = load_documents(
        subject, (cluster_config.get("data") or {}).get("install-config", ""), secret=True
    )
    try:
        return str(int(str(documents[0]["controlPlane"]["replicas"])))
    except (LookupError, TypeError, ValueError):
        raise Failure(
            Reason.INVALID_SOURCE, f"{subject} has no whole number at controlPlane.replicas."
        ) from None
