"""Connections that are refused before anything is sent."""

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.config import (
    named_connection,
    task_connection,
)
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.module_utils._kube.files import Files

DEFAULTS = {"request_timeout": 30, "concurrency": 16}
HOST = "https://api.invalid"


def config(user=None, cluster=None, **fields):
    document = {
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": HOST, **(cluster or {})}}],
        "users": [{"name": "u", "user": user or {"token": "MARKER"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    }
    return {"kubeconfig": {**document, **fields}}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"host": "https://user:MARKER@api.invalid:port"}, "host: is not a URL"),
        ({"host": "https://user:1#MARKER@api.invalid"}, "host: is not a URL"),
        ({"host": HOST, "api_key": "MARKER\nX: y"}, "api_key: the token is empty, or holds"),
        ({"host": HOST, "password": "MARKER"}, "password: needs username"),
        ({"host": HOST, "client_cert": "MARKER" * 40}, "client_cert: must be the path"),
        ({"host": HOST, "client_cert": "/dev/null"}, "client_cert: is an empty file"),
        ({"host": HOST, "ca_cert": "/dev/null"}, "ca_cert: holds no PEM certificate"),
        ({"host": HOST, "ca_cert": "/dev/zero"}, "larger than the limit"),
        ({"host": HOST, "ca_cert": "a\0b"}, "ca_cert: is not a path"),
        ({"host": HOST, "impersonate_groups": ["a"]}, "needs impersonate_user"),
        ({"host": HOST, "impersonate_user": "a\r\nX: y"}, "line break"),
        ({"kubeconfig": 7}, "must be a path, a list of paths"),
        ({"kubeconfig": [{"token": "MARKER"}, "/dev/null"]}, "must be a path, a list of paths"),
        ({"kubeconfig": "/dev/null"}, "is empty or not a kubeconfig"),
        ({"kubeconfig": "- MARKER\n"}, "is not a kubeconfig"),
        ({**config(), "context": "other"}, "has no context named 'other'; it has c."),
        (config(**{"current-context": ""}), "set the option context"),
        (config(users={"u": "MARKER"}), "users must be a list"),
        (config(cluster={"server": None}), "(cluster c): is not a URL"),
        (config(cluster={"certificate-authority-data": "MARKER"}), "is not base64"),
        (config({"tokenFile": "MARKER"}), "tokenFile: names no file that exists"),
        (
            config({"client-certificate": "/dev/null", "client-key": "MARKER"}),
            "client-key: names no file that exists",
        ),
        (
            {"host": HOST, "client_cert": __file__, "client_key": "MARKER"},
            "client_key: names no file that exists",
        ),
        (config({"token": 1234}), "token must be text"),
        (config({"client-key": "-----BEGIN KEY-----MARKER"}), "client-key must be a path"),
        (config({"client-key-data": "TUFSS0VS"}), "no client certificate"),
        (config({"as": "me", "as-groups": "admins"}), "as-groups must be a list"),
        (config({"exec": {"args": ["MARKER"]}}), "exec needs a command"),
        (config({"exec": {"command": ["true", "MARKER"]}}), "The command is text"),
        (config({"exec": {"command": "true", "args": "MARKER"}}), "args and env are lists"),
        (config({"exec": {"command": "true", "env": {"TOKEN": "MARKER"}}}), "args and env are lists"),
        (config({"exec": {"command": "true", "env": ["TOKEN=MARKER"]}}), "each env entry a name"),
        (config({"exec": {"command": "true", "env": [{"name": "TOKEN=MARKER"}]}}), "env name with ="),
        (
            config({"auth-provider": {"name": "gcp", "config": {"access-token": "MARKER"}}}),
            "gke-gcloud-auth-plugin",
        ),
    ],
)
def test_the_error_names_the_field_and_no_credential(options, words):
    with pytest.raises(InvalidInput) as caught:
        task_connection({**DEFAULTS, **options}, {}, Files()).credentials()
    assert words in caught.value.message
    assert "MARKER" not in caught.value.message


@pytest.mark.parametrize("extensions", [True, ["text"], {"name": "other"}])
def test_malformed_extensions_do_not_stop_a_plugin(extensions):
    plugin = {"command": "echo", "args": ['{"status": {"token": "t"}}'], "provideClusterInfo": True}
    options = {**DEFAULTS, **config({"exec": plugin}, {"extensions": extensions})}
    assert task_connection(options, {}, Files()).credentials().authorization == "Bearer t"


def test_a_vaulted_file_that_only_a_variable_names(tmp_path):
    (tmp_path / "config").write_text("$ANSIBLE_VAULT;1.1;AES256\n3030\n")
    with pytest.raises(InvalidInput, match="is vaulted"):
        task_connection(DEFAULTS, {"KUBECONFIG": str(tmp_path / "config")}, Files())


def test_an_entry_of_clusters_takes_the_kubeconfig_of_its_task_but_never_of_the_environment():
    environ = {"KUBECONFIG": "/a", "HTTPS_PROXY": "proxy.invalid", "K8S_AUTH_API_KEY": "a"}
    connection = named_connection(
        "clusters[0].", {"context": "c"}, {**DEFAULTS, **config(), "api_key": "a"}, environ, Files()
    )
    assert (connection.server, connection.proxy, connection.credentials().authorization) == (
        HOST,
        "",
        "Bearer MARKER",
    )
    assert "MARKER" not in repr((connection, connection.credentials()))
    with pytest.raises(InvalidInput, match=r"clusters\[0\].context: needs kubeconfig"):
        named_connection("clusters[0].", {"context": "c"}, DEFAULTS, environ, Files())
