"""Creating, repairing, changing and removing a registry that we run."""

import pytest

from integration.catalog.helpers import (
    CONFIGMAP_OBJECTS,
    IMAGE_OBJECTS,
    VERSIONS,
    actions,
    conditions,
    content,
    content_data,
    failures,
    source,
)
from testbed.processes import wait_for

FROM_CONTENT = source(configMap="content")
STORED = {"CatalogSource/cat", "ConfigMap/content"}


@pytest.mark.main_job
@pytest.mark.core
def test_a_catalog_gets_its_registry_and_a_second_run_writes_nothing(cluster, place):
    result = place.ensure(FROM_CONTENT, content())
    assert actions(result) == dict.fromkeys(
        {*CONFIGMAP_OBJECTS, *STORED, f"ConfigMap/{place.read_by_pod()}"}, "created"
    )
    assert place.objects() == CONFIGMAP_OBJECTS | STORED | {VERSIONS}
    assert conditions(result) == {"Available": "False", "Progressing": "True", "Degraded": "False"}
    assert result["catalogs"][0]["address"] == f"cat.{place.name}.svc:50051"
    with cluster.requests() as seen:
        again = place.ensure(FROM_CONTENT, content())
    assert (again["changed"], again["summary"]["unchanged"], seen.writes) == (False, 10, [])


@pytest.mark.main_job
@pytest.mark.core
def test_the_check_names_what_is_missing(place):
    place.add(source())
    result = place.info()
    assert not result["healthy"]
    assert [(entry["name"], entry["reason"]) for entry in result["catalogs"]] == [("cat", "ObjectMissing")]


def test_check_mode_predicts_each_step_and_writes_nothing(cluster, place):
    steps = [
        ([FROM_CONTENT, content()], {}),
        ([FROM_CONTENT, content("gadget")], {}),
        ([source()], {"state": "absent"}),
    ]
    for definition, options in steps:
        with cluster.requests() as seen:
            predicted = place.ensure(*definition, check=True, diff=True, **options)
        assert seen.writes == []
        assert predicted["changed"] and predicted["diff"]
        assert place.ensure(*definition, **options)["changes"] == predicted["changes"]


def container(**fields):
    return [
        {"op": "add", "path": f"/spec/template/spec/containers/0/{key}", "value": value}
        for key, value in fields.items()
    ]


