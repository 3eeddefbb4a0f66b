"""Whole runs, round by round, through the pure planner."""

import copy

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.model import (
    CATALOG_SOURCE,
    REPLICA_SET,
    ROLE,
    SERVICE,
)
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.plan import plan
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.rollout import (
    Rollout,
    config_map_of,
    was_edited,
)
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure
from ansible_collections.reconcile.kube.plugins.module_utils._kube.reasons import Reason
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import (
    CONFIG_MAP,
    DEPLOYMENT,
    POD,
)

from integration.catalog.helpers import CONFIGMAP_OBJECTS, IMAGE, content, source
from unit.catalog.walking import READY, Walk, World

FIRST = (source(configMap="content"), content())
MOVED = (source(configMap="next"), content("gadget", name="next"))
HOURLY = source(updateStrategy={"registryPoll": {"interval": "1h"}})
STATUS = "updated CatalogSource/cat"
KEEP_ONE = {"settings": {"keep_versions": 1}}


def container(**status):
    return {"containerStatuses": [{"name": "registry-server", **status}]}


def pulled(digest):
    return {**READY, **container(imageID=f"registry.example/catalog@sha256:{digest}")}


def serving(*manifests, status=READY, **options):
    """A world after a first install, and the pod that serves."""
    world = World()
    Walk(world, *manifests, wait=False, **options).go()
    pod = world.start_pod(status)
    Walk(world, *manifests).go()
    return world, pod


def served_copy(world):
    return config_map_of(world.all(DEPLOYMENT)[0]["spec"]["template"])


def served_image(world):
    return world.all(DEPLOYMENT)[0]["spec"]["template"]["spec"]["containers"][0]["image"]


def pinned_world():
    """A world whose pod runs the digest that the tag had, and that pod."""
    world, first = serving(HOURLY, status=pulled("old"))
    assert served_image(world).endswith("@sha256:old")
    pod = world.start_pod(pulled("old"))
    world.delete(POD, first)
    Walk(world, HOURLY).go()
    return world, pod


def status_of(world):
    return world.objects[CATALOG_SOURCE]["cat"]["status"]


def test_a_first_install_writes_sources_then_the_registry_and_waits_for_its_pod():
    world = World()
    run = Walk(world, *FIRST)
    writes = run.go()
    assert writes[:2] == ["created ConfigMap/content", "created CatalogSource/cat"]
    made = {*CONFIGMAP_OBJECTS, f"ConfigMap/{served_copy(world)}"}
    assert sorted(writes[2:]) == sorted(f"created {name}" for name in made)
    assert writes[-1] == "created Deployment/cat"
    assert (run.after(1), run.done, run.plan.waiting_for) == ([], False, "waiting for catalogs, 1 left")

    world.start_pod()
    assert (run.after(1), run.done, run.problems()) == ([STATUS], True, [])
    assert status_of(world)["connectionState"]["lastObservedState"] == "READY"
    again = Walk(world, *FIRST)
    assert (again.go(), again.done, again.plan.next_run_at) == ([], True, None)


def test_an_update_retires_the_old_version_only_once_the_new_one_alone_answers():
    world, old = serving(*FIRST)
    run, old_copy = Walk(world, *MOVED), served_copy(world)
    assert run.go()[-1] == "updated Deployment/cat"
    assert set(world.all(ROLE)[0]["rules"][0]["resourceNames"]) == {old_copy, served_copy(world)}
    world.start_pod()
    assert (run.after(1), run.done) == ([], False)

    world.delete(POD, old)
    assert run.after(1) == ["deleted ConfigMap/content", STATUS]
    assert (run.done, run.problems()) == (True, [])


