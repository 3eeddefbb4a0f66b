"""Why some plumbing is ours. Each test runs a library alone and shows the harm.

When one fails, the library has been fixed. Delete our code once the oldest supported version has the fix.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import pytest
import urllib3
import yaml
from kubernetes import client, config
from kubernetes.stream import ws_client

from integration.connection.helpers import encoded, kubeconfig
from integration.connection.servers import gateway, issuer, jwt, scripted, silent_server


def load(*paths, **options):
    configuration = client.Configuration()
    config.load_kube_config(":".join(map(str, paths)), client_configuration=configuration, **options)
    return configuration


@pytest.fixture
def write(tmp_path):
    def saved(document, name="config"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump(document))
        return path

    return saved


def ask_version(configuration):
    with client.ApiClient(configuration) as api:
        client.VersionApi(api).get_code()


def shell(script):
    return {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}
    }


class TestKubeconfigs:
    def test_the_last_current_context_wins_so_another_cluster_is_chosen_than_by_kubectl(self, cluster, write):
        def named(name):
            return json.loads(
                json.dumps(kubeconfig(cluster, server=f"https://{name}.invalid")).replace(
                    '"main"', f'"{name}"'
                )
            )

        assert (
            load(write(named("staging"), "a"), write(named("production"), "b")).host
            == "https://production.invalid"
        )

    def test_a_users_file_is_looked_for_beside_the_wrong_kubeconfig(self, cluster, write, tmp_path):
        whole = kubeconfig(cluster, {"client-certificate": "user.crt", "client-key": "user.key"})
        first, second = write({**whole, "users": []}, "first/config"), write(whole, "second/config")
        for name in ("user.crt", "user.key"):
            (second.parent / name).write_text("here")
        with pytest.raises(config.ConfigException, match=r"first/user\."):
            load(first, second)

    def test_as_is_ignored_so_requests_have_the_full_rights(self, cluster, write):
        with gateway(cluster, lambda _header: True, reads="Impersonate-User") as front:
            ask_version(
                load(write(kubeconfig(cluster, {"token": "admin", "as": "viewer"}, server=front.url)))
            )
        assert front.seen == [None]


class TestExecPlugins:
    def test_after_a_failure_the_request_goes_out_anonymously(self, cluster, write):
        with gateway(cluster, lambda _header: True) as front:
            ask_version(load(write(kubeconfig(cluster, shell("exit 3"), server=front.url))))
        assert front.seen == [None]

    def test_one_that_hangs_is_not_stopped(self, cluster, write, tmp_path):
        path = write(kubeconfig(cluster, shell(f"until [ -e {tmp_path}/end ]; do sleep 0.1; done")))
        with ThreadPoolExecutor() as pool:
            done, _waiting = wait([pool.submit(load, path)], 1)
            (tmp_path / "end").touch()
        assert not done


class TestOidc:
    @pytest.fixture
    def pair(self, cluster):
        return cluster.ca.issue("issuer", hosts=["127.0.0.1"])

    @pytest.fixture
    def expired(self, cluster, write):
        def path(url, without=""):
            values = {
                "idp-issuer-url": url,
                "idp-certificate-authority-data": encoded(cluster.ca_cert),
                "client-id": "kube",
            }
            values.update(
                {"client-secret": "secret", "id-token": jwt("expired", -60), "refresh-token": "once"}
            )
            values.pop(without, None)
            return write(kubeconfig(cluster, {"auth-provider": {"name": "oidc", "config": values}}))

        return path

    @contextmanager
    def token_endpoint(self, pair, script):
        def answer(handler):
            if handler.command == "POST":
                return script(handler)
            handler.answer(200, json.dumps({"token_endpoint": f"{server.url}/token"}).encode())

        with scripted(answer, pair) as server:
            yield server

    @pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
    def test_without_a_named_ca_an_untrusted_issuer_is_asked_where_to_send_the_token(self, pair, expired):
        with issuer(pair, "once", rotates=False) as idp, suppress(OSError):
            load(expired(idp.url, without="idp-certificate-authority-data"))
        assert idp.seen == ["/.well-known/openid-configuration"]

    def test_a_client_without_a_secret_is_refused(self, pair, expired):
        with (
            issuer(pair, "once", rotates=False) as idp,
            pytest.raises(config.ConfigException, match="client-secret"),
        ):
            load(expired(idp.url, without="client-secret"))

    def test_a_secret_is_sent_in_two_ways_at_once_which_oauth_forbids(self, pair, expired):
        with issuer(pair, "once", rotates=False) as idp:
            load(expired(idp.url))
        assert idp.seen[1]["authorization"] and idp.seen[1]["client_secret"]

    def test_two_forks_spend_one_refresh_token(self, pair, expired):
        with issuer(pair, "once", rotates=True) as idp:
            path = str(expired(idp.url))
            first, second = (
                config.kube_config._get_kube_config_loader(filename=path, persist_config=True)
                for _ in range(2)
            )
            first.load_and_set(client.Configuration())
            with pytest.raises(Exception, match="invalid_grant"):
                second.load_and_set(client.Configuration())

    def test_a_redirect_carries_the_refresh_token_to_a_plain_http_server(self, pair, expired):
        with (
            scripted(lambda handler: handler.answer(500)) as elsewhere,
            self.token_endpoint(pair, lambda handler: handler.answer(307, Location=elsewhere.url)) as idp,
            pytest.raises(Exception, match="missing_token"),
        ):
            load(expired(idp.url))
        assert elsewhere.seen[0].form["refresh_token"] == "once"

    def test_a_silent_issuer_is_waited_for_without_a_timeout(self, expired):
        with ThreadPoolExecutor() as pool, silent_server() as (url, listener):
            loading = pool.submit(load, expired(url.replace("http", "https")))
            with listener.accept()[0]:
                assert not wait([loading], 1).done


def test_the_port_forward_handshake_leaves_out_impersonation():
    with scripted(lambda handler: handler.answer(403)) as server, pytest.raises(Exception, match="403"):
        headers = {"authorization": "Bearer admin", "Impersonate-User": "viewer"}
        ws_client.create_websocket(client.Configuration(), server.url.replace("http", "ws"), headers)
    assert (server.seen[0].headers["Authorization"], server.seen[0].headers["Impersonate-User"]) == (
        "Bearer admin",
        None,
    )


class TestUrllib3:
    def test_retry_hides_that_a_write_may_have_landed(self):
        """The first DELETE worked. Its caller sees only the 404, and would report that nothing changed."""
        statuses = iter([504, 404])
        with scripted(lambda handler: handler.answer(next(statuses))) as server:
            retry = urllib3.Retry(5, allowed_methods=None, status_forcelist=[504])
            assert urllib3.PoolManager().request("DELETE", server.url, retries=retry).status == 404

    def test_retry_waits_for_retry_after_beyond_the_timeout(self):
        statuses = iter([503, 200])
        with scripted(lambda handler: handler.answer(next(statuses), **{"Retry-After": 2})) as server:
            response = urllib3.PoolManager().request(
                "GET", server.url, retries=5, timeout=urllib3.Timeout(total=1)
            )
        assert response.status == 200

    def test_retry_starts_afresh_for_each_object_when_the_server_is_down(self):
        with scripted(lambda handler: handler.answer(503)) as server:
            pool = urllib3.PoolManager(
                retries=urllib3.Retry(5, status_forcelist=[503], raise_on_status=False)
            )
            for _object in range(20):
                pool.request("GET", server.url)
        assert len(server.seen) == 6 * 20

    def test_the_total_timeout_does_not_end_a_response_that_drips(self):
        def drip(handler):
            handler.answer(200, **{"Content-Length": 15})
            for _byte in range(15):
                time.sleep(0.1)
                handler.wfile.write(b"x")

        with scripted(drip) as server:
            assert (
                len(urllib3.PoolManager().request("GET", server.url, timeout=urllib3.Timeout(total=1)).data)
                == 15
            )
