"""Each recorded case of openshift/library-go gives its result, or a named difference."""

import json

import pytest

from integration.sync.world import path, without_marks
from testbed.paths import ROOT

pytestmark = pytest.mark.one_way

RECORDED = json.loads((ROOT / "tests/recorded/sync.json").read_text())
UNTOUCHED = object()
# The options closest to upstream, which overwrites anything, copies all metadata and mirrors deletions.
LIKE_UPSTREAM = {
    "on_conflict": "adopt",
    "on_missing_source": "delete",
    "copy_labels": ["*"],
    "copy_annotations": ["*"],
}
CERTIFICATE_ALONE = {"type": "Opaque", "data": {"tls.crt": "Q0VSVA=="}}

# Why we differ: {case: (the destination afterwards, the reason of the failure or None)}.
DIFFERENCES = {
    "a missing source deletes only our own copies of it": {
        "configmap-source-missing-deletes": (UNTOUCHED, None),
        "secret-source-missing-deletes": (UNTOUCHED, None),
        "configmap-delete-held-by-finalizer": (UNTOUCHED, None),
    },
    "last-applied annotations, finalizers and immutable are never copied": {
        "configmap-create-copies-finalizers-and-last-applied-not-owners": ({"data": {"a": "1"}}, None),
        "configmap-immutable-copied-on-create": ({"data": {"a": "1"}}, None),
        "secret-keys-do-not-filter-last-applied": ({"type": "Opaque", "data": {"public": "cA=="}}, None),
    },
    "an immutable ConfigMap is recreated, as a Secret is": {
        "configmap-immutable-destination-stuck": ({"immutable": True, "data": {"a": "2"}}, None),
    },
    "the marker of an injected key is read on the destination, and the key survives updates": {
        "configmap-trusted-ca-label-only-on-destination": (UNTOUCHED, None),
    },
    "a rule is refused if the service CA would overwrite its data": {
        "configmap-service-ca-not-a-difference": (UNTOUCHED, "InjectionConflict"),
        "configmap-service-ca-lost-on-update": (UNTOUCHED, "InjectionConflict"),
    },
    "an emptied source empties its copies only with allow_empty": {
        "configmap-empty-source-empties-destination": (UNTOUCHED, "SourceEmpty"),
    },
    "a listed key that the source lacks is a failure": {
        "configmap-keys-filter": (UNTOUCHED, "KeyMissing"),
        "configmap-keys-none-match-deletes": (UNTOUCHED, "KeyMissing"),
        "secret-keys-none-match-deletes": (UNTOUCHED, "KeyMissing"),
    },
    "a label is removed by no longer listing it, so a key that ends in a dash is invalid": {
        "configmap-extra-labels-and-dash-removal": (UNTOUCHED, "InvalidInput"),
        "configmap-dash-label-dropped-on-create": (UNTOUCHED, "InvalidInput"),
    },
    "a recreate that a finalizer would leave half done is not begun": {
        "secret-recreate-blocked-by-finalizer": (UNTOUCHED, "RecreateBlocked"),
    },
    "a Secret that loses a key its type requires becomes Opaque": {
        "secret-keys-on-tls-type-rejected": (CERTIFICATE_ALONE, None),
        "secret-keys-on-tls-type-destroys-destination": (CERTIFICATE_ALONE, None),
    },
}
DIFFERENT = {name: expected for cases in DIFFERENCES.values() for name, expected in cases.items()}

# {case: (why we differ, words of our refusal)}. Nothing is written in any of them.
REFUSED_PASSES = {
    "later-rule-replaces-earlier": (
        "two rules for one destination are refused",
        "also a destination of rules[0]",
    ),
    "self-sync-with-keys-prunes-source": (
        "a source is never its own destination",
        "names the rule's own source",
    ),
}


def add(api, kind, namespace, name, body):
    api.add(
        {
            **body,
            "apiVersion": "v1",
            "kind": kind,
            "metadata": {**body.get("metadata", {}), "namespace": namespace, "name": name},
        }
    )


