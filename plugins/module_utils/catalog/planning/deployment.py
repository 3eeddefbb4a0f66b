"""The Deployment that runs a registry: one replica, and a new pod serves before the old one stops."""

from __future__ import annotations

from ...kube.resources import Obj, Ref, annotations_of
from .. import marks
from ..comparing import alike
from ..health.rollout import our_rollout, template_of
from ..job import Job
from ..model import CONFIGMAP, SERVICE_ACCOUNT
from .admission import admitted_spec
from .converge import Wanted
from .pod import pod_labels, pod_spec, remembered_settings
from .supporting import pull_secret_names

_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_KUBECTL_RESTART = "kubectl.kubernetes.io/restartedAt"


def wanted_deployment(job: Job, live: Obj | None, restart: str) -> Wanted:
    """`restart` is empty, or a token that replaces the pod although nothing else about it changes."""
    labels = pod_labels(job.catalog)
    spec = {
        "replicas": 1,
        "selector": {"matchLabels": labels},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "revisionHistoryLimit": 2,
        "progressDeadlineSeconds": max(600, job.settings.startup_timeout),
        "template": {
            "metadata": {"labels": labels, "annotations": _pod_annotations(job, template_of(live), restart)},
            "spec": {**pod_spec(job.catalog, job.settings, job.scope.namespace), **_pull_secrets(job, live)},
        },
    }
    spec, admission = admitted_spec(spec, live)
    annotations = {marks.MODE: job.mode, marks.SETTINGS: job.settings.annotation}
    if live and alike(spec, live["spec"]):
        spec = live["spec"]
        if remembered_settings(live) and job.settings_from({}, remembering=True) == job.settings:
            annotations.update(marks.carried(live, marks.SETTINGS))  # An earlier release's way to say the same is not drift.
    annotations.update({**admission, **marks.carried(live, marks.POLLED_AT, marks.RETRIED_AT)})
    recreate = live is not None and live["spec"]["selector"] != spec["selector"]
    return Wanted({"spec": spec}, annotations=annotations, recreate=recreate)


def _pod_annotations(job: Job, template: Obj | None, restart: str) -> dict[str, str]:
    annotations = {**job.catalog.annotations, _SAFE_TO_EVICT: "true", **marks.carried(template, _KUBECTL_RESTART, marks.RESTART)}
    if restart:
        annotations[marks.RESTART] = restart
    if job.catalog.source_type == CONFIGMAP:
        annotations[marks.CONTENT] = job.content_digest
        for holder in (template, job.scope.get(job.catalog.content)):
            annotations.update(marks.carried(holder, marks.REPLACED_VERSION))
    return annotations


def _pull_secrets(job: Job, live: Obj | None) -> Obj:
    """A pod that names no pull secret gets its account's from admission. One that names any must name those too."""
    catalog, ours = job.catalog, job.catalog.pull_secrets
    if not ours:
        return {}
    account = job.scope.get(Ref(SERVICE_ACCOUNT, catalog.namespace, catalog.account_name))
    formerly_ours = annotations_of(account).get(marks.PULL_SECRETS, "").split(",")
    names = ours + [name for name in pull_secret_names(account) if name not in ours and name not in formerly_ours]
    in_use = pull_secret_names((template_of(live) or {}).get("spec"))
    # OpenShift adds a secret to each new account a moment later, which is no reason to replace a pod that serves.
    if in_use != names and in_use[: len(ours)] == ours and set(in_use) <= set(names):
        names = in_use if our_rollout(catalog, job.scope, live).serving else names
    return {"imagePullSecrets": [{"name": name} for name in names]}
