"""The Deployment that runs a registry: one replica, and a new pod serves before the old one stops.

The pod is upstream's, with the kubelet's own gRPC probes and a pause before it stops.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._engine.pods import containers_of
from .._kube.resources import Obj, annotations_of, labels_of
from . import metadata
from .changes import Wanted
from .comparing import admitted_spec, alike
from .model import CONFIGMAP, FILES, IMAGE, PORT, Catalog
from .quantities import parse_memory
from .rollout import pinned, rollout_of, template_of, version_in
from .snapshot import Registry
from .spec import Settings, remembered_settings, settings_from
from .supporting import pull_secret_names
from .versions import Version

# Long enough for every node to take the pod out of the Service before it stops answering.
DRAIN_SECONDS = 3
RESTRICTED_USER = 1001
ENFORCE_LABEL = "pod-security.kubernetes.io/enforce"
_UID_RANGE_ANNOTATION = "openshift.io/sa.scc.uid-range"
_PRIORITY_ANNOTATION = "operatorframework.io/priorityclass"
_EXTRACTED = "/extracted-catalog"
_UNPACK_AND_SERVE = (
    "mkdir -p /tmp/catalog && cat /content/catalog/* | gzip -d > /tmp/catalog/catalog.json"
    " && exec /bin/opm serve /tmp/catalog"
)
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_KUBECTL_RESTART = "kubectl.kubernetes.io/restartedAt"


def wanted_deployment(
    registry: Registry, live: Obj | None, restart: str = "", pin: str = "", history: Sequence[str] = ()
) -> Wanted:
    """`restart` is empty, or a token that replaces the pod although nothing else about it changes."""
    catalog, name = registry.catalog, registry.catalog.name
    pod_annotations = _pod_annotations(registry, template_of(live), restart)
    if pin:
        pod_annotations[metadata.PINNED] = f"{catalog.spec['image']}@{pin}"
        catalog = replace(catalog, spec={**catalog.spec, "image": pinned(catalog.spec["image"], pin)})
    labels = {metadata.OLM_CATALOG: name, metadata.OLM_MANAGED: "true", metadata.CATALOG: name}
    spec: Obj = {
        "replicas": 1,
        "selector": {"matchLabels": labels},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "revisionHistoryLimit": 2,
        "progressDeadlineSeconds": max(600, registry.settings.startup_timeout),
        "template": {
            "metadata": {
                "labels": labels,
                "annotations": pod_annotations,
            },
            "spec": {
                **_pod_spec(catalog, registry.settings, registry.namespace.obj, registry.version),
                **_pull_secrets(registry, live),
            },
        },
    }
    spec, admission = admitted_spec(spec, live)
    annotations = {metadata.MODE: registry.mode, metadata.SETTINGS: registry.settings.annotation}
    if history:
        annotations[metadata.HISTORY] = " ".join(history)
    if live and version_in(spec["template"]) == version_in(live["spec"]["template"]):
        annotations.update(metadata.annotations_named(live, metadata.ROLLED_BACK))
    elif registry.rolls_back:
        annotations[metadata.ROLLED_BACK] = "true"
    if live and alike(spec, live["spec"]):
        spec = live["spec"]
        if remembered_settings(live) and settings_from({}, registry.deployment) == registry.settings:
            # An earlier release stored the same settings in another form, which is not drift.
            annotations.update(metadata.annotations_named(live, metadata.SETTINGS))
    annotations.update(
        {**admission, **metadata.annotations_named(live, metadata.POLLED_AT, metadata.RETRIED_AT)}
    )
    recreate = live is not None and live["spec"]["selector"] != spec["selector"]
    return Wanted({"spec": spec}, annotations=annotations, recreate=recreate)


def _pod_annotations(registry: Registry, template: Obj | None, restart: str) -> dict[str, str]:
    annotations = {
        **registry.catalog.annotations,
        _SAFE_TO_EVICT: "true",
        **metadata.annotations_named(template, _KUBECTL_RESTART, metadata.RESTART),
    }
    if restart:
        annotations[metadata.RESTART] = restart
    if registry.catalog.source_type != IMAGE:
        annotations[metadata.CONTENT] = registry.content_digest
        if registry.version is None:
            annotations.update(metadata.annotations_named(template, metadata.REPLACED_VERSION))
    return annotations


def _pull_secrets(registry: Registry, live: Obj | None) -> Obj:
    """Admission adds the ServiceAccount's pull secrets only to a pod that names none, so we add them here."""
    catalog, given = registry.catalog, registry.catalog.pull_secrets
    if not given:
        return {}
    account = registry.namespace.get(catalog.account)
    given_earlier = annotations_of(account).get(metadata.PULL_SECRETS, "").split(",")
    names = given + [
        name for name in pull_secret_names(account) if name not in given and name not in given_earlier
    ]
    in_use = pull_secret_names((template_of(live) or {}).get("spec"))
    # OpenShift adds a secret to each new account a moment later, which must not replace a pod that serves.
    if in_use != names and in_use[: len(given)] == given and set(in_use) <= set(names):
        names = in_use if rollout_of(live, registry.replica_sets, registry.pods).serving else names
    return {"imagePullSecrets": [{"name": name} for name in names]}


