"""A client that keeps calling a catalog, to show whether an update loses any call."""

import threading
import time

import grpc

from ..processes import wait_for


def list_packages(address, timeout=5):
    """Calls on a new connection.

    It shares no code with the collection, and reads names of under 128 bytes.
    """
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        return [
            reply[2:].decode()
            for reply in channel.unary_stream("/api.Registry/ListPackages")(b"", timeout=timeout)
        ]


class Traffic:
    """In a `with` block, lists the packages at `address` every 50 ms, for ten minutes at most.

    `answers` has the list that each successful call gave, and `failures` the error of each other call.
    """

    def __init__(self, address, interval=0.05):
        self.answers, self.failures = [], []
        self._address, self._interval = address, interval
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._call_until_done, daemon=True)

    def __enter__(self):
        """Waits for a first answer, because a new Service takes a moment to reach kube-proxy."""
        wait_for(self._call, f"an answer from {self._address}")
        self.failures.clear()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _call(self):
        try:
            self.answers.append(list_packages(self._address))
        except grpc.RpcError as error:
            self.failures.append(f"{error.code().name}: {error.details()}")
            return False
        return True

    def _call_until_done(self):
        deadline = time.monotonic() + 600
        while not self._done.wait(self._interval):
            if time.monotonic() > deadline:
                self.failures.append("the calls stopped after ten minutes")
                return
            self._call()
