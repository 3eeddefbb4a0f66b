"""A stand-in for the programs in OLM's catalog images.

It runs inside pods, as the program that it is called by.

It answers Health/Check and Registry/ListPackages and nothing else, and it checks far less than the real
servers do. `push_catalog(behaviour=...)`, or the ConfigMap key `standIn`, makes it `crash`, `never-listen`,
answer `not-serving`, or run `out-of-memory`.
"""

import argparse
import http.client
import json
import os
import signal
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import yaml

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
KEYS = ("customResourceDefinitions", "clusterServiceVersions", "packages")
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def log(line):
    print(f"stand-in catalog: {line}", flush=True)


def die(line):
    log(line)
    sys.exit(1)


def read_configmap(namespace, name):
    context = ssl.create_default_context(cafile=f"{ACCOUNT}/ca.crt")
    api = http.client.HTTPSConnection(
        os.environ["KUBERNETES_SERVICE_HOST"],
        os.environ["KUBERNETES_SERVICE_PORT"],
        context=context,
        timeout=60,
    )
    with open(f"{ACCOUNT}/token") as token:
        api.request(
            "GET",
            f"/api/v1/namespaces/{namespace}/configmaps/{name}",
            headers={"Authorization": f"Bearer {token.read()}"},
        )
    response = api.getresponse()
    body = json.load(response)
    if response.status != 200:
        die(f"error getting configmap: {body['message']}")
    return body.get("data", {})


def configmap_server():
    parser = argparse.ArgumentParser()
    parser.add_argument("-c", required=True)
    parser.add_argument("-n", required=True)
    arguments = parser.parse_args()
    data = read_configmap(arguments.n, arguments.c)
    open("bundles.db", "w").close()  # The real server needs a writable working folder too.
    for key in KEYS:
        if key not in data:
            die(f"the ConfigMap has no key {key}")
    _, csvs, packages = (next(yaml.load_all(data[key], yaml.CSafeLoader), None) or [] for key in KEYS)
    known = {csv["metadata"]["name"] for csv in csvs}
    for channel in (channel for package in packages for channel in package["channels"]):
        if channel["currentCSV"] not in known:
            die(f"channel {channel['name']} names the unknown CSV {channel['currentCSV']}")
    serve({package.get("packageName", "") for package in packages}, data.get("standIn", "serve"))


def read_file_based_catalog(folder):
    """The packages and the behaviour. It reads JSON with one blob on each line, and no other form."""
    open("/tmp/opm-serve-cache", "w").close()  # The real server needs a writable /tmp too.
    packages, behaviour = [], "serve"
    for entry in os.scandir(folder):
        with open(entry.path) as file:  # Like the real server, this fails on a volume's link ..data.
            for blob in map(json.loads, file):
                packages += [blob["name"]] if blob["schema"] == "olm.package" else []
                behaviour = blob["name"] if blob["schema"] == "stand-in" else behaviour
    return packages, behaviour


def opm():
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["serve"])
    parser.add_argument("folder")
    parser.add_argument("--cache-dir")
    arguments = parser.parse_args()
    if arguments.cache_dir and not os.path.isdir(arguments.cache_dir):
        die(f"no cache in {arguments.cache_dir}")
    if not os.path.exists(f"{arguments.folder}/stand-in.json"):
        serve(*read_file_based_catalog(arguments.folder))
    with open(f"{arguments.folder}/stand-in.json") as file:
        catalog = json.load(file)
    time.sleep(catalog["delay"])
    serve(catalog["packages"], catalog["behaviour"])


def is_serving(port):
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        return channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=5) == SERVING


def grpc_health_probe():
    parser = argparse.ArgumentParser()
    parser.add_argument("-addr", default=":50051")
    parser.add_argument("-connect-timeout", default="1s")
    arguments, _ = parser.parse_known_args()
    port = arguments.addr.rpartition(":")[2]
    # Like the real probe, it keeps trying a closed port until the timeout.
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        grpc.channel_ready_future(channel).result(float(arguments.connect_timeout.removesuffix("s")))
    sys.exit(not is_serving(port))


def misbehave(behaviour):
    if behaviour == "crash":
        die("fatal: told to crash")
    if behaviour == "never-listen":
        signal.pause()
    if behaviour == "out-of-memory":
        hoard = b"x" * 512 * 2**20
        die(f"took {len(hoard)} bytes and was not killed: the pod needs a memory limit")


def package_message(name):
    text = name.encode()
    size = [len(text)] if len(text) < 128 else [len(text) % 128 + 128, len(text) // 128]
    return bytes([0x0A, *size]) + text if text else b""


def start_server(address, packages, health=SERVING):
    """Returns the server and its port."""
    check = grpc.unary_unary_rpc_method_handler(lambda *_: health)
    listing = grpc.unary_stream_rpc_method_handler(lambda *_: map(package_message, sorted(packages)))
    handlers = [
        grpc.method_handlers_generic_handler("grpc.health.v1.Health", {"Check": check}),
        grpc.method_handlers_generic_handler("api.Registry", {"ListPackages": listing}),
    ]
    server = grpc.server(ThreadPoolExecutor(4), handlers)
    port = server.add_insecure_port(address)
    server.start()
    return server, port


def serve(packages, behaviour):
    log(f"loading {len(packages)} packages")
    misbehave(behaviour)
    server, _ = start_server(
        "0.0.0.0:50051", packages, NOT_SERVING if behaviour == "not-serving" else SERVING
    )
    log("serving")
    server.wait_for_termination()


if __name__ == "__main__":
    # Like the real configmap-server, it drops its connections at once when told to end.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(2))
    {"configmap-server": configmap_server, "opm": opm, "grpc_health_probe": grpc_health_probe}[
        os.path.basename(sys.argv[0])
    ]()
