"""A loopback TCP proxy that makes a local server seem far away."""

import contextlib
import queue
import socket
import socketserver
import threading
import time


def _forward(source, sink, delay):
    """Chunks are delayed side by side, as on a long wire, so that throughput stays the same."""
    in_flight = queue.SimpleQueue()

    def receive():
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 18):
                in_flight.put((time.monotonic() + delay, chunk))
        in_flight.put(None)

    threading.Thread(target=receive, daemon=True).start()
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for due, chunk in iter(in_flight.get, None):
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class Wire:
    """Makes servers seem `round_trip` seconds away."""

    def __init__(self, round_trip):
        self._round_trip = round_trip

    @contextlib.contextmanager
    def undelayed(self):
        """For runs that are not timed. It holds for the connections that the block opens."""
        usual, self._round_trip = self._round_trip, 0
        try:
            yield
        finally:
            self._round_trip = usual

    @contextlib.contextmanager
    def proxy(self, address, port, listen_port=0):
        """Yields another port of `address`, which leads to `port`."""

        def relay(client, _address, _server):
            one_way = self._round_trip / 2
            time.sleep(2 * one_way)  # TCP's own handshake
            with socket.create_connection((address, port)) as upstream:
                answers = threading.Thread(target=_forward, args=(upstream, client, one_way), daemon=True)
                answers.start()
                _forward(client, upstream, one_way)
                answers.join()

        with _Server((address, listen_port), relay) as server:
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                yield server.server_address[1]
            finally:
                server.shutdown()
