import base64
from collections.abc import Callable
from dataclasses import dataclass

from integration.status.helpers import ClusterOperator
from testbed.api import Api

SECRET_VALUE = "marker-of-a-secret-value"


def leaks(text, *values):
    return [value for value in values if value in text or base64.b64encode(value.encode()).decode() in text]


def rows(run):
    """The table that a run ends with: the words of each row, by the first."""
    lines = run["Summary"]["msg"]
    table = lines[1 : lines.index("")] if "" in lines else lines[1:]
    return {name: " ".join(words) for name, *words in map(str.split, table)}


def notes(run):
    lines = run["Summary"]["msg"]
    return "\n".join(lines[lines.index("") + 1 :])


def stats(run):
    (published,) = (result["ansible_stats"]["data"] for result in run.results if "ansible_stats" in result)
    return published


@dataclass
class Site:
    api: Api
    playbook: Callable
    home: str
    teams: list[str]
    variables: dict

    @property
    def status(self):
        return ClusterOperator(self.api, self.home)

    def converge(self, more=None, **options):
        return self.playbook("reconcile.kube.site", vars={**self.variables, **(more or {})}, **options)

    def audit(self, more=None, **options):
        return self.playbook("reconcile.kube.audit", vars={**self.variables, **(more or {})}, **options)

    def keep_only(self, *roles):
        self.variables = {name: value for name, value in self.variables.items() if name.startswith(roles)}

    def copy(self, index):
        return f"/api/v1/namespaces/{self.teams[index]}/secrets/regcred"
