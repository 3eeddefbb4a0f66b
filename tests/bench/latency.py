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


@contextlib.contextmanager
def delaying_proxy(port, round_trip):
    """Yields a port that leads to `port`, `round_trip` seconds away."""

    def relay(client, _address, _server):
        time.sleep(round_trip)  # TCP's own handshake
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            answers = threading.Thread(target=_forward, args=(upstream, client, round_trip / 2), daemon=True)
            answers.start()
            _forward(client, upstream, round_trip / 2)
            answers.join()

    with _Server(("127.0.0.1", 0), relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
