"""How reconcilers read a cluster. This is the one place that chooses between single GETs and a list."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Callable, Optional, Union

from .._kube.client import Client
from .._kube.config import Connection
from .._kube.errors import Failure
from .._kube.reasons import Reason
from .._kube.resources import SECRET, Obj, Ref, Resource
from .mirror import Mirror
from .parallel import attempt, parallel

# A list makes the server read every object in its scope, so it replaces only more requests than these.
FEW_IN_NAMESPACE = 8
FEW_IN_CLUSTER = 16
_MAX_LISTS_BY_NAME = 20

# What stands at an address: the object, None if there is none, or why it could not be read.
Found = Union[Obj, Failure, None]
# Shrinks an object as it arrives, or drops it by returning None.
Keep = Callable[[Obj], Optional[Obj]]


class Reader:
    """Reads one cluster, past the Ansible Operator's cache. Safe to share between threads.

    Callers must not change the objects that they are given. Every method goes through `get` and `list`.
    """

    def __init__(self, client: Client) -> None:
        self._client = client

    @property
    def live(self) -> Reader:
        """A reader that always asks the server, for reads that confirm a deletion or follow a conflict."""
        return self

    def get(self, ref: Ref, *, managed_fields: bool = False) -> Obj | None:
        """Raises `Failure`, with the reason ApiMissing if the server does not have this kind."""
        return self._client.get(ref, fresh=True, managed_fields=managed_fields)

    def list(self, resource: Resource, namespace: str = "", **options: Any) -> Sequence[Obj]:
        """`options` are those of `Client.list`: labels, fields, metadata_only, item_bytes and keep."""
        return self._client.list(resource, namespace, fresh=True, **options)

    def is_as_new_as(self, ref: Ref, obj: Obj, other: Obj) -> bool:
        """Whether a cache can vouch that `obj` was not yet outdated when `other`, of its kind, was stored."""
        return False

    def find(self, ref: Ref) -> Obj | None:
        """Like `get`, but also None if the server does not have this kind."""
        try:
            return self.get(ref)
        except Failure as failure:
            if failure.reason == Reason.API_MISSING or (
                failure.reason == Reason.FORBIDDEN and not self.serves(ref.resource)
            ):
                return None
            raise

    def mirror(self, resource: Resource, namespace: str, wanted: Callable[[Obj], bool]) -> Mirror:
        """For a wait. The caller closes it."""
        return Mirror(self._client, resource, namespace, wanted)

    def serves(self, resource: Resource) -> bool:
        return self._client.serves(resource)

    def version(self) -> Obj:
        return self._client.version()

    def text(self, ref: Ref, subresource: str, query: dict[str, Any]) -> str:
        return self._client.text(ref, subresource, query)

    def get_many(
        self,
        refs: Iterable[Ref],
        *,
        item_bytes: int | Mapping[str, int] = 1,
        keep: Keep = lambda obj: obj,
        cluster_wide: bool = True,
    ) -> dict[Ref, Found]:
        """What stands at each address. Where a list is forbidden, the objects are read one by one.

        `item_bytes` is a guess at an object's size, or one for each name.
        """
        found: dict[Ref, Found] = dict.fromkeys(refs)
        unread = set(found)

        def list_group(group: tuple[Ref, frozenset[Ref]]) -> None:
            scope, members = group

            def keep_member(obj: Obj) -> Obj | None:
                return keep(obj) if Ref.of(scope.resource, obj, scope.cluster) in members else None

            size = (
                item_bytes
                if isinstance(item_bytes, int)
                else max(item_bytes.get(ref.name, 1) for ref in members)
            )
            options = {"fields": f"metadata.name={scope.name}" if scope.name else "", "item_bytes": size}
            listed = attempt(self.list, scope.resource, scope.namespace, keep=keep_member, **options)
            if not isinstance(listed, Failure):
                found.update((Ref.of(scope.resource, obj, scope.cluster), obj) for obj in listed)
            elif listed.reason == Reason.FORBIDDEN:
                return
            else:
                found.update(dict.fromkeys(members, listed))
            unread.difference_update(members)

        def get_one(ref: Ref) -> None:
            obj = attempt(self.get, ref)
            found[ref] = keep(obj) if isinstance(obj, dict) else obj

        # Few lists at once, because each may hold megabytes.
        groups = [group for group in _worth_listing(unread).items() if cluster_wide or group[0].namespace]
        parallel(list_group, groups, min(4, self.concurrency))
        parallel(get_one, sorted(unread), self.concurrency)
        return found

    def list_in(
        self, resource: Resource, namespaces: Collection[str], *, cluster_wide: bool = True, **options: Any
    ) -> dict[str, Sequence[Obj] | Failure]:
        """The objects of each namespace. Many share one list, if `cluster_wide` and RBAC allow."""
        if cluster_wide and len(namespaces) > FEW_IN_CLUSTER:
            by_namespace: dict[str, list[Obj]] = {namespace: [] for namespace in namespaces}
            keep = options.get("keep") or (lambda obj: obj)
            only_these = {
                **options,
                "keep": lambda obj: keep(obj) if obj["metadata"]["namespace"] in by_namespace else None,
            }
            listed = attempt(self.list, resource, **only_these)
            if not isinstance(listed, Failure):
                for obj in listed:
                    by_namespace[obj["metadata"]["namespace"]].append(obj)
                return dict(by_namespace)
            if listed.reason != Reason.FORBIDDEN:
                return dict.fromkeys(namespaces, listed)
        lists = parallel(
            lambda namespace: attempt(self.list, resource, namespace, **options),
            namespaces,
            self.concurrency,
        )
        return dict(zip(namespaces, lists))

    @property
    def connection(self) -> Connection:
        return self._client.connection

    @property
    def concurrency(self) -> int:
        return self.connection.concurrency


def _worth_listing(refs: Collection[Ref]) -> dict[Ref, frozenset[Ref]]:
    """The groups that one list can read: one name in all namespaces, or all names in one namespace."""
    names = Counter(ref._replace(namespace="") for ref in refs if ref.namespace)
    common = {scope for scope, count in names.most_common(_MAX_LISTS_BY_NAME) if count > FEW_IN_CLUSTER}
    groups: dict[Ref, set[Ref]] = {}
    for ref in refs:
        if ref._replace(namespace="") in common:
            groups.setdefault(ref._replace(namespace=""), set()).add(ref)
        elif ref.resource != SECRET:  # A list of all names would fetch unrelated Secrets.
            groups.setdefault(ref._replace(name=""), set()).add(ref)
    return {
        scope: frozenset(members)
        for scope, members in groups.items()
        if len(members) > (FEW_IN_NAMESPACE if scope.namespace else FEW_IN_CLUSTER)
    }
