import base64
import json
import secrets
import shutil
from pathlib import Path

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube import config as connection

from integration.connection.helpers import MASTERS, kubeconfig, refused, works
from integration.connection.servers import basic, closed_port, gateway
from testbed.manifests import rule


@pytest.mark.core
def test_host_and_token(cluster, sync):
    assert works(
        sync(host=cluster.url + "/", api_key=f"Bearer {cluster.token}\n", ssl_ca_cert=cluster.ca_cert)
    )


@pytest.mark.connection
def test_client_certificate_options_replace_the_identity_of_a_kubeconfig(cluster, sync):
    pair = cluster.ca.issue("option-user", groups=MASTERS)
    with cluster.requests("option-user") as seen:
        assert works(
            sync(
                kubeconfig=kubeconfig(cluster, {"token": "wrong"}), client_cert=pair.cert, client_key=pair.key
            )
        )
    assert len(seen.writes) == 1


@pytest.mark.one_way
def test_a_token_is_not_outranked_by_the_certificate_of_a_kubeconfig(cluster, sync):
    pair = cluster.ca.issue("admin-by-certificate", groups=MASTERS)
    config = kubeconfig(cluster, {"client-certificate": pair.cert, "client-key": pair.key})
    refused(sync(kubeconfig=config, api_key="wrong-token"), "Unauthorized")


@pytest.mark.connection
def test_basic_authentication(cluster, sync):
    with gateway(cluster, lambda header: header == basic("jörg:p@ss/w:rd")) as front:
        assert works(sync(host=front.url, username="jörg", password="p@ss/w:rd"))
        assert works(sync(host=front.url.replace("//", "//j%C3%B6rg:p%40ss%2Fw%3Ard@")))


@pytest.mark.connection
def test_the_kubeconfig_of_an_ansible_operator(cluster, sync, tmp_path):
    owner = base64.urlsafe_b64encode(
        json.dumps({"kind": "Sync", "name": "one?", "uid": "1"}).encode()
    ).decode()
    with (
        gateway(cluster, lambda header: header == basic(f"{owner}:unused")) as front,
        closed_port() as nowhere,
    ):
        server = f"http://{owner}@localhost:{front.server_port}"
        user = {"username": owner, "password": "unused"}
        config = kubeconfig(
            cluster, user, server=server, certificate_authority_data=None, insecure_skip_tls_verify=True
        )
        (path := tmp_path / "config").write_text(json.dumps(config))
        assert works(
            sync(
                env={
                    "K8S_AUTH_KUBECONFIG": path,
                    "KUBECONFIG": path,
                    "HTTP_PROXY": nowhere,
                    "HTTPS_PROXY": nowhere,
                }
            )
        )


def test_in_a_pod_the_service_account_is_used_only_without_a_kubeconfig(
    spare_clusters, cluster, sync, rules, way, tmp_path, monkeypatch
):
    account = cluster.user(roles={rules[0]["source"]["namespace"]: [rule("get list create", "secrets")]})
    mounted = {"token": account.token, "ca.crt": Path(cluster.ca_cert).read_text()}
    # A test cannot write where a pod has these files, so each way is given them by a side door.
    parcel = {
        "_reconcile_kube": {
            "files": {f"{connection.SERVICE_ACCOUNT_DIR}/{name}": text for name, text in mounted.items()}
        }
    }
    for name, text in mounted.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(connection, "SERVICE_ACCOUNT_DIR", str(tmp_path))
    env = {"KUBERNETES_SERVICE_HOST": cluster.address, "KUBERNETES_SERVICE_PORT": cluster.port}
    given = parcel if way == "module" else {}
    with cluster.requests(account.name) as seen:
        result = sync(env=env, **given)
    assert works(result) and len(seen.writes) == 1
    servers = [result.get("server")]

    # As for kubectl, a kubeconfig outranks the pod's own account.
    (other,) = spare_clusters(1)
    (tmp_path / ".kube").mkdir()
    shutil.copy(other.kubeconfig, tmp_path / ".kube/config")
    for chosen in ({"KUBECONFIG": other.kubeconfig}, {"HOME": tmp_path}):
        with cluster.requests(account.name) as seen:
            result = sync(env={**env, **chosen}, **given)
        assert seen.all == []
        servers.append(result["server"])
    assert servers == [cluster.url, other.url, other.url]


@pytest.mark.core
@pytest.mark.connection
def test_impersonation(cluster, sync):
    assert 'User "zoë" cannot get' in refused(
        sync(kubeconfig=cluster.kubeconfig, impersonate_user="zoë"), "Forbidden"
    )
    assert works(
        sync(kubeconfig=cluster.kubeconfig, impersonate_user="zoë", impersonate_groups=["a", *MASTERS, "z"])
    )


@pytest.mark.one_way
def test_impersonation_from_a_kubeconfig(cluster, sync):
    user = {
        "token": cluster.token,
        "as": "zoe",
        "as-uid": "7",
        "as-user-extra": {"example.com/why": ["a", "b"]},
    }
    assert 'User "zoe"' in refused(sync(kubeconfig=kubeconfig(cluster, user)), "Forbidden")
    assert works(sync(kubeconfig=kubeconfig(cluster, {**user, "as-groups": MASTERS})))


def test_the_variables_of_awx_are_used_for_their_own_server_and_never_for_another(
    cluster, module, sync, rules
):
    awx = {"K8S_AUTH_HOST": cluster.url, "K8S_AUTH_API_KEY": cluster.token, "K8S_AUTH_VERIFY_SSL": "False"}
    assert works(sync(env=awx))

    own = secrets.token_hex()
    with gateway(
        cluster, lambda header: header == f"Bearer {own}", cluster.ca.issue("b", hosts=["127.0.0.1"])
    ) as b:
        refused(sync(env=awx, host=b.url, api_key=own), "TLSError")
        refused(sync(env=awx, host=b.url, ca_cert=cluster.ca_cert), "Unauthorized")
        assert works(sync(env=awx, kubeconfig=kubeconfig(cluster, {"token": own}, server=b.url)))
        rules[0]["destination"]["clusters"] = ["b"]
        refused(
            sync(env=awx, clusters=[{"name": "b", "host": b.url, "ca_cert": cluster.ca_cert}]), "Unauthorized"
        )
    assert set(b.seen) == {None, f"Bearer {own}"}


@pytest.mark.one_way
@pytest.mark.parametrize(
    "user", [{"token": "MARKER"}, {"username": "me", "password": "MARKER"}], ids=["token", "password"]
)
def test_no_credential_goes_over_plain_http_beyond_loopback(cluster, sync, user):
    server = "http://cluster.invalid"  # Only our own proxy is ever told this name.
    with gateway(cluster, lambda _header: True, prefix=server) as proxy:
        result = sync(kubeconfig=kubeconfig(cluster, user, server=server), proxy=proxy.url)
    assert "in clear text. Use https://" in refused(result, "InvalidInput")
    assert proxy.seen == []