def is_restricted(namespace: Obj | None) -> bool:
    return labels_of(namespace).get(ENFORCE_LABEL) == "restricted"


def tool_images(catalog: Catalog, settings: Settings) -> dict[str, str]:
    """The images that the pod needs besides the catalog's own, by option. The first one runs the server."""
    if catalog.source_type == CONFIGMAP:
        return {"configmap_server_image": settings.configmap_server_image}
    if catalog.source_type == IMAGE and "extractContent" in catalog.pod_config:
        return {"opm_image": settings.opm_image, "util_image": settings.util_image}
    return {"opm_image": settings.opm_image} if catalog.source_type == FILES else {}


def _pod_spec(catalog: Catalog, settings: Settings, namespace: Obj | None, version: Version | None) -> Obj:
    """The API server's defaults are spelt out, so that a stored spec which differs at all has been edited."""
    config = catalog.pod_config
    spec = {
        "containers": [_server(catalog, settings, version)],
        "serviceAccountName": catalog.account.name,
        "serviceAccount": catalog.account.name,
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
    if catalog.source_type == FILES and version:
        _add_files(spec, catalog, version)
    if is_restricted(namespace) or config.get("securityContextConfig") == "restricted":
        _restrict(spec, namespace)
    return {key: value for key, value in spec.items() if value or value is False}


def _container(name: str, image: str, *, read_only: bool = False) -> Obj:
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent" if "@" in image else "Always",
        "securityContext": {"readOnlyRootFilesystem": read_only},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _probe(period: int, failures: int) -> Obj:
    return {
        "grpc": {"port": PORT},
        "periodSeconds": period,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
        "successThreshold": 1,
    }


def _server(catalog: Catalog, settings: Settings, version: Version | None) -> Obj:
    name = "configmap-registry-server" if catalog.source_type == CONFIGMAP else "registry-server"
    tools = tool_images(catalog, settings)
    image = next(iter(tools.values())) if tools else catalog.spec["image"]
    requests = {"cpu": "10m", "memory": "50Mi"}
    server = {
        **_container(name, image, read_only="opm_image" in tools),
        "ports": [{"name": "grpc", "containerPort": PORT, "protocol": "TCP"}],
        "resources": {"requests": requests},
        "startupProbe": _probe(1, settings.startup_timeout),
        "readinessProbe": _probe(1, 3),
        "livenessProbe": _probe(10, 3),
    }
    if catalog.source_type == CONFIGMAP:
        content = version.refs(catalog)[0] if version else catalog.content
        server["command"] = ["configmap-server", "-c", content.name, "-n", catalog.namespace]
    elif version:
        # opm took 105 MiB for 13 MB of JSON. The API server would respell a multiple of 1024Mi.
        mebibytes = 50 + (5 * version.size >> 20)
        requests["memory"] = f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes >> 10}Gi"
    if "memoryTarget" in catalog.pod_config:
        memory = parse_memory(catalog.pod_config["memoryTarget"])
        requests["memory"] = memory.quantity
        server["env"] = [{"name": "GOMEMLIMIT", "value": memory.go_limit}]
    # Kubernetes 1.29 has no sleep action, and catalog images have no sleep program. They all have OLM's
    # probe, which keeps trying a closed port until its timeout.
    pause = ["grpc_health_probe", "-addr=127.0.0.1:1", f"-connect-timeout={DRAIN_SECONDS}s"]
    server["lifecycle"] = {
        "preStop": {"sleep": {"seconds": DRAIN_SECONDS}} if settings.drain else {"exec": {"command": pause}}
    }
    return server


def _add_files(spec: Obj, catalog: Catalog, version: Version) -> None:
    """The keys are mounted in a subfolder, because opm fails on the link ..data at the top of a volume."""
    keys = map(version.key, range(version.parts))
    sources = [
        {"configMap": {"name": ref.name, "items": [{"key": key, "path": f"catalog/{key}"}]}}
        for ref, key in zip(version.refs(catalog), keys)
    ]
    spec["volumes"] = [
        {"name": "content", "projected": {"sources": sources, "defaultMode": 0o644}},
        {"name": "tmpdir", "emptyDir": {}},
    ]
    spec["automountServiceAccountToken"] = False
    spec["containers"][0].update(
        command=["sh", "-c", _UNPACK_AND_SERVE]
        if version.checksum
        else ["/bin/opm", "serve", "/content/catalog"],
        volumeMounts=[{"name": "content", "mountPath": "/content"}, {"name": "tmpdir", "mountPath": "/tmp"}],
    )


def _add_extraction(spec: Obj, catalog: Catalog, settings: Settings) -> None:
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


def _restrict(spec: Obj, namespace: Obj | None) -> None:
    context: Obj = {"seccompProfile": {"type": "RuntimeDefault"}}
    if is_restricted(namespace):
        context["runAsNonRoot"] = True
        if _UID_RANGE_ANNOTATION not in annotations_of(namespace):
            context["runAsUser"] = RESTRICTED_USER
    spec["securityContext"] = context
    for container in containers_of(spec):
        container["securityContext"].update(allowPrivilegeEscalation=False, capabilities={"drop": ["ALL"]})
