import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube import watch as watching
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import ApiError
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import SECRET, Ref, Resource
from ansible_collections.reconcile.kube.plugins.module_utils._kube.watch import Watch

from integration.connection.clients import connect
from integration.connection.helpers import kubeconfig
from integration.connection.servers import firewall, scripted
from testbed.manifests import secret
from testbed.processes import wait_for

pytestmark = pytest.mark.connection


@pytest.fixture
def client(cluster):
    with connect(cluster.kubeconfig, concurrency=1) as connected:
        yield connected


def from_now(client, home, **options):
    return Watch(client, SECRET, home, resource_version=client.list(SECRET, home).resource_version, **options)


def take(events, count):
    return [(event.type, event.object["metadata"]["name"]) for event in islice(events, count)]


@pytest.mark.core
def test_events_start_after_the_list_and_follow_the_selectors(api, namespace, client):
    home = namespace()
    api.add(secret(home, "before", {}))
    everything, named, labelled = (
        from_now(client, home, **one) for one in ({}, {"fields": "metadata.name=b"}, {"labels": "x"})
    )
    first = api.path(api.add(secret(home, "a", {"key": "x" * 500_000})))
    api.add(secret(home, "b", {}))
    api.patch(first, {"metadata": {"labels": {"x": "y"}}})
    api.delete(first)
    assert take(everything, 4) == [("ADDED", "a"), ("ADDED", "b"), ("MODIFIED", "a"), ("DELETED", "a")]
    assert take(named, 1) == [("ADDED", "b")]
    assert take(labelled, 2) == [("ADDED", "a"), ("DELETED", "a")]


def test_metadata_only_brings_no_data(api, namespace, client):
    watch = from_now(client, home := namespace(), metadata_only=True)
    api.add(secret(home, "a", {"key": "value"}))
    obj = next(iter(watch)).object
    assert (obj["metadata"]["name"], "data" in obj, "managedFields" in obj["metadata"]) == ("a", False, False)


def test_it_carries_on_when_the_server_ends_a_request(cluster, api, namespace):
    with firewall(cluster) as wall, connect(kubeconfig(cluster, server=wall.url)) as client:
        watch = from_now(client, home := namespace(), timeout_seconds=1)
        with ThreadPoolExecutor() as pool, closing(watch):
            api.add(secret(home, "a", {}))
            taken = pool.submit(take, watch, 2)
            time.sleep(1.5)  # The first request ends after a second.
            api.add(secret(home, "b", {}))
            assert taken.result(60) == [("ADDED", "a"), ("ADDED", "b")]
        assert len(wall.seen) == 2  # One connection for the list, and one for all of the watch's requests.


def test_a_silent_connection_is_noticed_and_no_event_is_lost(cluster, api, namespace, monkeypatch):
    monkeypatch.setattr(watching, "GRACE_SECONDS", 1)
    with firewall(cluster) as wall, connect(kubeconfig(cluster, server=wall.url)) as client:
        watch = from_now(client, home := namespace(), timeout_seconds=2)
        api.add(secret(home, "a", {}))
        events = iter(watch)
        assert take(events, 1) == [("ADDED", "a")]
        wall.forget()
        api.add(secret(home, "b", {}))
        with pytest.raises(ApiError, match="gave no answer in 3 s"):
            next(events)
        assert take(watch, 1) == [("ADDED", "b")]
        assert len(client.list(SECRET, home)) == 2


def test_many_watches_leave_room_for_requests_and_close_from_another_thread(api, namespace, client):
    home, seen = namespace(), []
    watches = [from_now(client, home, timeout_seconds=600) for _ in range(6)]
    api.add(secret(home, "a", {}))
    with ThreadPoolExecutor(len(watches)) as pool:
        ended = [pool.submit(seen.extend, watch) for watch in watches]
        try:
            wait_for(lambda: len(seen) == len(watches), "every watch to be open")
            assert len(client.list(SECRET, home)) == 1
        finally:
            for watch in watches:
                watch.close()
        assert [each.result(60) for each in ended] == [None] * len(watches)


def test_a_version_that_is_too_old_raises_410(api, namespace, client):
    """The server's history of a kind begins when the kind is first used."""
    old, group = client.list(SECRET, namespace()).resource_version, f"{namespace.prefix}.example.com"
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    spec = {
        "group": group,
        "scope": "Cluster",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [version],
    }
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    api.install_crd({**definition, "metadata": {"name": f"things.{group}"}})
    things = Resource(f"{group}/v1", "Thing", "things")
    client.create(Ref(things, "", "one"), {"metadata": {"name": "one"}})
    with pytest.raises(ApiError) as raised:
        take(Watch(client, things, resource_version=old), 1)
    assert (raised.value.status, raised.value.reason) == (410, "Expired")


def test_a_missing_right_raises(cluster):
    with (
        connect(cluster.user().kubeconfig) as client,
        pytest.raises(ApiError, match='cannot watch resource "secrets"'),
    ):
        take(Watch(client, SECRET, resource_version="1"), 1)


def test_a_bare_object_as_the_operators_proxy_sends_it_is_no_event(cluster):
    bare = json.dumps(secret("home", "a", {})).encode() + b"\n"
    with (
        scripted(lambda handler: handler.answer(200, bare)) as server,
        connect(kubeconfig(cluster, server=server.url)) as client,
    ):
        watch = Watch(client, SECRET, resource_version="1")
        with pytest.raises(ApiError, match="does not answer a watch with events"):
            take(watch, 1)
