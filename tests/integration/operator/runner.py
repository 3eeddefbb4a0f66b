"""Runs a playbook as ansible-operator does, but with no cache and no watches."""

import base64
import json
import os
import subprocess

import urllib3

from integration.operator.project import USER, Image
from testbed.processes import Server, free_port, scratch_dir
from testbed.programs import program

PROXY_USER = (
    "operator-proxy"  # It acts as the operator's service account, whose name is too long for a certificate.
)


def _unsafe(value):
    if isinstance(value, dict):
        return {key: _unsafe(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unsafe(item) for item in value]
    return {"__ansible_unsafe": value} if isinstance(value, str) else value


class Runner:
    def __init__(self, cluster):
        self._api, self._image, self._port = cluster.api, Image("cluster-operator"), free_port()
        # With a certificate, the server overlooks the basic credentials that kubectl passes on.
        pair = cluster.ca.issue(PROXY_USER, groups=["system:masters"])
        identity = cluster.write_kubeconfig(
            PROXY_USER, {"client-certificate": pair.cert, "client-key": pair.key, "as": USER}
        )
        command = [
            program("kubectl"),
            f"--kubeconfig={identity}",
            "proxy",
            "--address=127.0.0.1",
            f"--port={self._port}",
        ]
        self.proxy = Server(command, cluster.directory / "proxy.log").start()
        self.proxy.wait_until(self._answers)

    def _answers(self):
        try:
            return (
                urllib3.request("GET", f"http://127.0.0.1:{self._port}/version", retries=False).status == 200
            )
        except urllib3.exceptions.HTTPError:
            return False

    def __call__(self, path):
        """Reconciles the resource once, and returns the exit code and all that the run printed or stored."""
        obj, folder = self._api.get(path), scratch_dir("runner")
        name, variable = obj["metadata"]["name"], f"_reconcile_kube_{obj['kind'].lower()}"
        variables = {**obj["spec"], variable: obj, f"{variable}_spec": obj["spec"]}
        files = {
            "env/extravars": json.dumps(
                {**_unsafe(variables), "ansible_operator_meta": {"namespace": "", "name": name}}
            ),
            "inventory/hosts": "localhost ansible_connection=local "
            "ansible_python_interpreter={{ansible_playbook_python}}",
            "project/kubeconfig": json.dumps(self._kubeconfig(obj)),
        }
        for relative, text in files.items():
            (folder / relative).parent.mkdir()
            (folder / relative).write_text(text)
        connection = dict.fromkeys(("KUBECONFIG", "K8S_AUTH_KUBECONFIG"), str(folder / "project/kubeconfig"))
        playbook = self._image.home / self._image.watches[obj["kind"]]["playbook"]
        done = subprocess.run(
            ["ansible-runner", "run", folder, "-p", playbook, "-vvvv"],
            env={"PATH": os.environ["PATH"], **self._image.env, **connection},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        stored = (file.read_text() for file in (folder / "artifacts").rglob("*") if file.is_file())
        return done.returncode, "\n".join([done.stdout, done.stderr, *stored])

    def _kubeconfig(self, obj):
        owner = {
            "apiVersion": obj["apiVersion"],
            "kind": obj["kind"],
            **{key: obj["metadata"][key] for key in ("name", "uid")},
        }
        user = base64.urlsafe_b64encode(json.dumps({**owner, "Namespace": ""}).encode()).decode()
        server = {"insecure-skip-tls-verify": True, "server": f"http://{user}@127.0.0.1:{self._port}"}
        return {
            "clusters": [{"name": "proxy-server", "cluster": server}],
            "contexts": [
                {
                    "name": "/proxy-server",
                    "context": {"cluster": "proxy-server", "user": "admin/proxy-server"},
                }
            ],
            "current-context": "/proxy-server",
            "users": [{"name": "admin/proxy-server", "user": {"username": user, "password": "unused"}}],
        }
