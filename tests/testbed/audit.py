"""Who asked what, as the API server's audit log has it."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field

from .processes import wait_for

WRITE_VERBS = {"create", "update", "patch", "delete", "deletecollection"}
STREAMS = {"portforward", "exec", "attach", "log"}


def policy(unlogged_users):
    return {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "rules": [
            {"level": "None", "users": ["system:apiserver", *unlogged_users]},
            {"level": "None", "userGroups": ["system:nodes"]},
            {"level": "Metadata"},
        ],
    }


@dataclass(frozen=True)
class Request:
    verb: str
    uri: str
    resource: str
    subresource: str
    namespace: str
    name: str
    user: str
    status: int | None

    def __repr__(self):
        return f"<{self.verb} {self.uri} {self.status}>"


@dataclass
class Seen:
    """Requests in the order of their arrival. It is filled when the `with` block ends."""

    all: list[Request] = field(default_factory=list)

    @property
    def writes(self):
        """Every request with a writing verb, refused ones too.

        A dry run is no write, and nor is opening a port-forward.
        """
        writing = (
            request
            for request in self.all
            if request.verb in WRITE_VERBS and request.subresource not in STREAMS
        )
        return [request for request in writing if "dryRun=All" not in request.uri]

    @property
    def dry_runs(self):
        return [request for request in self.all if "dryRun=All" in request.uri]


@contextmanager
def recording(log, users):
    """The server logs a request's arrival before it handles it, so no answered request can be missed."""
    seen = Seen()
    start = log.stat().st_size
    yield seen
    arrived = [key for key, event in _events(log, start, users) if event["stage"] == "RequestReceived"]

    def answered():
        latest = dict(_events(log, start, users))
        seen.all = [_request(latest[key]) for key in arrived]
        return all(request.status for request in seen.all)

    # An answer is logged just after it is sent, and never if the server was stopped in between.
    try:
        wait_for(answered, timeout=5)
    except TimeoutError:
        return


def _events(log, start, users):
    with log.open("rb") as stream:
        stream.seek(start)
        events = [
            json.loads(line)
            for line in stream
            if line.startswith(b'{"kind":"Event"') and line.endswith(b"\n")
        ]
    return [(event["auditID"], event) for event in events if event["user"].get("username") in users]


def _request(event):
    target = event.get("objectRef", {})
    where = {key: target.get(key, "") for key in ("resource", "subresource", "namespace", "name")}
    status = event.get("responseStatus", {}).get("code")
    return Request(event["verb"], event["requestURI"], user=event["user"]["username"], status=status, **where)
