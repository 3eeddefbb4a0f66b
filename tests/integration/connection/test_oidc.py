import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml

from integration.connection.helpers import encoded, kubeconfig, refused, works
from integration.connection.servers import basic, gateway, issuer, jwt


@pytest.fixture
def login(cluster, tmp_path):
    """Yields an issuer, and a kubeconfig with an expired token of it for a server that takes only the renewed one."""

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


def test_a_token_is_renewed_then_saved_on_request_then_used_as_it_is(login, sync, tmp_path):
    with login() as (idp, path):
        before = path.read_bytes()
        assert works(sync(kubeconfig=path, env={"TMPDIR": tmp_path}))
        assert path.read_bytes() == before
        grant = {"grant_type": "refresh_token", "refresh_token": "MARKER-refresh", "authorization": basic("kube:MARKER+secret")}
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
