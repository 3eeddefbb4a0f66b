"""Exec credential plugins, and what credentials leave on disk."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from integration.connection.helpers import MASTERS, encoded, kubeconfig, refused, works
from integration.connection.servers import gateway, silent_server
from testbed.certs import Authority
from testbed.environment import STACK
from testbed.paths import COLLECTIONS
from testbed.ways import PLUGINS

API_VERSION = "client.authentication.k8s.io/v1"
PRINT_TOKEN = """printf '{"status": {"token": "%s"}}' "$TOKEN" """


def plugin(script, **fields):
    return {"exec": {"apiVersion": API_VERSION, "command": "sh", "args": ["-c", script], **fields}}


def test_a_plugin_beside_its_kubeconfig_runs_once_and_is_told_of_the_cluster(cluster, sync, tmp_path):
    (script := tmp_path / "login").write_text(
        f'#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$LOG"\n{PRINT_TOKEN}\n'
    )
    script.chmod(0o755)
    user = plugin(
        "", command="./login", env=[{"name": "TOKEN", "value": cluster.token}], provideClusterInfo=True
    )
    (tmp_path / "config").write_text(json.dumps(kubeconfig(cluster, user)))

    assert works(sync(kubeconfig=tmp_path / "config", env={"LOG": tmp_path / "log", "TOKEN": "outranked"}))
    told = {"server": cluster.url, "certificate-authority-data": encoded(cluster.ca_cert)}
    request = {
        "apiVersion": API_VERSION,
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": told},
    }
    assert [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()] == [request]


@pytest.mark.connection
def test_a_rejected_certificate_is_replaced_by_the_plugin(cluster, sync, tmp_path):
    pairs = [Authority(tmp_path).issue("stale"), cluster.ca.issue("plugin-user", groups=MASTERS)]
    for name, pair in zip(("now", "next"), pairs, strict=True):
        status = {
            "clientCertificateData": Path(pair.cert).read_text(),
            "clientKeyData": Path(pair.key).read_text(),
        }
        (tmp_path / name).write_text(json.dumps({"status": status}))
    with cluster.requests("plugin-user") as seen:
        assert works(sync(kubeconfig=kubeconfig(cluster, plugin(f"cd {tmp_path}; cat now; cp next now"))))
    assert len(seen.writes) == 1


def test_a_token_that_expires_during_the_run_is_renewed_once(cluster, sync, tmp_path):
    script = f"echo >> {tmp_path}/runs; TOKEN=token-$(grep -c '' {tmp_path}/runs); {PRINT_TOKEN}"
    with gateway(cluster, lambda header: header == "Bearer token-2" or len(front.seen) == 1) as front:
        assert works(sync(kubeconfig=kubeconfig(cluster, plugin(script), server=front.url)))
    assert set(front.seen) == {"Bearer token-1", "Bearer token-2"}
    assert (tmp_path / "runs").read_text() == "\n\n"


@pytest.mark.one_way
@pytest.mark.parametrize(
    ("user", "words"),
    [
        (plugin("echo MARKER; echo MARKER >&2; exit 3"), "sh ended with exit code 3"),
        (plugin("echo MARKER"), "printed no ExecCredential"),
        (
            plugin("""echo '{"status": {"clientCertificateData": 1, "clientKeyData": "MARKER"}}'"""),
            "printed no ExecCredential",
        ),
        (
            plugin("", command="no-such-login --secret=MARKER", installHint="Install\nit with brew."),
            "Install it with brew.",
        ),
    ],
)
def test_a_failing_plugin_sends_no_anonymous_request(cluster, sync, user, words):
    with gateway(cluster, lambda _header: True) as front:
        result = sync(kubeconfig=kubeconfig(cluster, user, server=front.url))
    assert words in refused(result, "CredentialsFailed")
    assert "MARKER" not in json.dumps(result)
    assert front.seen == []


def test_a_hanging_plugin_is_stopped(cluster, sync):
    result = sync(kubeconfig=kubeconfig(cluster, plugin("exec sleep 600")), request_timeout=0.2)
    assert "gave no answer in 0.2 s" in refused(result, "CredentialsFailed")


def test_no_key_is_on_disk_while_a_run_is_connected_or_after_it_is_killed(cluster, rules, tmp_path):
    pair = cluster.ca.issue("killed-user")
    user = {"client-certificate-data": encoded(pair.cert), "client-key-data": encoded(pair.key)}
    with silent_server() as (url, listener):
        arguments = {
            "rules": rules,
            "kubeconfig": kubeconfig(cluster, user, server=url.replace("http", "https")),
        }
        env = {**os.environ, "PYTHONPATH": str(COLLECTIONS), "TMPDIR": str(tmp_path), "HOME": str(tmp_path)}
        command = [STACK / "python", "-m", f"{PLUGINS}.modules.resource_sync"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=env, cwd=tmp_path, text=True) as process:
            with process.stdin:
                json.dump({"ANSIBLE_MODULE_ARGS": arguments}, process.stdin)
            with contextlib.closing(listener.accept()[0]):
                while_connected = list(tmp_path.iterdir())
                process.kill()
    assert while_connected == list(tmp_path.iterdir()) == []
