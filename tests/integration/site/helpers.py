import base64
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

from integration.status.helpers import ClusterOperator
from testbed.api import Api
from testbed.playbooks import to_yaml
from testbed.processes import free_port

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


class Fleet:
    """An inventory with a host for each team of `site`. The hosts share a server, and each has a context."""

    NAMES = ("canary", "east", "west")

    def __init__(self, cluster, site, directory):
        self.site, self.directory = site, directory
        self.config = yaml.safe_load(Path(cluster.kubeconfig).read_text())
        (context,) = self.config["contexts"]
        self.config["contexts"] += [{**context, "name": name} for name in self.NAMES]
        self.shared = {
            "reconcile_kube_connection": {"context": "{{ inventory_hostname }}"},
            "resource_sync_rules_common": [
                {**site.variables["resource_sync_rules"][0], "destination": {"namespaces": ["{{ team }}"]}}
            ],
            "resource_sync_rules": "{{ resource_sync_rules_common }}",
        }
        self.hosts = {name: {"team": team} for name, team in zip(self.NAMES, site.teams, strict=True)}

    def take_down(self, host):
        self.hosts[host]["reconcile_kube_connection"] = {
            "host": f"https://127.0.0.1:{free_port()}",
            "api_key": "marker-of-a-credential",
        }

    def options(self, *args):
        """Writes the files. The current context is the same server, so a fallback to it would show."""
        (self.directory / "group_vars").mkdir(exist_ok=True)
        shared = self.shared if isinstance(self.shared, str) else to_yaml(self.shared)
        (self.directory / "group_vars/clusters.yml").write_text(shared)
        (self.directory / "hosts.yml").write_text(to_yaml({"clusters": {"hosts": self.hosts}}))
        (self.directory / "contexts").write_text(to_yaml(self.config))
        return {
            "args": ["-i", "hosts.yml", "-e", "reconcile_kube_hosts=clusters", *args],
            "env": {"KUBECONFIG": str(self.directory / "contexts")},
        }

    def run(self, name, *args, **options):
        return self.site.playbook(f"reconcile.kube.{name}", **self.options(*args), **options)

    @property
    def served(self):
        """The hosts that have their copy."""
        return [name for index, name in enumerate(self.NAMES) if self.site.api.find(self.site.copy(index))]
