"""Every recorded case gives OLM's objects and status, apart from the differences that are named here."""

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.comparing import pruned

from integration.catalog.helpers import Place, failures, recorded
from testbed import definitions
from testbed.api import ApiError
from testbed.processes import wait_for

pytestmark = pytest.mark.one_way
RECORDED = recorded()
CASES = RECORDED["cases"]

# Cases whose outcome differs: the reason we give, or None where the catalog works.
OTHER_OUTCOME = {
    "configmap-dotted-name": None,  # The Service's name gets dashes, as for an image source.
    "configmap-psa-restricted-no-uid": None,  # A restricted namespace always gets a non-root user.
    "configmap-extract-content": "SpecInvalidError",  # Refused by name, instead of as a pod without images.
}
# Labels of OLM's own change detection. We compare content, so the policy does not select by version either.
OLM_ONLY_LABELS = {"olm.pod-spec-hash", "olm.service-spec-hash", "olm.configMapResourceVersion"}
# The kubelet's gRPC probes replace the exec ones, and the pod pauses before it stops.
OUR_CONTAINER_FIELDS = {"startupProbe", "readinessProbe", "livenessProbe", "lifecycle"}


def as_we_differ(case, objects, status, copy):
    """Applies the remaining named differences to the recording."""
    pod = objects.get("Pod", {})
    # Another tool's record of the CatalogSource does not reach the pod.
    pod.get("metadata", {}).get("annotations", {}).pop(
        "kubectl.kubernetes.io/last-applied-configuration", None
    )
    if copy:  # The server reads an immutable copy of the ConfigMap.
        pod["spec"]["containers"][0]["command"][2] = copy
        next(one for key, one in objects.items() if key.startswith("Role/"))["rules"][0]["resourceNames"] = [
            copy
        ]
    if case == "grpc-memory-decimal":  # Go aborts on 100MB.
        pod["spec"]["containers"][0]["env"][0]["value"] = "100000000B"
    if (
        case == "grpc-extract-content-restricted-uid"
    ):  # The user is fixed only where the namespace demands it.
        del pod["spec"]["securityContext"]["runAsUser"], pod["spec"]["securityContext"]["runAsNonRoot"]
    if case in ("grpc-image-and-address", "configmap-with-address"):  # The address is ignored, as documented.
        status["connectionState"]["address"] = f"cat.{case}.svc:50051"


def comparable(value):
    """Without our labels and annotations, OLM's hashes, and the token volume.

    No owner blocks deletion, and the pod's owner is a ReplicaSet.
    """
    if isinstance(value, list):
        return [
            comparable(item)
            for item in value
            if not str(isinstance(item, dict) and item.get("name")).startswith("kube-api")
        ]
    if not isinstance(value, dict):
        return value
    dropped = {*OLM_ONLY_LABELS, *OUR_CONTAINER_FIELDS, "app.kubernetes.io/managed-by", "pod-template-hash"}
    return {
        key: comparable(item)
        for key, item in value.items()
        if key not in dropped and not key.startswith("reconcile.kube/")
    }


def view(kind, obj):
    metadata = obj["metadata"]
    body = {
        key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata", "status")
    }
    if kind == "Service":
        body["spec"] = {key: body["spec"][key] for key in ("ports", "selector", "type")}
    owners = (
        [] if kind == "Pod" else [(owner["kind"], owner["name"]) for owner in metadata["ownerReferences"]]
    )
    return pruned(
        comparable(
            {
                **body,
                "labels": metadata.get("labels"),
                "annotations": metadata.get("annotations"),
                "owners": owners,
            }
        )
    )


def matches(ours, theirs, namespaces):
    if isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(
            matches(ours[key], theirs[key], namespaces) for key in theirs
        )
    return bool(ours) if theirs.startswith("<") else ours == theirs.replace(*namespaces)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.core] * name.endswith(("basic", "cache"))) for name in CASES],
)
def test_a_recorded_case(name, api, namespace, module):
    case = recorded()["cases"][name]
    definitions.install(api, "catalogsources.operators.coreos.com")
    flags = case["operatorFlags"]
    images = {
        "configmap_server_image": flags["configmapServerImage"],
        "opm_image": flags["opmImage"],
        "util_image": flags["util-image"],
    }
    place = Place(
        api, namespace(labels=case["namespaceLabels"]), module, wait=False, mode="standalone", **images
    )
    catalog, status = case["catalogSource"]["metadata"]["name"], case["status"]
    if case["configMap"]:
        place.add({**case["configMap"], "data": RECORDED["content"]})
    if "rejectedByApiServer" in status:
        with pytest.raises(ApiError):
            place.add(case["catalogSource"])
        assert failures(place.ensure(case["catalogSource"], fails=True))[catalog][0] == "SpecInvalidError"
        return
    place.add(case["catalogSource"])
    reason = OTHER_OUTCOME.get(name, status.get("reason"))
    if reason not in (None, "InvalidIntervalError"):
        before = place.objects()
        # Only admission can refuse an unknown priority class. All else is found before anything is made.
        admitted = name == "grpc-priority-class-unknown"
        place.ensure(fails=True, wait=admitted)
        assert place.status(catalog)["reason"] == reason
        assert (
            "no PriorityClass with name nope" in place.status(catalog)["message"]
            if admitted
            else place.objects() == before
        )
        return

    place.ensure()
    if name in OTHER_OUTCOME:
        assert wait_for(lambda: place.pods(catalog)) and "reason" not in place.status(catalog)
        return
    has_role = any(key.startswith("Role/") for key in case["objects"])
    as_we_differ(name, case["objects"], status, has_role and place.read_by_pod(catalog))
    assert matches(place.status(catalog), status, (name, place.name)), place.status(catalog)
    made = {key for key in place.objects() if not key.startswith(("CatalogSource", "ConfigMap"))}
    assert made == {f"Deployment/{catalog}" if key == "Pod" else key for key in case["objects"]}
    for key, theirs in case["objects"].items():
        kind = key.partition("/")[0]
        ours = wait_for(lambda: place.pods(catalog))[0] if kind == "Pod" else place[key]
        assert renamed(view(kind, ours), place.name, name) == view(kind, theirs)
    assert not place.ensure()["changed"]


def renamed(value, old, new):
    if isinstance(value, dict):
        return {key: renamed(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [renamed(item, old, new) for item in value]
    return new if value == old else value
