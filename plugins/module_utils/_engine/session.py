"""What outlives one run of a reconciler: the connections to its clusters."""

from __future__ import annotations

import threading
import time
from typing import Callable

from .._kube.client import Client
from .._kube.config import Connection
from .read import Reader


class Session:
    """Holds a client and a reader for each cluster, by its name in `clusters`.

    The task's own cluster has the name "".
    """

    def __init__(self) -> None:
        self.clients: dict[str, Client] = {}
        self.readers: dict[str, Reader] = {}
        self._lock = threading.Lock()

    def connect(self, cluster: str, connection: Callable[[], Connection]) -> Client:
        """Sends nothing. `connection` is called only the first time."""
        with self._lock:
            if cluster not in self.clients:
                client = self.new_client(cluster, connection())
                self.readers[cluster], self.clients[cluster] = Reader(client), client
            return self.clients[cluster]

    def new_client(self, cluster: str, connection: Connection) -> Client:
        return Client(connection)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        for client in list(self.clients.values()):
            client.close()
