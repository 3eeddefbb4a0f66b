"""The reader that is backed by watches, and the Lease, without the playbook around them."""

import threading
from contextlib import closing

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine import lease as leases
from ansible_collections.reconcile.kube.plugins.module_utils._kube import watch as watches
from ansible_collections.reconcile.kube.plugins.module_utils._kube.client import Client
from ansible_collections.reconcile.kube.plugins.module_utils._kube.config import task_connection
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure
from ansible_collections.reconcile.kube.plugins.module_utils._kube.files import Files
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import SECRET, Ref
from ansible_collections.reconcile.kube.plugins.plugin_utils._watch import informer
from ansible_collections.reconcile.kube.plugins.plugin_utils._watch.reader import Reads, WatchingReader
from ansible_collections.reconcile.kube.plugins.plugin_utils._watch.session import WatchingClient

from integration.watch.helpers import soon
from testbed import faults
from testbed.manifests import secret, secret_text


def connection(kubeconfig):
    return task_connection({"kubeconfig": kubeconfig, "request_timeout": 30, "concurrency": 4}, {}, Files())


class Cached:
    """The Secrets of one namespace. `news` has the names that the cache has told of."""

    def __init__(self, proxy, namespace):
        self.namespace, self.news = namespace, []
        self.client = WatchingClient(connection(proxy.kubeconfig), "", self._changed)
        self.reader = WatchingReader(
            self.client, self.client.cache, Reads(), {SECRET: informer.OBJECTS}, start=True
        )

    def _changed(self, refs):
        self.news += [None] if refs is None else [ref.name for ref in refs]

    def ref(self, name):
        return Ref(SECRET, self.namespace, name)

    def values(self, **options):
        listed = self.reader.list(SECRET, self.namespace, **options)
        return {one["metadata"]["name"]: secret_text(one)["v"] for one in listed}

    def create(self, name, value, **fields):
        return self.client.create(self.ref(name), secret(self.namespace, name, {"v": value}, **fields))

    def delete(self, stored):
        self.client.delete(self.ref(stored["metadata"]["name"]), {"uid": stored["metadata"]["uid"]})


@pytest.fixture
def cached(proxy, namespace):
    made = Cached(proxy, namespace())
    with closing(made.client):
        yield made


def test_a_read_is_never_older_than_our_last_write(api, proxy, cached):
    assert cached.values() == cached.values(labels="ours") == {}
    soon(lambda: len(proxy.watches) == 2)
    caught_up = threading.Event()
    proxy.interrupt_watches(faults.watch_lags(caught_up))

    cached.delete(cached.create("gone", "1", labels={"ours": ""}))
    cached.delete(cached.create("again", "1", labels={"ours": ""}))
    cached.create("again", "2", labels={"ours": ""})
    cached.create("released", "1", labels={"ours": ""})
    cached.client.patch(cached.ref("released"), {"metadata": {"labels": None}}, metadata_only=True)
    cached.client.patch(cached.ref("released"), {"stringData": {"v": "9"}}, dry_run=True)
    reads = len(proxy.log)

    def is_exact():
        everything, ours = cached.values(), cached.values(labels="ours")
        assert (everything["again"], everything["released"], ours["again"]) == ("2", "1", "2")
        assert everything.keys() <= {"again", "released", "last"} and ours.keys() <= {"again", "last"}
        return "last" in everything and "last" in ours

    assert not is_exact() and cached.reader.get(cached.ref("gone")) is None
    api.add(secret(cached.namespace, "last", {"v": "1"}, labels={"ours": ""}))
    caught_up.set()
    soon(is_exact)
    assert cached.news == ["last", "last"] and len(proxy.log) == reads


def test_an_event_that_overtakes_our_answer_is_news_only_if_it_is_not_ours(api, proxy, cached):
    cached.values()

    def answer_late(request, forward):
        answer, value = forward(request), "1"
        if request.name == "edited":
            api.patch(request.object_path, {"stringData": {"v": (value := "2")}})
        soon(lambda: cached.values().get(request.name) == value)
        return answer

    proxy.inject(answer_late, lambda request: request.is_write)
    cached.create("plain", "1")
    cached.create("edited", "1")

    assert cached.news == ["edited"] and cached.values() == {"plain": "1", "edited": "2"}


