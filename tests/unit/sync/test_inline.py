import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.module_utils._kube.files import Files
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import CONFIG_MAP
from ansible_collections.reconcile.kube.plugins.module_utils._sync.sources import inline_object


def test_the_size_limit_is_for_all_keys_together():
    data = {f"key-{number}": "x" * 1024 for number in range(1024)}
    source = {"namespace": None, "name": None, "cluster": None, "files": None, "data": data}
    assert inline_object("source", CONFIG_MAP, source, Files())["data"] == data
    data["more"] = "x"
    with pytest.raises(InvalidInput, match="limit of 1 MiB"):
        inline_object("source", CONFIG_MAP, source, Files())
