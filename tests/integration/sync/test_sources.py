"""Sources from variables and files, several sources for one copy, bundles, and validation."""

import base64
import json
import sys

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from cryptography import x509

from integration.sync.pem import PULL, TLS, certificate, names_in, pair, pull_secret
from integration.sync.world import counts, outcomes, path
from testbed import webhooks
from testbed.manifests import secret

pytestmark = pytest.mark.one_way


@pytest.fixture
def team(world):
    return world.namespace.many(1)[0]


def made_of(world, *sources, kind="Secret", to=None, **options):
    destination = {"namespaces": [world.teams], "name": "regcred", **(to or {})}
    given = {"source": sources[0]} if len(sources) == 1 else {"sources": list(sources)}
    return {"kind": kind, **given, "destination": destination, **options}


def stored(world, name, **fields):
    return {"namespace": world.source, "name": name, **fields}


def test_inline_values_are_copied_and_never_shown(world, team):
    rule = made_of(world, {"data": pull_secret(quay="user:hunter2")}, to={"type": PULL})
    assert counts(world.converge(rule)) == {"created": 1}
    assert (world.copy(team)["type"], world.text(team)) == (PULL, pull_secret(quay="user:hunter2"))

    # Before 2.19, Ansible turns a variable that holds JSON into a mapping.
    value = json.loads(pull_secret(quay="user:hunter3")[".dockerconfigjson"])
    rule = made_of(world, {"data": {".dockerconfigjson": value}}, to={"type": PULL})
    assert world.info(rule)["summary"]["drifted"] == 1
    shown = json.dumps([world.sync(rule, diff=True), world.copy(team)["metadata"], world.info(rule)])

    assert json.loads(world.text(team)[".dockerconfigjson"]) == value
    assert (
        value["auths"]["quay"]["auth"] not in shown
        and world.copy(team)["data"][".dockerconfigjson"] not in shown
    )
    assert world.info(rule)["in_sync"]
    (listed,) = world.info(allowed_namespaces=[team])["secrets"]
    assert (listed["state"], listed["reason"]) == ("unknown", "SourceUnknown")


@pytest.mark.parametrize("in_process", [True, False])
def test_files_may_be_binary_or_vaulted(world, team, playbook, tmp_path, in_process):
    blob = bytes(range(256)) + b"\r\n"
    (tmp_path / "files").mkdir()
    (tmp_path / "files/store.jks").write_bytes(blob)
    (tmp_path / "key.vault").write_bytes(VaultLib().encrypt(b"\xffhunter2", VaultSecret(b"open")))
    (tmp_path / "password").write_text("open")
    rule = made_of(world, {"files": {"store": "store.jks", "key": "key.vault"}})

    run = playbook(
        [{"reconcile.kube.resource_sync": {"rules": [rule]}}],
        args=["--vault-password-file", str(tmp_path / "password"), "-vvvv"],
        diff=True,
        in_process=in_process,
    )

    assert run.rc == 0, run
    data = world.copy(team)["data"]
    assert {key: base64.b64decode(value) for key, value in data.items()} == {
        "store": blob,
        "key": b"\xffhunter2",
    }
    assert "hunter2" not in run.output and data["key"] not in run.output


def test_a_password_given_as_a_path_is_not_quoted(world, playbook):
    run = playbook(
        [{"reconcile.kube.resource_sync": {"rules": "{{ rules }}"}}],
        vars={"rules": [made_of(world, {"files": {"password": "hunter2"}})]},
    )
    assert "files.password: names no file" in run.output and "hunter2" not in run.output


