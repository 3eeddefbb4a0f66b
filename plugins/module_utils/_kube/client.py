"""The verbs of the Kubernetes API, on plain dicts. Each returns a whole result or raises `Failure`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Callable
from urllib.parse import urlencode

from .config import Connection
from .errors import ApiError
from .http import Pool, Request, Response, Stream, TooLarge
from .operator_proxy import with_primary
from .reasons import Reason
from .resources import ADMITTED, SECRET, Obj, Ref, Resource, annotations_of, api_path, json_object
from .retry import Transport

_JSON = "application/json"
METADATA = f"{_JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{_JSON}"
_METADATA_LIST = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"
# As \u escapes, a full ConfigMap of non-ASCII text would be over the server's limit for a request.
_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False)

PAGE_ITEMS = 2000
# Pages are sized in bytes as well, so that a thousand 1 MiB Secrets never sit in memory together.
_PAGE_BYTES = 8 * 1024 * 1024
_MAX_PAGE_BYTES = 3 * _PAGE_BYTES
_LIST_RESTARTS = 3
# A field selector that matches every object. The Ansible Operator's cache passes such a list to the server.
_UNCACHED = "metadata.name!=-"

# Inside the class, `list` is the method.
Objects = list[Obj]
Texts = list[str]


class ObjectList(Objects):
    """The items of a list, and the version from which to watch it. The operator's cache gives no version."""

    resource_version = ""


