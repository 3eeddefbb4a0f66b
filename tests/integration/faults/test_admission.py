"""What admission says about a write reaches the user, in check mode too, and never with a secret value."""

import base64
import json

import pytest

from integration.faults.helpers import actions
from testbed import webhooks
from testbed.manifests import configmap, rule, secret
from testbed.processes import wait_for
from testbed.webhooks import Verdict

pytestmark = pytest.mark.one_way

PASSWORD = 'hunter"2\\<correct-horse-battery>'


def copy(source, teams, kind="Secret", **options):
    return {
        "kind": kind,
        "source": {"namespace": source, "name": "login"},
        "destination": {"namespaces": teams},
        **options,
    }


@pytest.fixture
def source(api, namespace):
    name = namespace("source")
    api.add(secret(name, "login", {"password": PASSWORD}))
    api.add(configmap(name, "login", {"password": "public"}))
    return name


def quote_password(request):
    obj = request["object"] or request["oldObject"]
    value = obj["data"]["password"]
    text = base64.b64decode(value).decode() if obj["kind"] == "Secret" else value
    return f"weak: {json.dumps(text)}, ends in {text[-16:]}, is {text.encode().hex()}"


def leaks(result):
    return [part for part in ("hunter", "horse", PASSWORD.encode().hex()) if part in json.dumps(result)]


@pytest.mark.parametrize("code", [400, 403, 404, 409, 422])
def test_a_refusal_of_secret_data_names_the_webhook_and_withholds_its_text(
    cluster, module, namespace, source, code
):
    team = namespace("team")
    as_config_map = copy(source, [team], include_keys=["password"])
    as_config_map["destination"]["kind"] = "ConfigMap"

    def refuse(request):
        return Verdict(quote_password(request), code, reason=quote_password(request))

    with webhooks.validating(cluster, [team], refuse) as name:
        result = module("resource_sync", {"rules": [copy(source, [team]), as_config_map]})

    assert leaks(result) == []
    assert [
        f'admission webhook "{name}" denied the request ({code})' in each["message"]
        for each in result["changes"]
    ] == [True] * 2


def test_a_refused_deletion_is_a_failure_that_quotes_nothing(cluster, module, namespace, source):
    team = namespace("team")
    module("resource_sync", {"rules": [copy(source, [team])], "sync_set": source})
    with webhooks.validating(cluster, [team], lambda request: Verdict(quote_password(request), 404)):
        result = module("resource_sync", {"state": "absent", "sync_set": source})
    assert (actions(result), leaks(result)) == ([("failed", "Refused")], [])


def test_a_refusal_of_public_data_is_quoted(cluster, module, namespace, source):
    team = namespace("team")
    with webhooks.validating(cluster, [team], lambda request: Verdict(quote_password(request))):
        assert (
            'weak: "public"' in module("resource_sync", {"rules": [copy(source, [team], "ConfigMap")]})["msg"]
        )


def test_a_short_value_does_not_garble_the_message(cluster, api, module, namespace):
    source, team = namespace("source"), namespace("team")
    api.add(secret(source, "login", {"password": "1"}))
    with webhooks.validating(cluster, [team], lambda _request: Verdict("out of order", 500)):
        result = module("resource_sync", {"rules": [copy(source, [team])], "request_timeout": 1})
    assert f"{cluster.url} kept answering 500" in result["msg"] and "*" not in result["msg"]


@pytest.mark.parametrize("check", [False, True])
def test_a_warning_from_the_server_is_passed_on_once(cluster, module, namespace, source, check):
    teams = namespace.many(3)
    with webhooks.validating(cluster, teams, lambda request: Verdict(warnings=[quote_password(request)])):
        public = module("resource_sync", {"rules": [copy(source, teams, "ConfigMap")]}, check=check)
        private = module("resource_sync", {"rules": [copy(source, teams)]}, check=check)

    assert ['weak: "public"' in str(warning) for warning in public["warnings"]] == [True]
    assert ["warned about a write" in str(warning) for warning in private["warnings"]] == [True]
    assert not private["failed"] and leaks(private) == []