def as_recorded(obj):
    if obj is None:
        return None
    metadata = {part: without_marks(obj["metadata"].get(part)) for part in ("labels", "annotations")}
    metadata.update(
        {part: obj["metadata"].get(part) for part in ("ownerReferences", "finalizers", "deletionTimestamp")}
    )
    body = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata")}
    metadata = {part: value for part, value in metadata.items() if value}
    return {"metadata": metadata, **body} if metadata else body


def reason_of(result):
    return result.get("reason") or result["changes"][0]["reason"] if result["failed"] else None


def test_every_named_difference_is_a_recorded_case():
    assert DIFFERENT.keys() <= RECORDED["cases"].keys()
    assert REFUSED_PASSES.keys() <= RECORDED["controller_cases"].keys()


@pytest.mark.parametrize("name", RECORDED["cases"])
def test_one_rule(world, name):
    case, team = RECORDED["cases"][name], world.namespace("team")
    kind = case["kind"]
    for namespace, object_name, body in (
        (world.source, "source", case["source"]),
        (team, "copy", case["destination"]),
    ):
        if body is not None:
            add(world.api, kind, namespace, object_name, body)
    before = world.copy(team, "copy", kind)
    options = {name.replace("keys", "include_keys"): value for name, value in case["options"].items()}
    rule = world.rule([team], "source", kind, {"name": "copy"}, **LIKE_UPSTREAM, **options)

    result = world.sync(rule)
    after = world.copy(team, "copy", kind)

    if name in DIFFERENT:
        expected, reason = DIFFERENT[name]
        assert as_recorded(after) == (case["destination"] if expected is UNTOUCHED else expected)
        assert reason_of(result) == reason
        assert (as_recorded(after), result["failed"]) != (case["after"], case["failed"])
    else:
        assert (as_recorded(after), result["failed"]) == (case["after"], case["failed"])
        assert (
            bool(before and after and before["metadata"]["uid"] != after["metadata"]["uid"])
            == case["recreated"]
        )
    # Adoption adds our marks, so we also report a change where upstream had only found equal content.
    assert result["changed"] == (before != after)
    assert not world.sync(rule)["changed"]


@pytest.mark.parametrize("name", RECORDED["controller_cases"])
def test_one_pass(world, operator_resource, name):
    case = RECORDED["controller_cases"][name]
    namespaces = {"src": world.source, "dst": world.namespace("dst"), "other": "other"}

    def locate(key):
        kind, namespace, object_name = key.split("/")
        return kind, namespaces[namespace], object_name

    def translate(rule):
        source, destination = rule["source"], rule["destination"]
        ours = {
            "kind": rule["kind"],
            "destination": {
                "namespaces": [namespaces[destination["namespace"]]],
                "name": destination["name"],
            },
        }
        if not source["name"]:
            return {**ours, "state": "absent", "on_conflict": "adopt"}
        return {
            **ours,
            "source": {"namespace": namespaces[source["namespace"]], "name": source["name"]},
            **({"include_keys": rule["keys"]} if "keys" in rule else {}),
        }

    for key, body in case["before"].items():
        add(world.api, *locate(key), body)
    # A precondition is Ansible's `when` here: a rule whose precondition does not hold is left out.
    rules = [translate(rule) for rule in case["rules"] if "precondition" not in rule]
    operator, operator_path = operator_resource(case["management_state"])

    result = world.sync(
        *rules, operator=operator, allowed_namespaces=[namespaces[short] for short in case["namespaces"]]
    )

    keys = {*case["before"], *case["after"], "ConfigMap/dst/one"}
    found = {key: as_recorded(world.api.find(path(*locate(key)[1:], locate(key)[0]))) for key in keys}
    found = {key: body for key, body in found.items() if body is not None}
    stored = world.api.get(operator_path).get("status", {}).get("conditions", [])
    conditions = [{"type": condition["type"], "status": condition["status"]} for condition in stored]
    degraded = [{"type": "ResourceSyncControllerDegraded", "status": "True"}]
    if name in REFUSED_PASSES:
        assert REFUSED_PASSES[name][1] in result["msg"]
        assert (found, conditions) == (case["before"], degraded)
    elif case["refused"]:  # Upstream refuses the rule too, but stays healthy.
        assert "outside allowed_namespaces" in result["msg"]
        assert (found, conditions) == (case["after"], degraded)
    else:
        assert (found, conditions) == (case["after"], case["conditions"])
