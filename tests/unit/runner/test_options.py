import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.schema import MAX_LIST_ITEMS
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.module_utils._runner import validate
from ansible_collections.reconcile.kube.plugins.modules.resource_sync import ENTRY

RULE = {
    "kind": {"choices": ["Secret", "ConfigMap"], "required": True},
    "names": {"type": "list", "elements": "str"},
}
SPEC = {
    "rules": {"type": "list", "elements": "dict", "options": RULE},
    "verify": {"type": "bool", "aliases": ["verify_ssl"]},
    "limit": {"type": "int", "default": 25},
    "labels": {"type": "dict"},
    "token": {"type": "str", "no_log": True},
}


def test_values_as_people_and_surveys_type_them():
    given = {
        "rules": [{"kind": " secret", "names": "a, b"}],
        "verify_ssl": "No",
        "limit": "7",
        "labels": '{"a": "b"}',
    }
    wanted = {
        "rules": [{"kind": "Secret", "names": ["a", "b"]}],
        "verify": False,
        "limit": 7,
        "labels": {"a": "b"},
        "token": None,
    }
    assert validate(SPEC, given) == wanted


def test_null_means_not_given():
    assert validate(SPEC, dict.fromkeys(SPEC)) == {**dict.fromkeys(SPEC), "limit": 25}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rules": [{"kind": "Secret"}, {}]}, "rules[1].kind: is required."),
        ({"rules": [{"kind": "Pod"}]}, "rules[0].kind: 'Pod' is not one of Secret, ConfigMap."),
        ({"rules": [{"kind": "Secret", "names": ["a", 1.1]}]}, "rules[0].names[1]: must be text"),
        (
            {"rules": [{"kind": "Secret", "names": ["a"] * (MAX_LIST_ITEMS + 1)}]},
            "rules[0].names: has 100,001 entries",
        ),
        ({"rules": [None]}, "rules[0]: must be a mapping."),
        ({"rules": "MARKER"}, "rules: must be a list."),
        (
            {"rules": "[{'MARKER': datetime.date(2024, 1, 2)}]"},
            "rules: must be a list. If it is one, put any date",
        ),
        ({"tokn": "MARKER"}, "tokn: is not an option. Did you mean token?"),
        ({"token": {"MARKER": 1}}, "token: must be text"),
        ({"labels": "MARKER"}, "labels: must be a mapping."),
        ({"verify": "MARKER"}, "verify: must be true or false."),
        ({"limit": True}, "limit: must be a whole number."),
        ({"limit": 2.5}, "limit: must be a whole number."),
        ({"verify": True, "verify_ssl": False}, "verify: is given twice"),
        ({"labels": {}, "token": "MARKER"}, "options: parameters are mutually exclusive: labels|token."),
    ],
)
def test_an_error_names_the_place_and_quotes_no_free_text(arguments, message):
    with pytest.raises(InvalidInput) as caught:
        validate(SPEC, arguments, mutually_exclusive=[["labels", "token"]])
    assert caught.value.message.startswith(message)
    assert "MARKER" not in caught.value.message


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (
            {"namespaces": ["MARKER"]},
            "rules[0].namespaces: is not an option. It belongs at rules[].destination.namespaces, "
            "as in `rules: [{destination: {namespaces: [...]}}]`.",
        ),
        ({"name": "MARKER"}, "It belongs at rules[].source.name or rules[].destination.name,"),
        ({"destination": {"labels": {}}}, "as in `rules: [{labels: {...}}]`."),
        ({"prune": True}, "as in `prune: ...`."),
        ({"destination": {"namespace": "MARKER"}}, "Did you mean namespaces?"),
        ({"destination": {"namespace_selector": {"matchLabels": {"a": "MARKER"}}}}, "as 'tier=web,env=prod'"),
    ],
)
def test_an_option_in_the_wrong_place_or_form_gets_an_example(rule, words):
    with pytest.raises(InvalidInput) as caught:
        validate(ENTRY.argument_spec, {"rules": [{"kind": "Secret", "destination": {}, **rule}]})
    assert words in caught.value.message
    assert "MARKER" not in caught.value.message


def test_an_option_that_narrows_may_not_be_empty():
    with pytest.raises(InvalidInput, match="allowed_namespaces: has no value"):
        validate(ENTRY.argument_spec, {"allowed_namespaces": None})
