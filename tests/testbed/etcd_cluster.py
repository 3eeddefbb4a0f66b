"""Real etcd clusters over TLS. Each member has a loopback address of its own, and etcd's usual ports."""

import random
import shutil
import signal
import socket
import ssl
import threading
from contextlib import ExitStack, contextmanager, suppress

import urllib3

from .certs import Authority
from .processes import Server, scratch_dir, wait_for
from .programs import ETCD, etcd_program

CLIENT_PORT, PEER_PORT, RELAYED_PEER_PORT = 2379, 2380, 2382


class EtcdMember:
    def __init__(self, name, address, port=CLIENT_PORT):
        self.name, self.address = name, address
        self.url, self.peer_url = f"https://{address}:{port}", f"http://{address}:{PEER_PORT}"
        self.server = None


class Gateway(urllib3.PoolManager):
    """A client of the JSON gateway of any member that has a `url`."""

    def __init__(self, ca, client, **options):
        tls = ssl.create_default_context(cafile=ca.cert)
        tls.load_cert_chain(client.cert, client.key)
        super().__init__(ssl_context=tls, retries=False, **options)

    def call(self, member, path, request):
        """The member's answer, or None if it gave none or refused."""
        try:
            response = self.request("POST", f"{member.url}/v3/{path}", json=request)
        except urllib3.exceptions.HTTPError:
            return None
        return response.json() if response.status == 200 else None


class EtcdCluster:
    """Use it in a `with` block, or call start() and stop(). `options` is its `etcd` option."""

    def __init__(self, names=("m0", "m1", "m2"), *, ca=None, addresses=None, port=CLIENT_PORT, version=ETCD):
        self.version = version
        self.directory = scratch_dir("etcd")
        self.ca = ca or Authority(self.directory, "etcd-ca")
        self.client = self.ca.issue("client")
        chance = random.SystemRandom()
        subnet = f"127.{chance.randrange(2, 255)}.{chance.randrange(256)}"
        self._addresses = (f"{subnet}.{host}" for host in range(1, 255))
        self.members = [
            EtcdMember(name, address, port)
            for name, address in zip(names, addresses or self._addresses, strict=False)
        ]
        self._gateway = Gateway(self.ca, self.client, timeout=2)
        self.call = self._gateway.call

    @property
    def credentials(self):
        return {"ca_cert": self.ca.cert, "client_cert": self.client.cert, "client_key": self.client.key}

    @property
    def options(self):
        return {"endpoints": [member.url for member in self.members], **self.credentials}

    def spare_address(self):
        return next(self._addresses)

    def start(self):
        for member in self.members:
            self._launch(member, self.members, "new")
        self.wait_until_healthy()
        return self

    def stop(self):
        for member in self.members:
            member.server.stop()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def wait_until_healthy(self, members=None):
        for member in members or self.members:
            member.server.wait_until(lambda member=member: self.call(member, "kv/range", {"key": "AA=="}))

    @contextmanager
    def stopped(self, *indexes):
        """Kills those members for the length of the block."""
        with self._disturbed(indexes, Server.stop, Server.start):
            yield

    @contextmanager
    def frozen(self, *indexes):
        """Suspends those members for the length of the block. Their ports still accept connections."""
        with self._disturbed(
            indexes,
            lambda server: server.process.send_signal(signal.SIGSTOP),
            lambda server: server.process.send_signal(signal.SIGCONT),
        ):
            yield

    @contextmanager
    def extra_member(self, name, *, learner, started=True):
        """Adds a member for the length of the block."""
        member = EtcdMember(name, self.spare_address())
        request = {"peerURLs": [member.peer_url], "isLearner": learner}
        added = wait_for(
            lambda: self.call(self.members[0], "cluster/member/add", request), f"{name} to be added"
        )
        try:
            if started:
                self._launch(member, [*self.members, member], "existing")
                member.server.wait_until(
                    lambda: self.call(member, "kv/range", {"key": "AA==", "serializable": True})
                )
            yield member
        finally:
            if member.server:
                member.server.stop()
            removal = {"ID": added["member"]["ID"]}
            wait_for(
                lambda: self.call(self.members[0], "cluster/member/remove", removal), f"{name} to be removed"
            )

    @contextmanager
    def alarm(self, name, index):
        """Raises CORRUPT or NOSPACE in the name of that member, for the length of the block."""
        member_id = wait_for(lambda: self.call(self.members[index], "maintenance/status", {}), "a status")[
            "header"
        ]["member_id"]

        def send(action):
            request = {"action": action, "memberID": member_id, "alarm": name}
            wait_for(
                lambda: self.call(self.members[index], "maintenance/alarm", request), f"{name} to change"
            )
            self.wait_until_healthy(
                [member for member in self.members if member.server.process.poll() is None]
            )

        send("ACTIVATE")
        try:
            yield
        finally:
            send("DEACTIVATE")

    def reports_health(self, member):
        try:
            return self._gateway.request("GET", f"{member.url}/health").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    @contextmanager
    def _disturbed(self, indexes, disturb, restore):
        victims = [self.members[index] for index in indexes]
        others = [member for member in self.members if member not in victims]
        for member in victims:
            disturb(member.server)
        try:
            if len(others) > len(victims):
                self.wait_until_healthy(others)
            yield
        finally:
            for member in victims:
                restore(member.server)
            self.wait_until_healthy()

    def _launch(self, member, members, state):
        member.server = Server(
            self.command(member, members, state), self.directory / f"{member.name}.log"
        ).start()

    def command(self, member, members, state="new", *, server_only=False):
        # etcd's JSON gateway calls its own gRPC port with the server's certificate.
        serving = self.ca.issue(member.name, hosts=[member.address, "127.0.0.1"], server_only=server_only)
        return [
            etcd_program(self.version),
            f"--name={member.name}",
            f"--data-dir={self.directory / member.name}",
            f"--listen-client-urls={member.url}",
            f"--advertise-client-urls={member.url}",
            f"--listen-peer-urls={member.peer_url}",
            f"--initial-advertise-peer-urls={member.peer_url}",
            f"--initial-cluster={','.join(f'{one.name}={one.peer_url}' for one in members)}",
            f"--initial-cluster-state={state}",
            f"--cert-file={serving.cert}",
            f"--key-file={serving.key}",
            f"--trusted-ca-file={self.ca.cert}",
            "--client-cert-auth",
            "--heartbeat-interval=50",
            "--election-timeout=500",
            "--pre-vote",
            "--strict-reconfig-check=false",
            "--unsafe-no-fsync",
        ]