def replacing_a_version():
    """A run that keeps no earlier version. The new pod serves, and the old ReplicaSet and pod remain."""
    world, pod = serving(*FIRST)
    (replica_set,) = world.all(REPLICA_SET)
    replica_set["spec"]["replicas"] = 1
    old_copy, run = served_copy(world), Walk(world, *MOVED, **KEEP_ONE)
    run.go()
    world.start_pod()
    pod["status"] = {}  # It no longer answers.
    return run, old_copy, {REPLICA_SET: replica_set, POD: pod}


@pytest.mark.parametrize("order", [(POD, REPLICA_SET), (REPLICA_SET, POD)], ids=["pod", "replica-set"])
def test_an_update_removes_the_old_version_whichever_list_shows_it_gone_first(order):
    run, old_copy, old = replacing_a_version()
    for kind in order:
        assert (run.after(1), run.done) == ([], False)
        run.world.delete(kind, old[kind])
    assert f"deleted ConfigMap/{old_copy}" in run.after(1)
    assert (run.done, run.problems(), Walk(run.world, *MOVED, **KEEP_ONE).go()) == (True, [], [])


def test_a_pod_that_nothing_will_remove_keeps_its_version_and_is_not_waited_for():
    run, old_copy, old = replacing_a_version()
    run.world.delete(REPLICA_SET, old[REPLICA_SET])
    del old[POD]["metadata"]["ownerReferences"]
    run.after(1)
    assert (run.done, run.problems()) == (True, []) and old_copy in run.world.objects[CONFIG_MAP]
    assert Walk(run.world, *MOVED, **KEEP_ONE).go() == []


def test_a_failed_update_ends_as_soon_as_the_cause_is_final_and_keeps_the_old_version():
    world, _old = serving(*FIRST)
    run = Walk(world, *MOVED)
    run.go()
    crash = {"terminated": {"exitCode": 1, "message": "bad content"}}
    pod = world.start_pod(container(state=crash, restartCount=0))
    assert (run.after(1), run.done) == ([], False)

    world.put(POD, {**pod, "status": container(state=crash, restartCount=1)})
    assert (run.after(1), run.done) == ([STATUS], True)
    assert set(run.problems()) == {("skipped", "Starting"), ("failed", "CrashLooping")}
    assert "content" in world.objects[CONFIG_MAP] and "bad content" in status_of(world)["message"]
    assert status_of(world)["connectionState"]["lastObservedState"] == "READY"


def test_a_wait_ends_at_the_timeout():
    run = Walk(World(), *FIRST, wait_timeout=10)
    run.go()
    assert (run.after(9), run.done) == ([], False)
    assert (run.after(1), run.done, run.problems()) == ([STATUS], True, [("failed", "Starting")])


def test_a_deployment_that_someone_changes_during_the_wait_is_not_written_again():
    world = World()
    run = Walk(world, source())
    run.go()
    world.all(DEPLOYMENT)[0]["spec"]["template"]["spec"]["containers"][0]["image"] = "theirs"
    assert (run.after(1), run.problems()) == ([STATUS], [("failed", "Drifted")])


@pytest.mark.parametrize(("digest", "roll"), [("old", []), ("new", ["updated Deployment/cat"])])
def test_a_poll_rolls_the_pod_only_if_the_tag_has_moved(digest, roll):
    world, pod = pinned_world()
    early = Walk(world, HOURLY, wait=False)
    assert (early.after(3000), early.plan.next_run_at) == ([], world.now + 600)

    run = Walk(world, HOURLY, wait=False)
    (creation,) = run.after(600)
    (polling,) = (one for one in world.all(POD) if one != pod)
    assert creation.startswith("created Pod/cat-poll-") and not run.done
    world.put(POD, {**polling, "status": pulled(digest)})
    assert run.after(1) == [creation.replace("created", "deleted"), *roll, STATUS]
    assert run.plan.next_run_at == world.now - 1 + 3600