def test_a_list_that_is_older_than_our_writes_does_not_undo_them(api, proxy, cached):
    old = cached.create("old", "1")
    api.add(secret(cached.namespace, "missed", {"v": "1"}))
    cached.values()
    soon(lambda: proxy.watches)

    def write_meanwhile(request, forward):
        answer = forward(request)
        cached.delete(old)
        cached.create("new", "1")
        return answer

    proxy.inject(write_meanwhile, lambda request: request.is_list, times=1)
    proxy.inject(faults.deaf_watch, lambda request: request.is_watch)
    missed = threading.Event()
    proxy.interrupt_watches(faults.watch_lags(missed))
    proxy.interrupt_watches(faults.watch_expires)
    api.delete(f"/api/v1/namespaces/{cached.namespace}/secrets/missed")
    missed.set()

    assert soon(lambda: cached.news) == ["missed"]
    assert cached.values() == {"new": "1"}
    assert sum(request.is_list for request in proxy.log) == 2


def test_a_list_that_fails_is_never_taken_for_an_empty_one(proxy, cached):
    proxy.inject(faults.refuse(400), lambda request: request.is_list)

    with pytest.raises(Failure):
        cached.values()
    with pytest.raises(Failure):
        cached.reader.get(cached.ref("any"))

    proxy.heal()
    assert soon(lambda: cached.news) == [None] and cached.values() == {}


def test_a_silent_connection_is_noticed_and_a_quiet_one_is_kept(api, proxy, cached, monkeypatch):
    assert informer.WATCH_SECONDS + watches.GRACE_SECONDS <= 18
    monkeypatch.setattr(informer, "WATCH_SECONDS", 1)
    monkeypatch.setattr(watches, "GRACE_SECONDS", 1)
    cached.values()
    soon(lambda: sum(request.is_watch for request in proxy.log) == 2 and proxy.watches)
    assert len({request.client_port for request in proxy.log if request.is_watch}) == 1

    proxy.silence_connections()
    api.add(secret(cached.namespace, "missed", {"v": "1"}))

    assert soon(lambda: cached.news) == ["missed"]


def test_only_a_watch_that_carries_both_objects_vouches_for_the_older_one(api, namespace, cached):
    name, elsewhere = namespace.prefix, namespace("elsewhere")
    source, ref = api.add(secret(cached.namespace, name, {"v": "1"})), cached.ref(name)
    cached.reader.get(ref)
    copy = api.add(secret(elsewhere, name, {"v": "1"}))
    assert not cached.reader.is_as_new_as(ref, source, copy)

    cached.reader.list(SECRET, fields=f"metadata.name={name}")
    assert cached.reader.is_as_new_as(ref, source, copy)

    api.patch(api.path(source), {"stringData": {"v": "2"}})
    copy = api.patch(api.path(copy), {"stringData": {"v": "2"}})
    soon(lambda: len(cached.news) == 3)
    assert not cached.reader.is_as_new_as(ref, source, copy)


def test_equal_copies_share_their_data(api, namespace, cached):
    api.add_all(secret(name, namespace.prefix, {"v": "large"}) for name in namespace.many(2))

    first, second = cached.reader.list(SECRET, fields=f"metadata.name={namespace.prefix}")

    assert first["data"] is second["data"]


def test_a_deleted_lease_is_not_taken_from_a_holder_that_still_writes(cluster, api, namespace):
    ref = Ref(leases.LEASE, namespace(), "watch")
    with closing(Client(connection(cluster.kubeconfig))) as client:
        first, second = leases.Lease(client, ref, "first"), leases.Lease(client, ref, "second")
        first.acquire_or_renew()
        second.acquire_or_renew()
        api.delete(ref.path())

        for candidate in (second, first, second):
            candidate.acquire_or_renew()
            assert (first.is_held, second.is_held) == (True, False)

        first.release()
        second.acquire_or_renew()
        assert (first.is_held, second.is_held) == (False, True)