def test_keys_and_registries_are_merged(world, team):
    world.add_secret(pull_secret(quay="a:b"), "one", type=PULL)
    world.add_configmap({"level": "info", "other": "x"}, "two")
    settings = stored(world, "two", kind="ConfigMap", include_keys=["level"], rename_keys={"level": "LEVEL"})

    world.converge(
        made_of(world, stored(world, "one"), settings, {"data": pull_secret(hub="c:d", quay="a:b")})
    )

    text = world.text(team)
    assert (world.copy(team)["type"], text["LEVEL"], len(text)) == (PULL, "info", 2)
    assert json.loads(text[".dockerconfigjson"]) == json.loads(
        pull_secret(quay="a:b", hub="c:d")[".dockerconfigjson"]
    )


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [({"data": {"a": "b3RoZXI="}}, "KeyCollision"), ({"data": None}, "SourceEmpty"), (None, "SourceMissing")],
)
def test_the_copies_stay_while_one_source_is_of_no_use(world, team, spoil, reason):
    world.add_secret({"a": "1"}, "one")
    world.add_secret({"a": "1", "b": "2"}, "two")
    rule = made_of(world, stored(world, "one"), stored(world, "two"), on_missing_source="delete")
    world.prune(rule)
    two = path(world.source, "two")
    world.api.patch(two, spoil) if spoil else world.api.delete(two)

    assert outcomes(world.prune(rule)) == {team: reason}
    assert world.text(team) == {"a": "1", "b": "2"}
    assert not world.info(rule, sync_set=world.sync_set)["failed"]


def test_a_source_may_be_the_copy_of_another_rule_or_lie_in_another_cluster(world, team, spare_clusters):
    other, relay = spare_clusters(2)[1], world.namespace("relay")
    far = world.namespace.on(other)("far")
    other.api.add(secret(far, "two", {"b": "2"}))
    world.add_secret({"a": "1"}, "one")
    rules = (
        made_of(
            world, {"cluster": "far", "namespace": far, "name": "two"}, {"namespace": relay, "name": "one"}
        ),
        world.rule([relay], "one"),
    )
    clusters = [{"name": "far", "kubeconfig": other.kubeconfig}]
    world.converge(*rules, clusters=clusters)
    world.set_secret({"a": "3"}, "one")
    world.converge(*rules, clusters=clusters)
    assert world.text(team) == {"a": "3", "b": "2"}


def test_without_a_set_a_copy_follows_its_sources_one_step_at_a_time(world, team):
    for name in ("old", "new", "foreign"):
        world.add_secret({name: "x"}, name)
    old, new = stored(world, "old"), stored(world, "new")
    for sources in ([old], [old, new], [new]):
        assert not world.sync(made_of(world, *sources))["failed"]
    assert outcomes(world.sync(made_of(world, {"data": {"a": "b"}}))) == {team: "Conflict"}
    assert outcomes(world.sync(made_of(world, stored(world, "foreign"), old))) == {team: "Conflict"}


def test_a_bundle_and_the_warning_of_its_expiry(world, team):
    soon = certificate("soon", days=10)
    world.add_secret({"ca.crt": certificate("root"), "ca.key": pair()["tls.key"]}, "root")
    inline = {"data": {"corp": f"# corp\r\n{soon}{soon}{certificate('old', days=-1)}"}}
    root = stored(world, "root", kind="Secret", include_keys=["ca.crt"])
    options = {"kind": "ConfigMap", "bundle": {"key": "ca-bundle.crt"}}

    world.converge(made_of(world, root, inline, **options))

    assert names_in(world.copy(team, kind="ConfigMap")["data"]["ca-bundle.crt"]) == ["root", "soon"]
    info = world.info(made_of(world, root, inline, **options))
    assert info["in_sync"] and [entry["subject"] for entry in info["expiring"]] == ["CN=soon"]
    with_key = made_of(world, stored(world, "root", kind="Secret"), inline, **options)
    assert outcomes(world.sync(with_key)) == {team: "SourceInvalid"}


@pytest.mark.one_way("in-process")
def test_a_bundle_is_parsed_once_however_many_copies_it_has(world, monkeypatch):
    world.namespace.many(20)
    parsed, load = [], x509.load_der_x509_certificate
    monkeypatch.setattr(x509, "load_der_x509_certificate", lambda der: parsed.append(der) or load(der))
    roots = {"data": {"roots": "".join(certificate(f"root-{number}") for number in range(150))}}

    result = world.sync(made_of(world, roots, kind="ConfigMap", bundle={"key": "ca.crt"}))

    assert (counts(result), len(parsed)) == ({"created": 20}, 150)