@pytest.mark.parametrize(
    ("answer", "roll"),
    [(["widget"], True), ([], False), (Failure(Reason.FORBIDDEN, "No port-forward."), True)],
)
def test_a_new_image_is_tried_outside_the_service_and_rolled_out_by_its_digest(answer, roll):
    world, pod = pinned_world()
    world.packages, run = answer, Walk(world, source(image="registry.example/catalog:v2"))
    (creation,) = run.go()
    (trial,) = (one for one in world.all(POD) if one != pod)
    assert creation.startswith("created Pod/") and trial["metadata"]["labels"]["olm.catalogSource"] == ""
    world.put(POD, {**trial, "status": container(imageID="catalog@sha256:new")})
    assert run.after(1) == []

    world.put(POD, {**trial, "status": pulled("new")})
    assert run.after(1)[0] == creation.replace("created", "deleted")
    assert served_image(world) == f"registry.example/catalog@sha256:{'new' if roll else 'old'}"
    assert run.problems() == ([] if roll else [("failed", "Empty")])
    assert ("was not checked" in str(run.snapshot.warnings)) == isinstance(answer, Failure)


def test_a_poll_that_cannot_pull_fails_cleans_up_and_stays_due():
    world, pod = pinned_world()
    run = Walk(world, HOURLY)
    run.after(3600)
    (polling,) = (one for one in world.all(POD) if one != pod)
    refused = {"waiting": {"reason": "ErrImagePull", "message": "unauthorized"}}
    world.put(POD, {**polling, "status": container(state=refused)})
    run.after(1)
    assert (run.problems(), world.all(POD)) == ([("failed", "ImagePullFailed")], [pod])
    assert run.plan.next_run_at == world.now + 60


def test_a_handover_pauses_for_olm_and_drains_its_pod_once_ours_serves():
    world = World()
    Walk(world, source(), mode="olm", wait=False).go()
    labels = {"olm.catalogSource": "cat", "olm.managed": "true"}
    owner = {"kind": "CatalogSource", "name": "cat", "uid": world.all(CATALOG_SOURCE)[0]["metadata"]["uid"]}
    meta = {"name": "cat", "labels": labels, "ownerReferences": [owner]}
    world.put(SERVICE, {"metadata": meta, "spec": {"selector": labels}})
    spec = {"containers": [{"image": IMAGE}]}
    world.put(POD, {"metadata": {**meta, "name": "olms"}, "spec": spec, "status": READY})

    run = Walk(world, source(), mode="beside_olm")
    assert run.go() == ["updated CatalogSource/cat"]
    assert run.after(1) == []
    assert run.after(1)[-1] == "created Deployment/cat"
    assert run.after(60) == []

    world.start_pod()
    assert run.after(1) == ["updated Pod/olms"]
    assert world.objects[POD]["olms"]["metadata"]["labels"]["olm.catalogSource"] == ""
    assert run.after(2) == []
    assert (run.after(1), run.done, run.problems()) == (["deleted Pod/olms"], True, [])


def test_a_removal_deletes_the_source_last_and_waits_for_the_pod():
    world, pod = serving(*FIRST)
    run = Walk(world, *FIRST, removing=True)
    writes = run.go()
    assert len(writes) == 10 and writes[-2:] == ["deleted Service/cat", "deleted CatalogSource/cat"]
    assert (run.after(1), run.done) == ([], False)
    world.delete(POD, pod)
    assert (run.after(1), run.done, run.problems()) == ([], True, [])


def test_check_mode_predicts_the_whole_update_without_a_pause():
    world, old = serving(*FIRST)
    check = Walk(world, *MOVED, check_mode=True)
    predicted = check.go()
    run = Walk(world, *MOVED)
    writes = run.go()
    world.start_pod()
    world.delete(POD, old)
    assert check.done and set(predicted) == {*writes, *run.after(1)}


def test_a_check_reports_what_a_run_would_write_as_drift():
    world, _pod = serving(*FIRST)
    world.all(ROLE)[0]["rules"] = []
    check = Walk(world, *FIRST, checking=True, check_mode=True)
    assert (check.go(), check.done) == ([], True)
    assert check.snapshot.registries[0].health.diagnosis.reason == "Drifted"


