"""Kubernetes quantities (`512Mi`, `1.5G`, `1e9`) as amounts of memory."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from .._kube.errors import library_missing

_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_DECIMAL = {"E": 10**18, "P": 10**15, "T": 10**12, "G": 10**9, "M": 10**6, "k": 10**3, "": 1}
# parse_quantity also accepts spellings that Kubernetes refuses, such as 512000K and "512 Mi".
_QUANTITY = re.compile(
    r"\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][+-]?[0-9]{1,2}|[KMGTPE]i|[numkMGTPE])?"
)


class Memory(NamedTuple):
    size: int  # In bytes.
    quantity: str  # The form that the API server stores, so that reading it back shows no difference.
    go_limit: str  # A value for GOMEMLIMIT. Go knows no decimal suffix and aborts on one.


def parse_memory(value: str | int) -> Memory:
    """A quantity such as 512Mi, rounded up to whole bytes. Raises a ValueError that says what is wrong."""
    text = str(value)
    if not _QUANTITY.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not an amount of memory such as 512Mi or 2Gi")
    try:
        from kubernetes.utils import parse_quantity  # Slow to import, and few catalogs have a quantity.
    except ImportError:
        raise library_missing("spec.grpcPodConfig.memoryTarget", "kubernetes") from None
    size = math.ceil(parse_quantity(text))
    if not _BINARY["Mi"] <= size < _BINARY["Pi"]:
        raise ValueError(f"{value} is {size} bytes, but must be at least 1Mi and less than 1Pi")
    binary = text.endswith("i") and size % 1024 == 0
    units = _BINARY if binary else _DECIMAL
    quantity = next(f"{size // factor}{suffix}" for suffix, factor in units.items() if size % factor == 0)
    return Memory(size, quantity, f"{quantity if binary else size}B")
