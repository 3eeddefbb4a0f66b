from urllib.parse import urlsplit

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.settings import choose_proxy


@pytest.mark.parametrize(
    ("server", "exceptions", "direct"),
    [
        ("api.example.com", "", False),
        ("api.example.com", "*", True),
        ("api.example.com", "other, EXAMPLE.com", True),
        ("api.example.com", ".example.com", True),
        ("api.example.com", "*.example.com", True),
        ("api.badexample.com", "example.com", False),
        ("api.example.com", "example.com:443", True),
        ("api.example.com:6443", "example.com:443", False),
        ("192.0.2.7:6443", "192.0.2.0/24", True),
        ("192.0.2.7:6443", "192.0.2.8/29,192.0.2.70", False),
        ("[2001:db8::1]:6443", "192.0.2.0/24 2001:db8::/32", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("localhost:8888", "", True),
        ("[::1]", "", True),
    ],
)
def test_exceptions(server, exceptions, direct):
    chosen = choose_proxy(
        urlsplit(f"https://{server}"), {}, "", {"HTTPS_PROXY": "proxy:3128", "no_proxy": exceptions}
    )
    assert chosen == ("" if direct else "http://proxy:3128")


def test_precedence():
    secure, environ = urlsplit("https://api"), {"HTTPS_PROXY": "http://variable"}
    assert choose_proxy(secure, {"proxy": "http://option"}, "http://file", environ) == "http://option"
    assert choose_proxy(secure, {}, "http://file", {**environ, "NO_PROXY": "*"}) == "http://file"
    assert choose_proxy(secure, {"no_proxy": "other"}, "", {**environ, "NO_PROXY": "*"}) == "http://variable"
    assert choose_proxy(urlsplit("http://api"), {}, "", environ) == ""
