"""The way to the server: TLS, proxies and paging, and the sentence for each way that it can be barred."""

from contextlib import closing

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube import client
from ansible_collections.reconcile.kube.plugins.module_utils._kube.config import task_connection
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import ApiError
from ansible_collections.reconcile.kube.plugins.module_utils._kube.files import Files
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import CONFIG_MAP, Ref

from integration.connection.helpers import kubeconfig, refused, works
from integration.connection.servers import basic, closed_port, gateway, http_proxy, silent_server, socks_proxy
from testbed.certs import Authority

pytestmark = pytest.mark.connection
# Only the proxy is ever told this name.
FAR_AWAY = "cluster.invalid:6443"


@pytest.mark.one_way
def test_the_name_in_the_certificate_is_checked(cluster, sync):
    with gateway(cluster, lambda _header: True, cluster.ca.issue("named", hosts=["api.invalid"])) as front:
        assert "is not trusted" in refused(sync(kubeconfig=kubeconfig(cluster, server=front.url)), "TLSError")
        refused(
            sync(kubeconfig=kubeconfig(cluster, server=front.url, tls_server_name="other.invalid")),
            "TLSError",
        )
        assert front.seen == []
        assert works(sync(kubeconfig=kubeconfig(cluster, server=front.url, tls_server_name="api.invalid")))


@pytest.mark.one_way
def test_whom_to_trust(cluster, sync, tmp_path):
    token, stranger = {"host": cluster.url, "api_key": cluster.token}, Authority(tmp_path).cert
    insecure = kubeconfig(cluster, certificate_authority_data=None, insecure_skip_tls_verify=True)
    assert works(sync(kubeconfig=insecure))
    assert works(sync(**token, validate_certs=False))
    assert works(sync(**token, env={"SSL_CERT_FILE": cluster.ca_cert}))
    refused(sync(kubeconfig=insecure, validate_certs=True), "TLSError")
    refused(sync(kubeconfig=insecure, ca_cert=stranger), "TLSError")
    refused(sync(**token, ca_cert=stranger, env={"SSL_CERT_FILE": cluster.ca_cert}), "TLSError")


def test_the_proxy_of_the_environment_with_a_login(cluster, sync):
    config = kubeconfig(cluster, server=f"https://{FAR_AWAY}", tls_server_name="localhost")
    with http_proxy(cluster, "me:p@ss") as proxy:
        assert works(sync(kubeconfig=config, env={"https_proxy": proxy.url.replace("//", "//me:p%40ss@")}))
    assert {(target, headers["Authorization"]) for target, headers in proxy.seen} == {(FAR_AWAY, None)}


@pytest.mark.one_way
def test_a_proxy_that_speaks_tls_is_verified(cluster, sync, tmp_path):
    company = Authority(tmp_path)
    with http_proxy(cluster, pair=company.issue("proxy", hosts=["localhost"])) as proxy:
        options = {"kubeconfig": cluster.kubeconfig, "proxy": f"https://localhost:{proxy.server_port}"}
        assert "or of its proxy" in refused(sync(**options), "TLSError")
        assert proxy.seen == []
        assert works(sync(**options, env={"SSL_CERT_FILE": company.cert}))


@pytest.mark.one_way("in-process")
def test_a_socks_proxy_gets_the_login_and_resolves_the_name(cluster, sync):
    config = kubeconfig(cluster, server=f"https://{FAR_AWAY}", tls_server_name="localhost")
    with socks_proxy(cluster) as proxy:
        assert works(sync(kubeconfig=config, proxy=f"socks5://me:p%40ss@127.0.0.1:{proxy.server_port}"))
    assert set(proxy.seen) == {("me:p@ss", FAR_AWAY)}


@pytest.mark.one_way
def test_a_proxy_passes_on_plain_requests(cluster, sync):
    with gateway(
        cluster, basic("me:secret").__eq__, prefix=f"http://{FAR_AWAY}", reads="Proxy-Authorization"
    ) as proxy:
        assert works(sync(host=f"http://{FAR_AWAY}", proxy=proxy.url.replace("//", "//me:secret@")))