def test_planning_leaves_its_snapshot_as_it_was():
    world, _pod = serving(*FIRST)
    run = Walk(world, *MOVED)
    first, objects = run.snapshot, copy.deepcopy(run.snapshot.namespaces["olm"].objects)
    run.go()
    assert first.namespaces["olm"].objects == objects
    assert [step.registry.outdated for step in plan(run.spec, first, world.now).steps] == [True]


@pytest.mark.parametrize(("restarts", "edited"), [(0, False), (1, True)])
def test_without_a_generation_a_restart_tells_an_edited_image_from_a_webhooks(restarts, edited):
    status = {
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [{"restartCount": restarts}],
    }
    running = {
        "metadata": {"creationTimestamp": ""},
        "spec": {"containers": [{"image": "other"}]},
        "status": status,
    }
    replica_set = {"spec": {"template": {"spec": {"containers": [{"image": "wanted"}]}}}}
    assert was_edited(Rollout([running], [], replica_set)) == edited


def three_versions(kind):
    """A world that serves the third, and what each Deployment had to say about its version."""
    world, versions = World(), []
    for name in "abc":
        by_digest = source(image=f"registry.example/catalog@sha256:{name * 64}")
        manifests = (source(configMap="content"), content(name)) if kind == "configmap" else (by_digest,)
        Walk(world, *manifests, wait=False).go()
        replace_pods(world)
        versions.append(served_version(world))
    return world, versions


def served_version(world):
    return served_copy(world) or served_image(world)


def replace_pods(world, status=READY):
    """The Deployment's version gets a pod. If that is ready, the others go."""
    pod = world.start_pod(status)
    for kind, uid in (
        (POD, pod["metadata"]["uid"]),
        (REPLICA_SET, pod["metadata"]["ownerReferences"][0]["uid"]),
    ):
        for other in world.all(kind):
            if status == READY and other["metadata"]["uid"] != uid:
                world.delete(kind, other)


@pytest.mark.parametrize("kind", ["configmap", "image"])
@pytest.mark.parametrize("writes", [1, 2, 1000])
def test_a_rollback_that_does_not_serve_yet_is_finished_by_the_next(kind, writes):
    world, (first, second, _third) = three_versions(kind)
    assert Walk(world, rollback=True, wait=False).go(writes)
    Walk(world, rollback=True, wait=False).go()
    assert served_version(world) == second
    assert Walk(world, wait=False).go() == Walk(world, rollback=True, wait=False).go() == []

    replace_pods(world)
    Walk(world, rollback=True, wait=False).go()
    assert served_version(world) == first


def test_after_a_rollback_that_fails_the_next_goes_further():
    world, (first, _second, _third) = three_versions("configmap")
    Walk(world, rollback=True, wait=False).go()
    replace_pods(world, container(state={"terminated": {"exitCode": 1}}, restartCount=1))
    Walk(world, rollback=True, wait=False).go()
    assert served_version(world) == first


def test_an_old_pod_that_waits_for_a_node_after_a_drain_keeps_what_it_needs():
    world, old = serving(*FIRST)
    Walk(world, source(), wait=False).go()
    world.start_pod({"phase": "Pending"})
    lost = {"type": "Available", "status": "False", "lastTransitionTime": "2040-01-01T00:00:00Z"}
    world.all(DEPLOYMENT)[0]["status"] = {"conditions": [lost]}
    world.delete(POD, old)
    meta = {key: old["metadata"][key] for key in ("name", "labels", "annotations", "ownerReferences")}
    world.put(POD, {**old, "metadata": meta, "status": {"phase": "Pending"}})
    assert [write for write in Walk(world, wait=False).go() if write.startswith("deleted")] == []
    assert world.all(ROLE)
