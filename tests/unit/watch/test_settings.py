import math

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.plugin_utils._watch.settings import read_settings


def read(**given):
    return read_settings({f"reconcile_kube_watch_{name.rstrip('_')}": value for name, value in given.items()})


@pytest.mark.parametrize("unset", [None, "", " "])
def test_the_defaults(unset):
    assert read() == read(for_=unset, lease=unset, listen=unset, resync=unset) == (math.inf, None, None, 600)


def test_values_as_users_type_them():
    settings = read(for_=" 1h30m\n", lease="ops/watch", resync="45s")
    assert (settings.seconds, str(settings.lease), settings.resync) == (5400, "Lease ops/watch", 45)
    addresses = [read(listen=text).listen for text in (":80", "0.0.0.0:80", "[::1]:80", "localhost:80")]
    assert addresses == [("", 80), ("0.0.0.0", 80), ("::1", 80), ("localhost", 80)]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("for", 90, "missing unit"),
        ("for", "-1s", "at least 0s"),
        ("for", True, "must be text"),
        ("resync", "0", "at least 1s"),
        ("lease", "watch", "namespace/name"),
        ("lease", "a/b/c", "b/c"),
        ("lease", {"name": "a"}, "must be text"),
        ("listen", 8080, "host:port"),
        ("listen", "a:65536", "host:port"),
        ("listen", "http://a:80", "host:port"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value, words):
    with pytest.raises(InvalidInput, match=f"^reconcile_kube_watch_{name}: .*{words}"):
        read(**{name: value})