def test_check_mode_meets_a_webhook_on_every_verb_and_writes_nothing(cluster, api, module, namespace, source):
    new, stale, unwanted, immutable = teams = namespace.many(4)
    module("resource_sync", {"rules": [copy(source, teams[1:])], "sync_set": source})
    api.patch(f"/api/v1/namespaces/{immutable}/secrets/login", {"immutable": True})
    api.patch(f"/api/v1/namespaces/{source}/secrets/login", {"stringData": {"password": "two"}})
    other = namespace("other")
    api.add(secret(source, "extra", {"password": "x"}))
    extra = {**copy(source, [other]), "source": {"namespace": source, "name": "extra"}}
    module("resource_sync", {"rules": [extra], "sync_set": source})
    arguments = {
        "rules": [copy(source, [new, stale, unwanted, immutable])],
        "sync_set": source,
        "prune": True,
    }
    before = api.list("/api/v1/secrets", labelSelector=f"reconcile.kube/sync-set={source}")

    assert module("resource_sync", arguments, check=True)["summary"]["deleted"] == 1
    with webhooks.validating(cluster, [*teams, other], lambda _request: Verdict("frozen")):
        predicted, real = (module("resource_sync", arguments, check=check) for check in (True, False))

    assert predicted["summary"]["failed"] == 5 and not predicted["changed"]
    assert predicted["changes"] == real["changes"]
    assert api.list("/api/v1/secrets", labelSelector=f"reconcile.kube/sync-set={source}") == before


@pytest.mark.parametrize("room", [0, 1, 2])
def test_check_mode_counts_creations_against_a_quota(api, module, namespace, source, room):
    team = namespace("team")
    hard = {"secrets": str(room)}
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"namespace": team, "name": "few"},
        "spec": {"hard": hard},
    }
    api.patch(api.path(api.add(quota)) + "/status", {"status": {"hard": hard, "used": {"secrets": "0"}}})
    wait_for(lambda: api.get(api.path(quota))["status"].get("used"), "the quota to apply")
    rules = [{**copy(source, []), "destination": {"namespaces": [team], "name": name}} for name in "ab"]

    predicted, real = (
        module("resource_sync", {"rules": rules, "concurrency": 1}, check=check) for check in (True, False)
    )

    assert predicted["summary"] == real["summary"] and real["summary"]["created"] == room
    assert room == 2 or "exceeded quota: few" in predicted["msg"]


def test_check_mode_meets_the_size_limit(api, module, namespace):
    source, team = namespace("source"), namespace("team")
    api.add(secret(source, "login", {"password": "x"}, annotations={"large": "x" * 200_000}))
    rules = [copy(source, [team], copy_annotations=["large"], annotations={"larger": "y" * 100_000})]
    result = module("resource_sync", {"rules": rules}, check=True)
    assert actions(result) == [("failed", "Invalid")] and "metadata.annotations is too long" in result["msg"]


def test_an_identity_that_may_only_read_gets_one_warning(cluster, module, namespace, source):
    user = cluster.user(cluster_rules=[rule("get list", "secrets namespaces")])
    result = module(
        "resource_sync",
        {"rules": [copy(source, namespace.many(3))], "kubeconfig": user.kubeconfig},
        check=True,
    )
    assert (result["failed"], result["summary"]["created"]) == (False, 3)
    assert ["the writes were not tried" in str(warning) for warning in result["warnings"]] == [True]


@pytest.mark.parametrize("settled", [False, True])
def test_check_mode_fails_where_a_writer_lacks_a_right(cluster, module, namespace, source, settled):
    allowed, denied = namespace.many(2)
    user = cluster.user(
        roles={allowed: [rule("create update", "secrets")]},
        cluster_rules=[rule("get list", "secrets namespaces")],
    )
    if settled:
        module("resource_sync", {"rules": [copy(source, [allowed])]})
    arguments = {"rules": [copy(source, [allowed, denied])], "kubeconfig": user.kubeconfig}

    predicted, real = (module("resource_sync", arguments, check=check) for check in (True, False))

    assert predicted["failed"] and predicted["changes"] == real["changes"] and "warnings" not in predicted