@pytest.mark.parametrize("type_", [TLS, PULL])
def test_a_valid_copy_is_not_replaced_by_an_invalid_source(world, team, type_):
    good, better = (pair(), pair()) if type_ == TLS else (pull_secret(quay="a:b"), pull_secret(quay="a:c"))
    world.add_secret(good, type=type_)
    world.sync(world.rule())
    world.set_secret({"tls.crt": better["tls.crt"][:400]} if type_ == TLS else pull_secret(quay="no colon"))

    assert outcomes(world.converge(world.rule())) == {team: "SourceInvalid"}
    assert world.text(team) == good
    for info in (world.info(world.rule()), world.info(allowed_namespaces=[world.source, team])):
        assert not (info["in_sync"] or info["failed"])
    world.set_secret(better)
    assert counts(world.sync(world.rule())) == {"updated": 1}


@pytest.mark.parametrize("type_", [TLS, PULL])
def test_a_new_copy_of_an_unusable_value_is_written_with_a_warning(world, team, type_):
    good = {**pair(), "ca.crt": ""} if type_ == TLS else pull_secret(quay="a:b")
    bad = {**good, "tls.crt": good["tls.crt"][:400]} if type_ == TLS else pull_secret(quay="no colon")
    world.add_secret(bad, type=type_)
    warning = f"The value for Secret {team}/regcred is not usable: {next(iter(bad))} has"

    missing, predicted = world.info(world.rule()), world.sync(world.rule(), check=True)
    result = world.sync(world.rule())

    assert (result["failed"], world.text(team)) == (False, bad)
    infos = world.info(world.rule()), world.info(allowed_namespaces=[world.source, team])
    for told in (missing, predicted, result, *infos):
        assert str(told["warnings"]).count(warning) == 1
    assert "warnings" not in world.sync(world.rule())
    world.set_secret(good)
    assert "warnings" not in world.sync(world.rule()) and "warnings" not in world.info(world.rule())


def test_a_certificate_keeps_its_key_unless_the_rule_leaves_that_out(world, team):
    world.add_secret(pair())
    world.prune(world.rule())
    world.api.patch(path(world.source), {"data": {"tls.key": None}})
    assert outcomes(world.prune(world.rule())) == {team: "SourceInvalid"}
    assert counts(world.prune(world.rule(include_keys=["tls.crt"]))) == {"updated": 1}


@pytest.mark.parametrize("type_", [TLS, PULL])
def test_a_valid_copy_is_not_replaced_by_a_source_with_other_keys(world, team, type_):
    good = pair() if type_ == TLS else pull_secret(quay="a:b")
    world.add_secret(good, type=type_)
    world.sync(world.rule())
    world.api.delete(path(world.source))
    world.add_secret({f"my{key}": value for key, value in good.items()})
    assert (outcomes(world.sync(world.rule())), world.text(team)) == ({team: "SourceInvalid"}, good)


@pytest.mark.parametrize(
    ("others", "options"),
    [([], {}), ([{"data": {"c": "x", "optional": ""}}], {}), ([], {"bundle": {"key": "ca.crt"}})],
)
def test_an_empty_variable_takes_no_value_from_a_copy(world, team, others, options):
    def sync(a, b):
        return world.sync(made_of(world, {"data": {"a": a, "b": b}}, *others, **options))

    sync(certificate(), certificate())
    assert counts(sync(certificate(), certificate())) == {"updated": 1}
    before = world.text(team)
    assert (outcomes(sync(certificate(), "")), world.text(team)) == ({team: "SourceEmpty"}, before)


def test_a_certificate_loses_its_byte_order_mark(world, team):
    clean = pair()
    world.sync(made_of(world, {"data": {key: f"\ufeff{text}" for key, text in clean.items()}}))
    assert world.text(team) == clean


