"""Faults for `FaultProxy.inject`.

Each takes a request and the function that passes it on, and gives an answer or drops it.
Those named watch_* are for `FaultProxy.interrupt_watches`.
"""

import copy
import json
import re
import time
from dataclasses import replace

from .fault_proxy import Answer, Drop

_EQUALITIES = re.compile(r"([^,=!]+=[^,=]*(,|$))*")


def drop_before(request, forward):
    raise Drop


def drop_after(request, forward):
    forward(request)
    raise Drop


def cut_answer(request, forward):
    return replace(forward(request), cut=True)


def hang_before(request, forward):
    request.wait_for_hang_up()
    raise Drop


def hang_after(request, forward):
    forward(request)
    hang_before(request, forward)


def land_late(request, forward):
    """The server gets the request only once the client has given up on it."""
    request.wait_for_hang_up()
    drop_after(request, forward)


def refuse(code, message="injected", *, reason="", retry_after=None):
    def refused(request, forward):
        answer = _status(code, message, reason)
        return (
            replace(answer, headers={**answer.headers, "Retry-After": retry_after}) if retry_after else answer
        )

    return refused


def refuse_after(code):
    """As when etcd commits a write and then times out."""

    def refused_after(request, forward):
        forward(request)
        return _status(code, "etcdserver: request timed out")

    return refused_after


def gateway_page(code):
    """An answer from something in front of the server, which is no Kubernetes Status and echoes
    the request.
    """

    def page(request, forward):
        return Answer(
            code,
            f"<html>{request.headers} {request.body.decode()}</html>".encode(),
            {"Content-Type": "text/html"},
        )

    return page


def tactless_webhook(request, forward):
    """Fails, and quotes what it was sent."""
    data = json.loads(request.body or "{}").get("data")
    return _status(
        500,
        f"failed calling webhook: cannot handle {json.dumps(data)} from {request.headers['Authorization']}",
    )


expired_continue = refuse(410, "The provided continue parameter is too old.", reason="Expired")


def small_pages(size):
    """A server may always send fewer items than the limit."""

    def paged(request, forward):
        request.query["limit"] = size
        return forward(request)

    return paged


def first(action):
    """Calls `action(request)`, and then lets the request pass."""

    def acted_first(request, forward):
        action(request)
        return forward(request)

    return acted_first


def operator_cache(revision):
    """Answers the reads that the Ansible Operator's cache answers, as it does, from the cluster as it was at
    `revision`.
    """

    def cached(request, forward):
        cacheable = "fieldSelector" not in request.query and _EQUALITIES.fullmatch(
            request.query.get("labelSelector", "")
        )
        answer = _from_the_past(request, forward, revision) if cacheable else None
        return replace(answer, headers={**answer.headers, "X-Cache": "HIT"}) if answer else forward(request)

    return cached


def unmarked_cache(revision):
    """Answers every read from the past, and does not say so."""

    def stale(request, forward):
        return _from_the_past(request, forward, revision) or forward(request)

    return stale


def deaf_watch(request, forward):
    """A watch that seems well, and never tells of a change."""
    request.query["labelSelector"] = "no-object-has-this-label"
    return forward(request)


def watch_expires(request):
    """What each watch gets from a server that has restarted: an error inside a 200."""
    status = json.loads(_status(410, "too old resource version", "Expired").body)
    return [json.dumps({"type": "ERROR", "object": status}).encode() + b"\n"]


def watch_breaks(request):
    raise Drop


def watch_ends(request):
    """As a proxy with a short timeout does."""


def watch_garbles(request):
    return [b'{"type": "MODIFIED", "obj\n']


def watch_lags(until):
    """Later events are kept back for `until` seconds, or until that `threading.Event` is set."""

    def lags(request):
        until.wait(120) if hasattr(until, "wait") else time.sleep(until)
        return []

    return lags


def _from_the_past(request, forward, revision):
    """Whole objects in one page; None for what the cluster did not hold then."""
    if (
        request.method != "GET"
        or request.is_watch
        or not request.resource
        or request.subresource not in ("", "status")
    ):
        return None
    past = copy.copy(request)
    past.path, past.headers = request.collection, {**request.headers, "Accept": "application/json"}
    past.name = past.subresource = ""
    past.query = {key: value for key, value in request.query.items() if key.endswith("Selector")}
    past.query.update(resourceVersion=revision, resourceVersionMatch="Exact")
    if request.name:
        past.query["fieldSelector"] = f"metadata.name={request.name}"
    answer = forward(past)
    if answer.status != 200:
        return None
    listed = json.loads(answer.body)
    items = [
        {"apiVersion": listed["apiVersion"], "kind": listed["kind"].removesuffix("List"), **one}
        for one in listed["items"]
    ]
    if (request.name and not items) or listed["metadata"].get("continue"):
        return None
    return Answer(
        200, json.dumps(items[0] if request.name else {**listed, "metadata": {}, "items": items}).encode()
    )


def _status(code, message, reason=""):
    status = {
        "kind": "Status",
        "apiVersion": "v1",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }
    return Answer(code, json.dumps(status).encode())