@pytest.mark.one_way
def test_a_server_under_a_path(cluster, sync):
    with gateway(cluster, lambda _header: True, prefix="/k8s/clusters/z%C3%BCrich") as front:
        assert works(sync(host=f"{front.url}/k8s/clusters/zürich/"))


@pytest.mark.one_way
def test_proxy_options(cluster, sync):
    with http_proxy(cluster, "me:secret") as proxy:
        headers = {"proxy_basic_auth": "me:secret", "user_agent": "night job"}
        assert works(sync(kubeconfig=kubeconfig(cluster, proxy_url=proxy.url), proxy_headers=headers))
        assert {headers["User-Agent"] for _target, headers in proxy.seen} == {"night job"}

        wrong = proxy.url.replace("//", "//me:MARKER@")
        message = refused(
            sync(kubeconfig=cluster.kubeconfig, proxy=wrong, request_timeout=0.3), "Unreachable"
        )
        assert "through the proxy" in message and "MARKER" not in message

        proxy.seen.clear()
        assert works(
            sync(kubeconfig=cluster.kubeconfig, proxy=wrong, env={"NO_PROXY": "example.com, 127.0.0.0/24"})
        )
        assert works(sync(kubeconfig=cluster.kubeconfig, proxy=wrong, no_proxy=f"127.0.0.1:{cluster.port}"))
        assert proxy.seen == []


@pytest.mark.core
def test_one_plain_sentence_for_each_way_to_be_turned_away(cluster, sync, rules):
    home = rules[0]["source"]["namespace"]
    untrusted = refused(sync(host=cluster.url, api_key=cluster.token), "TLSError")
    assert untrusted.endswith(
        "is not trusted (unable to get local issuer certificate); check ca_cert and the address."
    )
    unknown = refused(sync(kubeconfig=cluster.kubeconfig, api_key="wrong-token"), "Unauthorized")
    assert unknown == f"{cluster.url} does not accept these credentials (401); they may have expired."
    forbidden = refused(sync(kubeconfig=cluster.user().kubeconfig), "Forbidden")
    assert f'cannot get resource "secrets" in API group "" in the namespace "{home}"' in forbidden
    with closed_port() as nowhere:
        down = refused(sync(host=nowhere, request_timeout=0.3), "Unreachable")
    assert down == f"Cannot reach https://{nowhere}: Connection refused."


@pytest.mark.one_way
def test_a_silent_server_and_a_wrong_scheme(cluster, sync):
    with silent_server() as (url, _listener):
        assert (
            refused(sync(host=url, request_timeout=0.1), "Unreachable") == f"{url} gave no answer in 0.1 s."
        )
    with gateway(cluster, lambda _header: True) as front:
        assert "check the scheme" in refused(sync(host=front.url.replace("http", "https")), "TLSError")


@pytest.mark.core
@pytest.mark.one_way("in-process")
def test_lists_are_read_to_their_last_page(cluster, sync, rules, namespace, monkeypatch):
    teams = namespace.many(25)
    rules[0]["destination"] = {"namespaces": [f"{namespace.prefix}-team-*"]}
    assert sync(kubeconfig=cluster.kubeconfig)["summary"]["created"] == len(teams)
    monkeypatch.setattr(client, "PAGE_ITEMS", 10)
    with cluster.requests() as seen:
        assert sync(kubeconfig=cluster.kubeconfig)["summary"]["unchanged"] == len(teams)
    assert sum("continue=" in request.uri for request in seen.all if request.resource == "namespaces") >= 2


def test_an_error_that_comes_before_the_whole_body_is_sent_is_heard(cluster):
    options = {"kubeconfig": cluster.kubeconfig, "request_timeout": 30, "concurrency": 1}
    with (
        closing(client.Client(task_connection(options, {}, Files()))) as api,
        pytest.raises(ApiError) as raised,
    ):
        api.create(
            Ref(CONFIG_MAP, "default", "large"),
            {"metadata": {"name": "large"}, "data": {"key": "x" * 30_000_000}},
        )
    assert (raised.value.reason, raised.value.maybe_applied) == ("RequestEntityTooLarge", False)
