import time

from integration.site.helpers import SECRET_VALUE
from testbed.manifests import secret, secret_text
from testbed.processes import wait_for

LABELS = {"pull": "yes"}


def soon(condition, what="the watch to act"):
    return wait_for(condition, what, timeout=30, interval=0.02)


def pause():
    """Long enough for a pass that should not run, including one that follows another, to have started."""
    time.sleep(0.8)


class Copies:
    """One Secret, and a rule that copies it to the namespaces that have a label. Its values are numbered."""

    def __init__(self, api, namespace, count=3):
        self.api, self.namespace = api, namespace
        self.home, self.teams = namespace("home"), namespace.many(count, labels=LABELS)
        self.number = 0
        api.add(self._source())
        self.destination = {"namespaces": [f"{namespace.prefix}-team-*"], "namespace_selector": "pull=yes"}

    def variables(self, rule=None, **options):
        source = {"namespace": self.home, "name": "regcred"}
        rules = [{"kind": "Secret", "source": source, "destination": self.destination, **(rule or {})}]
        options = {"rules": rules, "sync_set": self.namespace.prefix, **options}
        return {f"resource_sync_{name}": value for name, value in options.items()}

    def path(self, namespace):
        return f"/api/v1/namespaces/{namespace}/secrets/regcred"

    def rotate(self):
        self.number += 1
        self.api.replace(self.path(self.home), self._source())

    def spoil(self, namespace):
        self.api.patch(self.path(namespace), {"stringData": {"token": "spoilt--999"}})

    def unlabel(self, namespace):
        self.api.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {"pull": None}}})

    def add_team(self):
        self.teams.append(self.namespace(f"team-new{len(self.teams)}", LABELS))

    def numbers(self, api=None):
        """The number in each team's copy; None for one that is missing."""
        found = [(api or self.api).find(self.path(team)) for team in self.teams]
        return [one and int(secret_text(one)["token"].rpartition("--")[2]) for one in found]

    def converge(self, api=None):
        def is_current(team):
            found = (api or self.api).find(self.path(team))
            return found and found["data"] == self._source()["data"]

        soon(lambda: all(map(is_current, self.teams)), f"the copies to hold value {self.number}")

    def _source(self):
        return secret(self.home, "regcred", {"token": f"{SECRET_VALUE}--{self.number}"})