@pytest.mark.one_way("in-process")
def test_only_a_change_of_a_certificate_needs_cryptography(world, team, monkeypatch):
    world.add_secret(pair(), type=TLS)
    world.add_secret(pull_secret(quay="a:b"), "login", type=PULL)
    rules, newer = (world.rule(), world.rule(name="login")), pair()
    monkeypatch.setitem(sys.modules, "cryptography", None)

    created = world.converge(*rules)
    assert counts(created) == {"created": 2} and "were not checked" in str(created["warnings"])
    assert "warnings" not in world.sync(*rules)  # It would say the same if it had tried the import.
    world.set_secret(newer)
    world.set_secret(pull_secret(quay="a:c"), "login")
    result = world.sync(*rules)

    assert counts(result) == {"updated": 1, "failed": 1}
    assert "Failed to import the required Python library (cryptography)" in result["msg"]


def test_no_digest_of_an_inline_value_is_stored_where_a_webhook_hides_the_value(world, team):
    def hide(obj):
        obj["data"] = {
            **obj["data"],
            "added": "eA==",
            **({"pin": "c2VhbGVk"} if "pin" in obj["data"] else {}),
        }

    hidden, kept = (
        made_of(world, {"data": {"pin": "1234"}}),
        made_of(world, {"data": {"a": "b"}}, to={"name": "kept"}),
    )
    with webhooks.mutating(world.cluster, [team], hide, ("secrets",)):
        assert "WebhookConflict" in [change.get("reason") for change in world.sync(hidden)["changes"]]
        assert [world.sync(kept)["changed"] for _ in range(2)] == [True, False]
    assert "reconcile.kube/admitted" not in world.copy(team)["metadata"]["annotations"]


INLINE = {"data": {"a": "hunter2"}}


@pytest.mark.parametrize(
    ("change", "options", "field"),
    [
        ({"source": {**INLINE, "name": "x"}}, {}, "rules[1].source.name"),
        ({"source": {"name": "x"}}, {}, "rules[1].source.namespace"),
        ({"source": {"data": {}}}, {}, "rules[1].source.data"),
        ({"source": {"data": "hunter2=="}}, {}, "rules[1].source.data"),
        ({"source": {"data": {"a": 1.10}}}, {}, "rules[1].source.data.a"),
        ({"source": {"data": {"a": None}}}, {}, "rules[1].source.data.a"),
        ({"source": {"data": {"user:hunter2": "x"}}}, {}, "rules[1].source.data"),
        ({"source": {"data": {"a": "x" * 2**20, "b": "x"}}}, {}, "rules[1].source"),
        ({"source": {"files": {"a": "/no/such/file"}}}, {}, "rules[1].source.files.a"),
        ({"source": {"files": {"a": "hunter2\nhunter2"}}}, {}, "rules[1].source.files.a"),
        ({"source": {**INLINE, "files": {"a": __file__}}}, {}, "rules[1].source.files.a"),
        ({"sources": [INLINE]}, {}, "rules[1].sources"),
        ({"source": None, "sources": []}, {}, "rules[1].sources"),
        ({"destination": {"namespaces": ["a"]}}, {}, "rules[1].destination.name"),
        ({"destination": {"namespaces": ["a"], "name": "a", "type": TLS}}, {}, "rules[1].destination.type"),
        ({"kind": "ConfigMap", "service_accounts": ["default"]}, {}, "rules[1].service_accounts"),
        ({"service_accounts": ["Default"]}, {}, "rules[1].service_accounts[0]"),
        ({"service_accounts": ["builder-.*"]}, {}, "rules[1].service_accounts[0]"),
        ({"bundle": {"key": "a/b"}}, {}, "rules[1].bundle.key"),
        ({}, {"rollout": {"waves": [0]}}, "rollout.waves[0]"),
        ({}, {"rollout": {"waves": [1, "120%"]}}, "rollout.waves[1]"),
        ({}, {"rollout": {"timeout": 0}}, "rollout.timeout"),
    ],
)
def test_bad_input_is_refused_by_field_before_any_request(world, change, options, field):
    with world.cluster.requests() as seen:
        result = world.sync(
            world.rule(), {**made_of(world, INLINE, to={"name": "other"}), **change}, **options
        )
    assert (result["reason"], seen.all) == ("InvalidInput", [])
    assert result["msg"].startswith(f"{field}:") and "hunter2" not in json.dumps(result)
