"""The guides use fixed names, so they get a cluster of their own."""

import json

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from integration.sync.controllers import Controllers, consumer
from integration.sync.pem import PULL, certificate, names_in, pair, pull_secret
from integration.sync.test_service_accounts import account
from testbed.examples import page_examples
from testbed.guides import follow
from testbed.manifests import namespace, secret, secret_text

pytestmark = pytest.mark.one_way
TEAMS = ("team-a", "team-b", "team-c")


@pytest.fixture(scope="module")
def cluster(module_cluster):
    started = module_cluster()
    started.api.add_all(namespace(name) for name in ("platform", "pki", *TEAMS))
    started.api.add_all(account(team, "default") for team in TEAMS)
    return started


def test_distributing_a_pull_secret(api, playbook, tmp_path):
    page = "docs/pull-secret.md"
    vault, rules, merging = page_examples(page)
    (tmp_path / "vault.yml").write_bytes(VaultLib().encrypt(vault.text, VaultSecret(b"open")))
    (tmp_path / "password.txt").write_text("open")
    (tmp_path / "cluster.yml").write_text(rules.text)

    (run,) = follow(page, playbook)

    assert run.rc == 0 and "cm9ib3Q6czNjcmV0" not in run.output
    assert api.get("/api/v1/namespaces/team-c/serviceaccounts/default")["imagePullSecrets"] == [
        {"name": "regcred"}
    ]

    (tmp_path / "cluster.yml").write_text(merging.text)
    (tmp_path / "mirror-auth.json").write_text(
        "\ufeff" + pull_secret(mirror="a:b")[".dockerconfigjson"] + "\r\n"
    )
    api.add(secret("platform", "vendor-login", pull_secret(vendor="c:d"), type=PULL))
    arguments = ["-e", "@cluster.yml", "-e", "@vault.yml", "--vault-password-file", "password.txt"]
    assert playbook("reconcile.kube.site", args=arguments).rc == 0
    merged = secret_text(api.get("/api/v1/namespaces/team-a/secrets/regcred"))[".dockerconfigjson"]
    assert sorted(json.loads(merged)["auths"]) == ["mirror", "registry.example.com", "vendor"]


def test_rotating_a_certificate_and_a_ca(api, playbook, module, tmp_path):
    page = "docs/rotation.md"
    leaf, roots = page_examples(page)
    (tmp_path / "cluster.yml").write_text(leaf.text)
    old, new = pair(), pair()
    (rule,) = leaf.data["resource_sync_rules"]
    module("resource_sync", {"sync_set": "tls", "rules": [{**rule, "source": {"data": old}}]})
    (tmp_path / "shop.crt").write_text(new["tls.crt"])
    (tmp_path / "shop.key").write_text(new["tls.key"])

    with Controllers(api, "team-") as controllers:
        controllers.add(*(consumer(team, reads=["shop-tls"]) for team in TEAMS))
        (run,) = follow(page, playbook)

    assert run.rc == 0 and [team for team, *_ in controllers.started] == list(TEAMS)
    assert secret_text(api.get("/api/v1/namespaces/team-c/secrets/shop-tls")) == new

    names = ["root-2026", "root-2027"]
    api.add_all(secret("pki", name, {"ca.crt": certificate(name), "ca.key": "private"}) for name in names)
    options = {name.removeprefix("resource_sync_"): value for name, value in roots.data.items()}
    assert not module("resource_sync", options)["failed"]
    assert names_in(api.get("/api/v1/namespaces/team-a/configmaps/trust")["data"]["ca-bundle.crt"]) == names
