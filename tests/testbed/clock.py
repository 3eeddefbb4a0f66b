"""Times changes with a plain watch on all Secrets, as any other client of the cluster would see them."""

import json
import threading
import time
from concurrent.futures import Future

import urllib3

from .manifests import secret_text


class Clock:
    def __init__(self, cluster):
        version = cluster.api.get("/api/v1/secrets", limit=1)["metadata"]["resourceVersion"]
        self._events = urllib3.PoolManager(ca_certs=cluster.ca_cert).request(
            "GET",
            f"{cluster.url}/api/v1/secrets?watch=true&timeoutSeconds=86400&resourceVersion={version}",
            headers={"Authorization": f"Bearer {cluster.admin_token}"},
            preload_content=False,
        )
        self._expected = {}
        threading.Thread(target=self._follow, daemon=True).start()

    def expect(self, name, namespaces, token):
        """A future of the moment by which the Secret `name` has shown `token` in all of `namespaces`."""
        shown = Future()
        self._expected[name] = (set(namespaces), token, shown)
        return shown

    def _follow(self):
        unfinished = b""
        try:
            for chunk in self._events.read_chunked():
                now = time.perf_counter()
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    self._note(json.loads(line), now)
        except urllib3.exceptions.ProtocolError:
            return  # The server has stopped.

    def _note(self, event, now):
        secret = event["object"]
        if event["type"] == "ERROR":
            raise RuntimeError(f"The clock's watch has ended: {secret['message']}")
        missing, token, shown = self._expected.get(secret["metadata"]["name"], (None, None, None))
        if missing and event["type"] != "DELETED" and secret_text(secret)["token"] == token:
            missing.discard(secret["metadata"]["namespace"])
            if not missing:
                shown.set_result(now)
