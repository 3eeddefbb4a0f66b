"""The registry's pod: upstream's, with the kubelet's own gRPC probes and a pause before it stops."""

from __future__ import annotations

from typing import NamedTuple

from ...kube.resources import annotations_of, labels_of
from ..marks import CATALOG, OLM_CATALOG, OLM_MANAGED, SETTINGS, encode, recalled
from ..model import CONFIGMAP, PORT, Catalog
from ..quantities import parse_memory

# Long enough for every node to take the pod out of the Service before it stops answering.
DRAIN_SECONDS = 3
RESTRICTED_USER = 1001
ENFORCE_LABEL = "pod-security.kubernetes.io/enforce"
_UID_RANGE_ANNOTATION = "openshift.io/sa.scc.uid-range"
_PRIORITY_ANNOTATION = "operatorframework.io/priorityclass"
_UPSTREAM_IMAGES = ("configmap-operator-registry", "opm", "olm")
_EXTRACTED = "/extracted-catalog"


class Settings(NamedTuple):
    """What shapes a pod besides its catalog and its namespace."""

    # The images of OLM v0.46.0. operator-registry v1.73.0 is the last release that has configmap-server.
    configmap_server_image: str = "quay.io/operator-framework/configmap-operator-registry:v1.73.0"
    opm_image: str = "quay.io/operator-framework/opm:v1.73.0"
    util_image: str = "quay.io/operator-framework/olm:v0.46.0"
    startup_timeout: int = 600
    drain: bool = True  # Whether the cluster has the preStop sleep action.

    @property
    def annotation(self) -> str:
        return encode({**self._asdict(), "version": 2})


def remembered_settings(deployment: dict | None) -> dict:
    """Release 0.1.0 stored no version, and defaults with the tag latest. Those were nobody's choice, so they are left out."""
    stored = recalled(deployment, SETTINGS)
    old_defaults = [] if "version" in stored else [f"quay.io/operator-framework/{name}:latest" for name in _UPSTREAM_IMAGES]
    return {name: value for name, value in stored.items() if value not in old_defaults}


def is_restricted(namespace: dict | None) -> bool:
    return labels_of(namespace).get(ENFORCE_LABEL) == "restricted"


def pod_labels(catalog: Catalog) -> dict[str, str]:
    return {OLM_CATALOG: catalog.name, OLM_MANAGED: "true", CATALOG: catalog.name}


def server_image(catalog: Catalog, settings: Settings) -> str:
    if catalog.source_type == CONFIGMAP:
        return settings.configmap_server_image
    return settings.opm_image if "extractContent" in catalog.pod_config else catalog.spec["image"]


def pod_spec(catalog: Catalog, settings: Settings, namespace: dict | None) -> dict:
    """The API server's defaults are spelt out, so that a stored spec which differs at all has been edited."""
    config = catalog.pod_config
    spec = {
        "containers": [_server(catalog, settings)],
        "serviceAccountName": catalog.account_name,
        "serviceAccount": catalog.account_name,
        "nodeSelector": config.get("nodeSelector", {"kubernetes.io/os": "linux"}),
        "tolerations": config.get("tolerations"),
        "affinity": config.get("affinity"),
        "priorityClassName": catalog.annotations.get(_PRIORITY_ANNOTATION) or config.get("priorityClassName"),
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
    }
    if "extractContent" in config:
        _add_extraction(spec, catalog, settings)
    if is_restricted(namespace) or config.get("securityContextConfig") == "restricted":
        _restrict(spec, namespace)
    return {key: value for key, value in spec.items() if value}


def _container(name: str, image: str, *, read_only: bool = False) -> dict:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent" if "@" in image else "Always",
        "securityContext": {"readOnlyRootFilesystem": read_only},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _probe(period: int, failures: int) -> dict:
    return {
        "grpc": {"port": PORT},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
        "successThreshold": 1,
    }