EDITS = [
    ("Deployment/cat", {"spec": {"replicas": 0}}),
    ("Deployment/cat", {"spec": {"paused": True}}),
    ("Deployment/cat", container(image="other:v1")),
    ("Deployment/cat", container(args=["--debug"])),
    ("Deployment/cat", {"spec": {"template": {"spec": {"hostNetwork": True}}}}),
    ("Deployment/cat", {"metadata": {"labels": None, "annotations": None}}),
    ("Service/cat", {"spec": {"selector": {"app": "other"}}}),
    ("Service/cat", {"spec": {"type": "NodePort"}}),
    (
        "Service/cat",
        {"metadata": {"labels": {"app.kubernetes.io/managed-by": None}, "ownerReferences": None}},
    ),
    (
        "Role/cat-configmap-reader",
        {"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]},
    ),
    (
        "RoleBinding/cat-server-configmap-reader",
        {"subjects": [{"kind": "ServiceAccount", "name": "default"}]},
    ),
    ("ServiceAccount/cat-configmap-server", {"automountServiceAccountToken": False}),
    ("NetworkPolicy/cat-grpc-server", {"spec": {"ingress": []}}),
    ("NetworkPolicy/cat-unpack-bundles", {"spec": {"egress": []}}),
    ("CatalogSource/cat", {"spec": {"priority": 7}}),
    ("ConfigMap/content", {"data": {"note": "by hand"}}),
]


@pytest.mark.one_way
@pytest.mark.core
def test_every_edit_is_found_and_repaired(place):
    place.ensure(FROM_CONTENT, content())
    for target, patch in EDITS:
        place.patch(target, patch)
        verdict = place.verdict(FROM_CONTENT, content())
        assert verdict["reason"] == "Drifted" and target.partition("/")[0] in verdict["message"], (
            target,
            patch,
            verdict,
        )
        assert actions(place.ensure(FROM_CONTENT, content())) == {target: "updated"}
        assert place.verdict(FROM_CONTENT, content())["reason"] == "Starting"


@pytest.mark.one_way
def test_every_deletion_is_found_and_repaired(place):
    place.ensure(FROM_CONTENT, content())
    for target in sorted(CONFIGMAP_OBJECTS | {"ConfigMap/content", f"ConfigMap/{place.read_by_pod()}"}):
        place.delete(target)
        for verdict in (place.verdict(FROM_CONTENT, content()), place.verdict()):
            assert (
                verdict["reason"] == "ObjectMissing"
                and target.replace("/", f" {place.name}/") in verdict["message"]
            )
        assert actions(place.ensure(FROM_CONTENT, content())) == {target: "created"}
    place.delete("CatalogSource/cat")
    wait_for(lambda: place.objects() == {"ConfigMap/content"}, "garbage collection")
    assert place.ensure(FROM_CONTENT, content())["summary"]["created"] == 9


@pytest.mark.one_way
def test_fields_that_cannot_be_updated_are_repaired_by_recreating(place):
    place.ensure(FROM_CONTENT, content())
    binding, service = place["RoleBinding/cat-server-configmap-reader"], place["Service/cat"]
    binding["roleRef"]["name"] = "other"
    service["spec"].update(clusterIP="None", clusterIPs=["None"])
    for replacement in (binding, service):
        place.delete(f"{replacement['kind']}/{replacement['metadata']['name']}")
        del replacement["metadata"]["resourceVersion"]
        place.add(replacement)
    assert [change.get("recreated") for change in place.ensure(FROM_CONTENT, content())["changes"]] == [
        True,
        True,
    ]
    assert not place.ensure(FROM_CONTENT, content())["changed"]


@pytest.mark.one_way
def test_only_a_change_of_content_rolls_the_pod(place):
    place.add(content())
    place.ensure(FROM_CONTENT)
    template = place.template()
    edited = place.patch(
        "ConfigMap/content", {"metadata": {"annotations": {"a": "b"}}, "data": {"README": "unread"}}
    )
    assert not place.ensure(FROM_CONTENT)["changed"]
    assert place.template() == template
    assert place.status()["configMapReference"]["resourceVersion"] == edited["metadata"]["resourceVersion"]

    edited = place.patch("ConfigMap/content", {"data": content_data("gadget")})
    assert place.verdict()["reason"] == "StaleContent"
    assert actions(place.ensure()) == {
        "Deployment/cat": "updated",
        "Role/cat-configmap-reader": "updated",
        f"ConfigMap/{place.read_by_pod()}": "created",
    }
    assert place["ConfigMap/content"] == edited


@pytest.mark.one_way
def test_an_edit_of_the_content_never_reaches_the_pod_before_a_run(place):
    place.ensure(FROM_CONTENT, content())
    place.patch("ConfigMap/content", {"data": content_data("by-hand")})
    copy = place[f"ConfigMap/{place.read_by_pod()}"]
    assert (copy["data"], copy["immutable"]) == (content()["data"], True)
    assert actions(place.ensure(FROM_CONTENT, content())) == {"ConfigMap/content": "updated"}


@pytest.mark.one_way
def test_bad_content_is_named_and_changes_only_the_status(cluster, place):
    place.ensure(FROM_CONTENT, content())
    broken = content(clusterServiceVersions="")
    with cluster.requests() as seen:
        reason, message = failures(place.ensure(FROM_CONTENT, broken, fails=True))["cat"]
        place.ensure(FROM_CONTENT, broken, fails=True)
    assert reason == "ConfigMapError" and "widget.v1.0.0" in message and "stable" in message
    assert [request.subresource for request in seen.writes] == ["status"]
    assert place.status()["reason"] == "ConfigMapError"
    assert not place.ensure(FROM_CONTENT, content())["changed"]
    assert "reason" not in place.status()


@pytest.mark.one_way
def test_changing_the_source_type_leaves_nothing_behind(place):
    by_address = source(address=f"elsewhere.{place.name}.svc:50051")
    steps = [
        ([FROM_CONTENT, content()], CONFIGMAP_OBJECTS | STORED | {VERSIONS}),
        # With no kubelet here, the first pod is never replaced, and keeps its stored version.
        ([source()], IMAGE_OBJECTS | {"CatalogSource/cat", VERSIONS}),
        (
            [source(configMap="content", sourceType="internal"), content()],
            CONFIGMAP_OBJECTS | STORED | {VERSIONS},
        ),
        ([by_address], {"CatalogSource/cat"}),
    ]
    for definition, objects in steps:
        place.ensure(*definition)
        assert place.objects() == objects
    assert place.status().keys() == {"registryService", "connectionState", "reason", "message"}
    assert place.status()["registryService"].keys() == {"protocol", "createdAt"}


@pytest.mark.one_way
def test_the_old_version_keeps_what_it_needs_until_the_new_one_serves(place):
    place.ensure(FROM_CONTENT, content())
    place.report_ready()
    moved, old = [source(configMap="next"), content("gadget", name="next")], place.read_by_pod()
    assert actions(place.ensure(*moved, keep_versions=1))["ConfigMap/content"] == "skipped"
    assert set(place["Role/cat-configmap-reader"]["rules"][0]["resourceNames"]) == {old, place.read_by_pod()}
    assert place[f"ConfigMap/{old}"]["data"] == content()["data"]
    place.report_ready()
    wait_for(lambda: len(place.pods()) == 1, "the old pod to go")
    assert actions(place.ensure(*moved, keep_versions=1)) == {
        "ConfigMap/content": "deleted",
        f"ConfigMap/{old}": "deleted",
        "Role/cat-configmap-reader": "updated",
    }


@pytest.mark.one_way
def test_pull_secrets_arrive_and_those_of_others_stay(place):
    def names(holder):
        return [entry["name"] for entry in holder.get("imagePullSecrets", [])]

    place.ensure(source(secrets=["one"]))
    place.report_ready()
    place.patch("ServiceAccount/cat", {"imagePullSecrets": [{"name": "one"}, {"name": "injected"}]})
    assert not place.ensure(source(secrets=["one"]))["changed"]
    place.ensure(source(secrets=["two"]))
    assert names(place["ServiceAccount/cat"]) == names(place.template()["spec"]) == ["two", "injected"]
    place.ensure(source())
    assert names(place["ServiceAccount/cat"]) == ["injected"]


@pytest.mark.one_way
def test_metadata_follows_the_manifest_and_other_writers_keep_theirs(place):
    place.ensure(source(labels={"team": "a"}, annotations={"note": "hello"}, displayName="Cat", priority=-5))
    assert place.template()["metadata"]["annotations"]["note"] == "hello"
    for target in ("CatalogSource/cat", "Service/cat", "Deployment/cat"):
        place.patch(target, {"metadata": {"labels": {"theirs": "1"}, "annotations": {"theirs": "1"}}})
    place.patch(
        "Deployment/cat",
        {"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}}},
    )
    assert not place.ensure()["changed"]
    place.ensure(source())
    stored = place["CatalogSource/cat"]
    assert stored["spec"] == source()["spec"]
    for part in ("labels", "annotations"):
        assert stored["metadata"][part].keys() & {"team", "note", "theirs"} == {"theirs"}
    assert "note" not in place.template()["metadata"]["annotations"]


@pytest.mark.one_way
def test_pod_settings_reach_a_configmap_source_and_the_check_remembers_them(place):
    place.ensure(FROM_CONTENT, content())
    tuned = source(configMap="content", grpcPodConfig={"memoryTarget": "1.5Gi", "nodeSelector": {}})
    place.ensure(tuned, content(), configmap_server_image="mirror.example/server:v2", startup_timeout=30)
    spec = place.template()["spec"]
    (server,) = spec["containers"]
    assert "nodeSelector" not in spec
    assert (server["image"], server["resources"]["requests"]["memory"]) == (
        "mirror.example/server:v2",
        "1536Mi",
    )
    assert server["startupProbe"]["periodSeconds"] * server["startupProbe"]["failureThreshold"] == 30
    assert place.verdict()["reason"] == "Starting"
    assert place.verdict(configmap_server_image="mirror.example/server:v3")["reason"] == "Drifted"


@pytest.mark.one_way
def test_openshift_assigns_the_user_in_a_restricted_namespace(api, place):
    marks = {
        "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
        "annotations": {"openshift.io/sa.scc.uid-range": "1000/10"},
    }
    api.patch(f"/api/v1/namespaces/{place.name}", {"metadata": marks})
    place.ensure(source())
    assert wait_for(place.pods)[0]["spec"]["securityContext"] == {
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }


@pytest.mark.one_way
@pytest.mark.parametrize("interval", ["1d", "0s"])
def test_a_bad_poll_interval_is_reported_and_the_catalog_still_works(place, interval):
    result = place.ensure(source(updateStrategy={"registryPoll": {"interval": interval}}))
    assert "15m0s" in result["warnings"][0]
    place.report_ready()
    verdict = place.verdict()
    assert (verdict["healthy"], verdict["reason"], place.status()["reason"]) == (
        True,
        "InvalidIntervalError",
        "InvalidIntervalError",
    )


@pytest.mark.one_way
def test_waiting_ends_at_the_timeout_with_what_is_known(place):
    result = place.ensure(source(), wait=True, wait_timeout=1, fails=True)
    reason, message = failures(result)["cat"]
    assert reason == "Starting" and "wait_timeout (1 s)" in message
    assert result["changed"] and conditions(result) == {
        "Available": "False",
        "Progressing": "False",
        "Degraded": "True",
    }


@pytest.mark.one_way
def test_waiting_fails_while_an_earlier_version_still_answers(place):
    place.ensure(source())
    old = f"Pod/{place.report_ready()['metadata']['name']}"
    place.patch(old, {"metadata": {"finalizers": ["example.com/slow"]}})
    newer = source(image="registry.example/catalog:v2")
    place.ensure(newer)
    place.report_ready()
    assert (
        "earlier version still answers"
        in failures(place.ensure(newer, wait=True, wait_timeout=1, fails=True))["cat"][1]
    )
    place.patch(old, {"metadata": {"finalizers": None}})
    assert place.ensure(newer, wait=True)["catalogs"][0]["healthy"]


@pytest.mark.one_way
def test_a_hundred_catalogs_take_at_most_fifteen_requests(cluster, place):
    manifests = [
        item
        for n in range(100)
        for item in (source(f"c{n}", configMap=f"c{n}"), content(f"p{n}", name=f"c{n}"))
    ]
    assert place.ensure(*manifests)["summary"]["created"] == 1000
    wait_for(lambda: len(place["Pod"]["items"]) == 100, "a pod for each")
    for call in (place.info, place.ensure):
        with cluster.requests() as seen:
            assert len(call(*manifests)["catalogs"]) == 100
        assert len(seen.all) <= 15 and not seen.writes


def test_a_repair_run_keeps_the_server_image_that_a_registry_was_given(place):
    place.ensure(
        FROM_CONTENT, content(), configmap_server_image="mirror.example/server:1", startup_timeout=900
    )

    assert not place.ensure()["changed"]
    assert actions(place.ensure(FROM_CONTENT, content())) == {"Deployment/cat": "updated"}