class Client:
    """Safe to share between threads."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.transport = Transport(connection)
        self._behind_cache = bool(connection.primary)

    def close(self) -> None:
        self.transport.close()

    def take_warnings(self) -> Texts:
        """What the server has warned of since the last call, each text once."""
        return self.transport.take_warnings()

    def get(self, ref: Ref, *, fresh: bool = False, managed_fields: bool = False) -> Obj | None:
        """The object, or None if the server says that it does not exist. An absent API raises `ApiMissing`.

        `fresh` gets past the Ansible Operator's cache, and costs nothing anywhere else.
        """
        try:
            response = self._send("GET", ref.path())
        except ApiError as error:
            if error.reason in (Reason.NOT_FOUND, Reason.NAMESPACE_MISSING):
                return None
            raise
        if fresh and response.cached:
            self._behind_cache = True
            listed = self._send(
                "GET", ref.resource.path(ref.namespace), {"fieldSelector": f"metadata.name={ref.name}"}
            )
            found = next(iter(self._parse(listed, "items")["items"] or []), None)
        else:
            found = self._parse(response, "metadata")
        return found if managed_fields or found is None else without_managed_fields(found)

    def list(
        self,
        resource: Resource,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        fresh: bool = False,
        item_bytes: int = 1,
        keep: Callable[[Obj], Obj | None] | None = None,
    ) -> ObjectList:
        """All matches, in every namespace unless one is given. Items may lack apiVersion and kind.

        `keep` shrinks or drops each item as its page arrives. `item_bytes`, a guess, sizes the first page.
        """
        query = {
            "labelSelector": labels,
            "fieldSelector": fields or (_UNCACHED if fresh and self._behind_cache else ""),
        }
        accept = _METADATA_LIST if metadata_only else _JSON
        items = ObjectList()
        limit, token, restarts = _page_limit(item_bytes), "", 0
        while True:
            try:
                response = self._page(resource.path(namespace), {**query, "continue": token}, accept, limit)
            except TooLarge:
                limit = max(1, limit // 16)
                continue
            except ApiError as error:
                if error.status != 410 or restarts == _LIST_RESTARTS:
                    raise
                items, token, restarts = ObjectList(), "", restarts + 1
                continue
            if fresh and response.cached and not query["fieldSelector"]:
                query["fieldSelector"], self._behind_cache = _UNCACHED, True
                continue
            page = self._parse(response, "items")
            received = page["items"] or []
            kept = (
                keep(without_managed_fields(item)) if keep else without_managed_fields(item)
                for item in received
            )
            items.extend(item for item in kept if item is not None)
            token = page.get("metadata", {}).get("continue", "")
            if not token:
                items.resource_version = page.get("metadata", {}).get("resourceVersion", "")
                return items
            limit = _page_limit(len(response.body) // max(1, len(received)))

    def create(self, ref: Ref, obj: Obj, **options: Any) -> Obj:
        """`options` are those of `_write`, here and for the two methods below."""
        return self._write("POST", ref, ref.resource.path(ref.namespace), self._body(ref, obj), **options)

    def replace(self, ref: Ref, obj: Obj, *, subresource: str = "", **options: Any) -> Obj:
        """`obj` carries the resourceVersion that was observed."""
        return self._write("PUT", ref, ref.path(subresource), self._body(ref, obj), **options)

    def patch(self, ref: Ref, patch: Obj, *, subresource: str = "", **options: Any) -> Obj:
        """A JSON merge patch."""
        return self._write("PATCH", ref, ref.path(subresource), patch, **options)

    def delete(
        self,
        ref: Ref,
        preconditions: Mapping[str, str],
        *,
        dry_run: bool = False,
        secret: bool = False,
        before_retry: Callable[[], None] | None = None,
        **options: Any,
    ) -> None:
        """`preconditions` has the observed uid, and maybe resourceVersion. `options` are DeleteOptions."""
        body = {"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background", **options}
        # With a body, the server ignores the query's dryRun.
        body.update(preconditions=dict(preconditions), **({"dryRun": ["All"]} if dry_run else {}))
        self._send(
            "DELETE",
            ref.path(),
            body=body,
            dry_run=dry_run,
            secret=secret or ref.resource == SECRET,
            before_retry=before_retry,
        )

    def text(self, ref: Ref, subresource: str, query: Mapping[str, Any]) -> str:
        """A subresource that is not JSON, such as a pod's log."""
        return self._send("GET", ref.path(subresource), query, {"Accept": "*/*"}).body.decode(
            errors="replace"
        )

    def stream(
        self, path: str, query: Mapping[str, Any], headers: Mapping[str, str], seconds: float, pool: Pool
    ) -> Stream:
        """A body to read as it arrives, which must end within `seconds`. The caller closes it."""
        response = self._send("GET", path, query, headers, stream_seconds=seconds, pool=pool)
        if response.stream is None:
            raise self._unexpected()
        return response.stream

    def version(self) -> Obj:
        return self._parse(self._send("GET", "/version"), "minor")

    def api_resources(self, api_version: str) -> Objects:
        """The discovery entries of one group version; none if the server lacks it."""
        try:
            return self._parse(self._send("GET", api_path(api_version)), "resources")["resources"] or []
        except ApiError as error:
            if error.status == 404:
                return []
            raise

    def serves(self, resource: Resource) -> bool:
        """Ask after a 403. The server checks rights first, so it also answers 403 for an API it lacks."""
        return any(entry["name"] == resource.plural for entry in self.api_resources(resource.api_version))

    def _body(self, ref: Ref, obj: Obj) -> Obj:
        if self.connection.primary and ref.namespace:
            obj = with_primary(obj, self.connection.primary)
        return {**obj, "apiVersion": ref.resource.api_version, "kind": ref.resource.kind}

    def _page(self, path: str, query: Mapping[str, str], accept: str, limit: int) -> Response:
        # gzip shrinks many similar objects well. For a few large ones it only costs the server time.
        headers = {"Accept": accept, "Accept-Encoding": "gzip" if limit > 100 else "identity"}
        return self._send(
            "GET", path, {**query, "limit": limit}, headers, max_bytes=_MAX_PAGE_BYTES if limit > 1 else None
        )

    def _write(
        self,
        method: str,
        ref: Ref,
        path: str,
        body: Obj,
        *,
        dry_run: bool = False,
        metadata_only: bool = False,
        secret: bool = False,
        before_retry: Callable[[], None] | None = None,
    ) -> Obj:
        """With `secret`, and always for a Secret, errors and warnings leave out the server's free text."""
        content_type = "application/merge-patch+json" if method == "PATCH" else _JSON
        headers = {"Content-Type": content_type, "Accept": METADATA if metadata_only else _JSON}
        response = self._send(
            method,
            path,
            None,
            headers,
            body,
            dry_run=dry_run,
            secret=secret or ref.resource == SECRET,
            before_retry=before_retry,
        )
        try:
            return without_managed_fields(self._parse(response, "metadata"))
        except ApiError as error:
            error.maybe_applied = not dry_run
            raise

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Obj | None = None,
        **options: Any,
    ) -> Response:
        """`options` are further fields of `Request`."""
        query = {"dryRun": "All"} if options.get("dry_run") else query or {}
        parameters = {key: value for key, value in query.items() if value != ""}
        target = f"{path}?{urlencode(parameters)}" if parameters else path
        headers = {"Accept": _JSON, **({} if body is None else {"Content-Type": _JSON}), **(headers or {})}
        encoded = None if body is None else _ENCODER.encode(body).encode(errors="backslashreplace")
        return self.transport.send(Request(method, target, list(headers.items()), encoded, **options))

    def _parse(self, response: Response, required_key: str) -> Obj:
        parsed = json_object(response.body) or {}
        if required_key not in parsed:
            raise self._unexpected()
        return parsed

    def _unexpected(self) -> ApiError:
        return ApiError(
            Reason.UNEXPECTED_ANSWER,
            f"{self.connection.server} does not answer as a Kubernetes API server does.",
            200,
        )


def _page_limit(item_bytes: int) -> int:
    return max(1, min(PAGE_ITEMS, _PAGE_BYTES // max(1, item_bytes)))


def without_managed_fields(obj: Obj) -> Obj:
    # managedFields is often the larger half of an object, and an update without it leaves it as it is.
    if ADMITTED not in annotations_of(obj):
        obj["metadata"].pop("managedFields", None)
    return obj
