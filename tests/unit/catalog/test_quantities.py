import random
import re
import sys

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.quantities import parse_memory
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import Failure

GO_UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}


@pytest.mark.parametrize(
    ("given", "quantity", "go_limit"),
    [
        ("128Mi", "128Mi", "128MiB"),
        ("2048Mi", "2Gi", "2GiB"),
        ("1.5Gi", "1536Mi", "1536MiB"),
        ("100M", "100M", "100000000B"),
        (1000000000, "1G", "1000000000B"),
        ("134217728", "134217728", "134217728B"),
        ("5e8", "500M", "500000000B"),
        ("1.1Gi", "1181116007", "1181116007B"),
    ],
)
def test_memory_gets_the_stored_form_and_one_that_go_accepts(given, quantity, go_limit):
    memory = parse_memory(given)
    assert (memory.quantity, memory.go_limit) == (quantity, go_limit)


@pytest.mark.parametrize(
    "given", ["", "512MB", "512mi", "512 Mi", "-1Gi", "100m", "512", "1Ei", "1e999999999", True, {"a": 1}]
)
def test_what_is_no_sensible_amount_is_refused(given):
    with pytest.raises(ValueError, match=r"Mi"):
        parse_memory(given)


def test_random_text_is_refused_or_keeps_its_size_in_both_forms():
    rng = random.Random(3)
    accepted = 0
    for _ in range(20000):
        text = "".join(
            rng.choices([*"00123789.+-eEkKMGTmu \n", "Ki", "Mi", "Gi", "Ti", "Pi"], k=rng.randint(0, 6))
        )
        try:
            memory = parse_memory(text)
        except ValueError:
            continue
        accepted += 1
        again = parse_memory(memory.quantity)
        assert (again.size, again.quantity) == (memory.size, memory.quantity), text
        number, unit = re.fullmatch(r"([0-9]+)(\w+?)", memory.go_limit).groups()
        assert int(number) * GO_UNITS[unit] == memory.size, text
    assert accepted > 100


def test_without_the_kubernetes_package_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes.utils", None)
    with pytest.raises(Failure) as caught:
        parse_memory("1Gi")
    assert caught.value.reason == "LibraryMissing"
    assert "memoryTarget" in caught.value.message and "kubernetes" in caught.value.message