def _server(catalog: Catalog, settings: Settings) -> dict:
    name = "configmap-registry-server" if catalog.source_type == CONFIGMAP else "registry-server"
    requests = {"cpu": "10m", "memory": "50Mi"}
    server = {
        **_container(name, server_image(catalog, settings), read_only="extractContent" in catalog.pod_config),
        "ports": [{"name": "grpc", "containerPort": PORT, "protocol": "TCP"}],
        "resources": {"requests": requests},
        "startupProbe": _probe(1, settings.startup_timeout),
        "readinessProbe": _probe(1, 3),
        "livenessProbe": _probe(10, 3),
    }
    if catalog.source_type == CONFIGMAP:
        server["command"] = ["configmap-server", "-c", catalog.config_map, "-n", catalog.namespace]
    if "memoryTarget" in catalog.pod_config:
        memory = parse_memory(catalog.pod_config["memoryTarget"])
        requests["memory"] = memory.quantity
        server["env"] = [{"name": "GOMEMLIMIT", "value": memory.go_limit}]
    # Kubernetes 1.29 has no sleep action, and catalog images have no sleep program. They all have OLM's probe,
    # which keeps trying a closed port until its timeout.
    pause = ["grpc_health_probe", "-addr=127.0.0.1:1", f"-connect-timeout={DRAIN_SECONDS}s"]
    server["lifecycle"] = {"preStop": {"sleep": {"seconds": DRAIN_SECONDS}} if settings.drain else {"exec": {"command": pause}}}
    return server


def _add_extraction(spec: dict, catalog: Catalog, settings: Settings) -> None:
    """Two init containers copy the content out of the catalog's image, and opm serves the copy."""
    # The kubelet would expand $(NAME) in an argument.
    folders = {key: path.replace("$", "$$") for key, path in catalog.pod_config["extractContent"].items()}
    utilities = {"name": "utilities", "mountPath": "/utilities"}
    content = {"name": "catalog-content", "mountPath": _EXTRACTED}
    copy = [f"--catalog.from={folders['catalogDir']}", f"--catalog.to={_EXTRACTED}/catalog"]
    serve, mounts, volumes = ["serve", f"{_EXTRACTED}/catalog"], [content], ["utilities", "catalog-content"]
    if folders.get("cacheDir"):
        copy += [f"--cache.from={folders['cacheDir']}", f"--cache.to={_EXTRACTED}/cache"]
        serve.append(f"--cache-dir={_EXTRACTED}/cache")
    else:
        mounts.insert(0, {"name": "tmpdir", "mountPath": "/tmp/"})
        volumes.append("tmpdir")
    spec["volumes"] = [{"name": name, "emptyDir": {}} for name in volumes]
    spec["containers"][0].update(command=["/bin/opm"], args=serve, volumeMounts=mounts)
    spec["initContainers"] = [
        {
            **_container("extract-utilities", settings.util_image, read_only=True),
            "imagePullPolicy": _default_pull_policy(settings.util_image),
            "command": ["cp"],
            "args": ["/bin/copy-content", "/utilities/copy-content"],
            "volumeMounts": [utilities],
        },
        {
            **_container("extract-content", catalog.spec["image"], read_only=True),
            "command": ["/utilities/copy-content"],
            "args": copy,
            "volumeMounts": [utilities, content],
        },
    ]


def _default_pull_policy(image: str) -> str:
    name, _, digest = image.rpartition("/")[2].partition("@")
    tag = name.partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _restrict(spec: dict, namespace: dict | None) -> None:
    context: dict = {"seccompProfile": {"type": "RuntimeDefault"}}
    if is_restricted(namespace):
        context["runAsNonRoot"] = True
        if _UID_RANGE_ANNOTATION not in annotations_of(namespace):
            context["runAsUser"] = RESTRICTED_USER
    spec["securityContext"] = context
    for container in [*spec["containers"], *spec.get("initContainers", [])]:
        container["securityContext"].update(allowPrivilegeEscalation=False, capabilities={"drop": ["ALL"]})
