import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import yaml

from integration.connection.helpers import encoded, kubeconfig, refused, works
from integration.connection.servers import basic, gateway, http_proxy, issuer, jwt, scripted


@pytest.fixture
def login(cluster, tmp_path):
    """Yields an issuer, and a kubeconfig with an expired token for a server that wants the renewed one."""

    @contextmanager
    def start(*, rotates=False, **overrides):
        pair = cluster.ca.issue("issuer", hosts=["127.0.0.1"])
        with (
            issuer(pair, "MARKER-refresh", rotates=rotates) as idp,
            gateway(cluster, lambda header: header == f"Bearer {idp.id_token}") as front,
        ):
            config = {
                "idp-issuer-url": idp.url,
                "idp-certificate-authority-data": encoded(cluster.ca_cert),
                "client-id": "kube",
                "client-secret": "MARKER secret",
                "id-token": jwt("expired", -60),
                "refresh-token": "MARKER-refresh",
                **{name.replace("_", "-"): value for name, value in overrides.items()},
            }
            path = tmp_path / "config"
            user = {"auth-provider": {"name": "oidc", "config": config}}
            path.write_text(yaml.safe_dump(kubeconfig(cluster, user, server=front.url)))
            path.chmod(0o640)
            yield idp, path

    return start


def stored(path):
    return yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]


@pytest.mark.connection
def test_a_token_is_renewed_then_saved_on_request_then_used_as_it_is(login, sync, tmp_path):
    with login() as (idp, path):
        before = path.read_bytes()
        assert works(sync(kubeconfig=path, env={"TMPDIR": tmp_path}))
        assert path.read_bytes() == before
        grant = {
            "grant_type": "refresh_token",
            "refresh_token": "MARKER-refresh",
            "authorization": basic("kube:MARKER+secret"),
        }
        assert idp.seen == ["/.well-known/openid-configuration", grant]

        (link := tmp_path / "link").symlink_to(path)
        assert works(sync(kubeconfig=link, persist_config=True))
        assert (stored(path)["id-token"], stored(path)["refresh-token"]) == (idp.id_token, "MARKER-refresh")
        assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640

        idp.seen.clear()
        assert works(sync(kubeconfig=path))
        assert idp.seen == []
    assert sorted(tmp_path.iterdir()) == [path, link]


@pytest.mark.one_way("module")
def test_a_refresh_token_that_is_good_for_one_use_is_spent_once_and_its_successor_saved(login, sync):
    with login(rotates=True) as (idp, path), ThreadPoolExecutor() as forks:
        results = list(forks.map(lambda _fork: sync(kubeconfig=path), range(2)))
    assert all(map(works, results))
    assert stored(path)["refresh-token"] == idp.refresh_token == "MARKER-refresh-next"


@pytest.mark.one_way
def test_a_public_client_and_persist_config_off(login, sync):
    with login(rotates=True, client_secret=None) as (idp, path):
        before = path.read_bytes()
        assert works(sync(kubeconfig=path, persist_config=False))
    assert (idp.seen[1]["client_id"], idp.seen[1]["authorization"]) == ("kube", None)
    assert path.read_bytes() == before


@pytest.mark.one_way
@pytest.mark.parametrize(
    ("overrides", "words", "requests"),
    [
        ({"idp_certificate_authority_data": None}, "is not trusted", 0),
        ({"idp_issuer_url": "http://127.0.0.1"}, "must be plain https URLs", 0),
        ({"refresh_token": None}, "no refresh-token; log in again", 0),
        ({"refresh_token": "MARKER-spent"}, "answered 400; log in again", 2),
    ],
)
def test_a_renewal_that_fails(login, sync, overrides, words, requests):
    with login(**overrides) as (idp, path):
        result = sync(kubeconfig=path)
    assert words in refused(result, "CredentialsFailed")
    assert "MARKER" not in json.dumps(result)
    assert len(idp.seen) == requests


@pytest.mark.connection
@pytest.mark.one_way
def test_the_issuer_is_reached_through_the_tasks_proxy(cluster, sync):
    with (
        issuer(cluster.ca.issue("far", hosts=["127.1"]), "once", rotates=False) as idp,
        gateway(cluster, bool) as front,
    ):
        # A spelling of loopback that the rule for proxy variables does not exempt.
        idp.url = f"https://127.1:{idp.server_port}"
        with http_proxy(SimpleNamespace(address="127.0.0.1", port=idp.server_port), "me:p@ss") as proxy:
            env = {"HTTPS_PROXY": proxy.url.replace("//", "//me:p%40ss@")}
            assert works(
                sync(kubeconfig=kubeconfig(cluster, user_of(cluster, idp), server=front.url), env=env)
            )
    assert [target for target, _headers in proxy.seen] == [f"127.1:{idp.server_port}"] * 2


def user_of(cluster, idp):
    config = {
        "idp-issuer-url": idp.url,
        "idp-certificate-authority-data": encoded(cluster.ca_cert),
        "refresh-token": "once",
    }
    return {
        "auth-provider": {
            "name": "oidc",
            "config": {**config, "client-id": "kube", "client-secret": "secret"},
        }
    }


@pytest.mark.one_way
def test_an_issuer_that_redirects_hangs_or_wants_the_secret_in_the_form(cluster, sync):
    def answer(handler):
        if handler.command == "GET":
            handler.answer(200, json.dumps({"token_endpoint": f"{idp.url}/token"}).encode())
        elif behaviour == "redirects":
            handler.answer(307, Location=front.url)
        elif behaviour == "hangs":
            handler.rfile.read()
        elif handler.headers["Authorization"] or handler.form.get("client_secret") != "secret":
            handler.answer(401, b'{"error": "invalid_client"}')
        else:
            handler.answer(
                200, json.dumps({"id_token": jwt("renewed", 3600), "access_token": "unused"}).encode()
            )

    with (
        scripted(answer, cluster.ca.issue("issuer", hosts=["127.0.0.1"])) as idp,
        gateway(cluster, bool) as front,
    ):
        config = kubeconfig(cluster, user_of(cluster, idp), server=front.url)
        behaviour = "redirects"
        refused(sync(kubeconfig=config), "CredentialsFailed")
        behaviour = "hangs"
        assert "gave no answer in 1 s" in refused(
            sync(kubeconfig=config, request_timeout=1), "CredentialsFailed"
        )
        assert front.seen == []
        behaviour = "wants the form"
        assert works(sync(kubeconfig=config))
