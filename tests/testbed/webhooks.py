"""Real admission webhooks, which the test process serves on loopback and the API server calls."""

import base64
import copy
import json
import ssl
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .manifests import configmap
from .processes import wait_for

_PROBE = "webhook-probe"


@dataclass
class Verdict:
    """What a validating webhook answers. With a `refusal`, the request is denied with that message."""

    refusal: str = ""
    code: int = 400
    reason: str = ""
    warnings: list[str] = field(default_factory=list)


def mutating(cluster, namespaces, mutate, resources=("secrets", "configmaps")):
    """A context manager.

    `mutate(obj)` changes, in place, each object that is created or updated in these namespaces.
    """

    def respond(request):
        changed = copy.deepcopy(request["object"])
        mutate(changed)
        patch = [{"op": "add", "path": f"/{key}", "value": value} for key, value in changed.items()]
        patch += [{"op": "remove", "path": f"/{key}"} for key in request["object"].keys() - changed.keys()]
        return {
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
        }

    return _webhook(cluster, "Mutating", namespaces, resources, ["CREATE", "UPDATE"], respond)


def validating(cluster, namespaces, judge, resources=("secrets", "configmaps")):
    """A context manager.

    `judge(request)` gets each AdmissionRequest, deletions too, and returns a `Verdict` or None.
    """

    def respond(request):
        verdict = judge(request) or Verdict()
        status = {"message": verdict.refusal, "code": verdict.code, "reason": verdict.reason}
        return {
            "allowed": not verdict.refusal,
            "warnings": verdict.warnings,
            **({"status": status} if verdict.refusal else {}),
        }

    return _webhook(cluster, "Validating", namespaces, resources, ["CREATE", "UPDATE", "DELETE"], respond)


@contextmanager
def _webhook(cluster, kind, namespaces, resources, operations, respond):
    """Yields the webhook's name once the API server calls it."""
    called, closing = threading.Event(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1

        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            called.set()
            concerned = (
                request["resource"]["resource"] in resources
                and request.get("name") != _PROBE
                and not closing.is_set()
            )
            response = respond(request) if concerned else {"allowed": True}
            body = json.dumps({**review, "response": {"uid": request["uid"], **response}}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_arguments):
            pass

    pair = cluster.ca.issue("webhook", hosts=["127.0.0.1"])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pair.cert, pair.key)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.request_queue_size = 128
    server.server_bind()
    server.server_activate()
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()

    name = f"hook-{uuid.uuid4().hex[:8]}.example.com"
    selector = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(namespaces)}
    webhook = {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}/",
            "caBundle": base64.b64encode(Path(cluster.ca.cert).read_bytes()).decode(),
        },
        "namespaceSelector": {"matchExpressions": [selector]},
        # ConfigMaps are always included, because the probe is one.
        "rules": [
            {
                "apiGroups": ["*"],
                "apiVersions": ["*"],
                "operations": operations,
                "resources": sorted({*resources, "configmaps"}),
            }
        ],
    }
    manifest = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": f"{kind}WebhookConfiguration"}
    path = cluster.api.path(cluster.api.add({**manifest, "metadata": {"name": name}, "webhooks": [webhook]}))

    def is_called():
        called.clear()
        cluster.api.add(configmap(namespaces[0], _PROBE, {}), dryRun="All")
        return called.is_set()

    try:
        wait_for(is_called, "the API server to call the webhook")
        yield name
    finally:
        closing.set()
        cluster.api.delete(path)
        wait_for(lambda: not is_called(), "the API server to forget the webhook")
        server.shutdown()
        server.server_close()