class RelayedEtcdCluster(EtcdCluster):
    """Its members reach each other through relays, which can hold back one member's traffic."""

    def start(self):
        self._sockets, self._flowing, self._victim = ExitStack(), threading.Event(), (None, b"")
        self._flowing.set()
        for member in self.members:
            listener = self._sockets.enter_context(socket.create_server((member.address, PEER_PORT)))
            self._sockets.callback(listener.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=self._accept, args=(listener, member), daemon=True).start()
        return super().start()

    def stop(self):
        super().stop()
        self._sockets.close()

    def command(self, member, *arguments, **options):
        listen = f"--listen-peer-urls=http://{member.address}:{RELAYED_PEER_PORT}"
        flags = super().command(member, *arguments, **options)
        return [listen if str(flag).startswith("--listen-peer-urls") else flag for flag in flags]

    @contextmanager
    def lagging(self, index):
        """For the length of the block, that member answers clients but gets no entries from the others."""
        member = self.members[index]
        status = wait_for(lambda: self.call(member, "maintenance/status", {}), "a status")
        self._victim = member, f"X-Server-From: {int(status['header']['member_id']):x}".encode()
        with self._disturbed([index], lambda _: self._flowing.clear(), lambda _: self._flowing.set()):
            yield

    def _accept(self, listener, member):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(listener.accept()[0], member), daemon=True).start()

    def _relay(self, caller, member):
        with (
            suppress(OSError),
            caller,
            socket.create_connection((member.address, RELAYED_PEER_PORT)) as callee,
        ):
            head = caller.recv(4096, socket.MSG_PEEK)  # The first request names the member that calls.
            threading.Thread(target=self._copy, args=(callee, caller, member, head), daemon=True).start()
            self._copy(caller, callee, member, head)

    def _copy(self, source, destination, member, head):
        with suppress(OSError):
            while data := source.recv(65536):
                victim, its_header = self._victim
                if member is victim or its_header in head:
                    self._flowing.wait()
                destination.sendall(data)
        with suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)
