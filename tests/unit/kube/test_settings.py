import itertools

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.module_utils._kube.settings import (
    given_settings,
    with_environment,
)

AWX = {"HOST": "https://a", "API_KEY": "a", "VERIFY_SSL": "False", "SSL_CA_CERT": "a"}
FROM_AWX = {"host": "https://a", "api_key": "a", "validate_certs": False, "ca_cert": "a"}


def merged(given, variables):
    settings = with_environment(given, {f"K8S_AUTH_{name}": value for name, value in variables.items()})
    return {name: value for name, value in settings.items() if value != {}}


@pytest.mark.parametrize(
    ("given", "variables", "inherited"),
    [
        ({}, AWX, FROM_AWX),
        ({"host": "https://a/"}, AWX, FROM_AWX),
        ({"host": "https://b"}, {"API_KEY": "any"}, {"api_key": "any"}),
        (
            {"client_cert": "mine"},
            {**AWX, "CLIENT_KEY": "k"},
            {"host": "https://a", "validate_certs": False, "ca_cert": "a", "client_key": "k"},
        ),
        ({"context": "b"}, {**AWX, "KUBECONFIG": "all"}, {"kubeconfig": "all"}),
        ({"kubeconfig": ["/b"]}, {"KUBECONFIG": "/a", "CONTEXT": "a"}, {}),
        ({"kubeconfig": ["/a"]}, {"KUBECONFIG": "/a", "CONTEXT": "a"}, {"context": "a"}),
        ({"host": "https://b"}, {**AWX, "IMPERSONATE_USER": "less"}, {"impersonate_user": "less"}),
        ({"proxy": "b"}, {"PROXY": "a", "PROXY_HEADERS_PROXY_BASIC_AUTH": "a:a"}, {}),
        ({"proxy": "b"}, {"PROXY_HEADERS_USER_AGENT": "any"}, {"proxy_headers": {"user_agent": "any"}}),
        ({}, {"VALIDATE_CERTS": "off", "VERIFY_SSL": "no", "HOST": ""}, {"validate_certs": True}),
        ({}, {"IMPERSONATE_GROUPS": "a, b,"}, {"impersonate_groups": ["a", "b"]}),
    ],
)
def test_what_a_task_inherits(given, variables, inherited):
    assert merged(given, variables) == {**inherited, **given}


def subsets(mapping):
    return [
        dict(items)
        for size in range(1, len(mapping) + 1)
        for items in itertools.combinations(mapping.items(), size)
    ]


def test_no_mix_of_options_and_variables_gives_one_server_the_credentials_of_another():
    secrets = dict.fromkeys(
        ("API_KEY", "USERNAME", "PASSWORD", "CERT_FILE", "CLIENT_KEY", "CA_CERT", "VERIFY_SSL"), "no"
    )
    for given, server in itertools.product(
        subsets({"kubeconfig": "/b", "context": "b", "host": "https://b"}),
        subsets({"KUBECONFIG": "/a", "CONTEXT": "a", "HOST": "https://a"}),
    ):
        settings = merged(given, {**server, **secrets})
        assert settings.keys() <= {"kubeconfig", "context", "host"}
        assert settings.get("host") == given.get("host")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("kubeconfig", ""),
        ("kubeconfig", {}),
        ("context", ""),
        ("host", ""),
        ("request_timeout", 0),
        ("request_timeout", float("nan")),
        ("concurrency", 257),
    ],
)
def test_refused_values(name, value):
    with pytest.raises(InvalidInput) as caught:
        given_settings({name: value}, "clusters[1].")
    assert caught.value.field == f"clusters[1].{name}"
