"""Namespaces that keep one test apart from the others on a shared cluster."""

import itertools
import secrets

from . import manifests


class Namespaces:
    """Every name starts with `prefix`, so the glob f"{prefix}-*" selects this test's namespaces and no
    others.
    """

    def __init__(self, api, prefix=None):
        self._api = api
        self._numbers = itertools.count()
        self.prefix = prefix or f"t{secrets.token_hex(4)}"

    def __call__(self, suffix=None, labels=None, annotations=None):
        name = f"{self.prefix}-{suffix or next(self._numbers)}"
        self._api.add(manifests.namespace(name, labels, annotations))
        return name

    def many(self, count, suffix="team", labels=None):
        names = [f"{self.prefix}-{suffix}-{number:05}" for number in range(count)]
        self._api.add_all(manifests.namespace(name, labels) for name in names)
        return names

    def on(self, cluster):
        """The same names on another cluster."""
        return Namespaces(cluster.api, self.prefix)
