"""The least that a fan-out can cost: a write for each copy, on 16 connections, with no check and no labels.

It takes the arguments that library-go's build takes, and copies the first rule's source.
"""

import http.client
import json
import os
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONNECTIONS = 16

rules = json.loads(Path(sys.argv[1]).read_text())
config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
cluster = config["clusters"][0]["cluster"]
tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
headers = {
    "Authorization": f"Bearer {config['users'][0]['user']['token']}",
    "Content-Type": "application/json",
}
thread = threading.local()


def send(method, path, body=None):
    if not hasattr(thread, "connection"):
        thread.connection = http.client.HTTPSConnection(
            cluster["server"].removeprefix("https://"), context=tls
        )
    thread.connection.request(method, path, body, headers)
    return thread.connection.getresponse()


def write(destination, data):
    secrets = f"/api/v1/namespaces/{destination['namespace']}/secrets"
    body = json.dumps({"metadata": destination, "data": data}).encode()
    for method, path in (("PUT", f"{secrets}/{destination['name']}"), ("POST", secrets)):
        response = send(method, path, body)
        text = response.read()
        if response.status < 300:
            return
    raise RuntimeError(text)


secrets = "/api/v1/namespaces/{namespace}/secrets?fieldSelector=metadata.name={name}".format(
    **rules[0]["source"]
)
listed = json.load(send("GET", secrets))
with ThreadPoolExecutor(CONNECTIONS) as pool:

    def copy(source):
        list(pool.map(lambda rule: write(rule["destination"], source["data"]), rules))

    copy(listed["items"][0])
    for line in send("GET", f"{secrets}&watch=true&resourceVersion={listed['metadata']['resourceVersion']}"):
        copy(json.loads(line)["object"])
