"""What a kubeconfig from a Secret may do."""

import json

import pytest
import yaml
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.plugin_utils._operator.kubeconfigs import self_contained

PRIVATE = "hunter2"


def kubeconfig(cluster=None, user=None):
    return {
        "current-context": PRIVATE,
        "contexts": [{"name": PRIVATE, "context": {"cluster": PRIVATE, "user": PRIVATE}}],
        "clusters": [{"name": PRIVATE, "cluster": {"server": "https://edge.invalid", **(cluster or {})}}],
        "users": [
            {"name": PRIVATE, "user": user or {"token": PRIVATE}},
            {"name": "other", "user": {"exec": {"command": "x"}}},
        ],
    }


def refusal(content, context=""):
    with pytest.raises(InvalidInput) as caught:
        self_contained(
            "secret", content if isinstance(content, bytes) else json.dumps(content).encode(), context
        )
    assert PRIVATE not in caught.value.message
    return caught.value.message


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("user", "exec", {"command": PRIVATE}),
        ("user", "auth-provider", {"name": "gcp", "config": {"cmd-path": PRIVATE}}),
        ("user", "tokenFile", PRIVATE),
        ("user", "client-certificate", PRIVATE),
        ("user", "client-key", PRIVATE),
        ("cluster", "certificate-authority", PRIVATE),
    ],
)
def test_a_program_or_a_file_is_refused_by_name(part, key, value):
    assert f"has {key}, but may not" in refusal(kubeconfig(**{part: {key: value}}))


@pytest.mark.parametrize(
    "content", [b"", b"\xff\xfe", f"{PRIVATE}: [".encode(), PRIVATE.encode(), b"a: 1\n---\nb: 2", [PRIVATE]]
)
def test_other_content_is_refused_unquoted(content):
    assert "does not hold one kubeconfig" in refusal(content)


def test_a_path_is_not_followed(tmp_path):
    (tmp_path / "config").write_text(json.dumps(kubeconfig()))
    assert "does not hold one kubeconfig" in refusal(str(tmp_path / "config").encode())


def test_a_missing_context_does_not_list_the_others():
    assert "the context 'edge'" in refusal(kubeconfig(), "edge")


def test_credentials_never_travel_in_plain_text():
    assert "https://" in refusal(kubeconfig({"server": "http://edge.invalid"}))


def test_only_known_fields_of_the_chosen_context_are_kept():
    text = yaml.safe_dump(
        kubeconfig({"extensions": [{"name": "x"}]}, {"token": "t", "as": "reader", "future-file": "/x"})
    )
    kept = self_contained("secret", ("\ufeff" + text.replace("\n", "\r\n")).encode(), "")

    assert [entry["cluster"] for entry in kept["clusters"]] == [{"server": "https://edge.invalid"}]
    assert [entry["user"] for entry in kept["users"]] == [{"token": "t", "as": "reader"}]
