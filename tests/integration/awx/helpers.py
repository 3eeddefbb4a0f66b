"""Starts the project's playbooks under ansible-runner, with the files and variables that AWX would give."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jinja2
import yaml

from testbed.paths import ROOT
from testbed.playbooks import Unsafe, to_yaml

DEPLOY = ROOT / "deploy/awx"
EVENT_CAP = 700_000


def read_shipped(name):
    class Loader(yaml.SafeLoader):
        pass

    Loader.add_constructor("!unsafe", Loader.construct_scalar)
    return yaml.load((DEPLOY / name).read_text(), Loader)


def bearer_token(cluster, token=None):
    """The variables of AWX's credential type "OpenShift or Kubernetes API Bearer Token"."""
    return {
        "K8S_AUTH_HOST": cluster.url,
        "K8S_AUTH_API_KEY": token or cluster.token,
        "K8S_AUTH_VERIFY_SSL": "True",
        "K8S_AUTH_SSL_CA_CERT": str(cluster.ca_cert),
    }


def kubeconfig_credential(kubeconfig, directory):
    """Renders the shipped credential type's injectors, as AWX does."""
    injectors, path = read_shipped("kubeconfig-credential-type.yml")["injectors"], directory / "injected"
    names = {"kubeconfig": Path(kubeconfig).read_text(), "tower": {"filename": path}}
    path.write_text(jinja2.Template(injectors["file"]["template"]).render(names))
    return {name: jinja2.Template(template).render(names) for name, template in injectors["env"].items()}


def launched(answers):
    """AWX marks every string that comes with a launch."""
    return {
        Unsafe(name): Unsafe(value) if isinstance(value, str) else value for name, value in answers.items()
    }


@dataclass
class Job:
    rc: int
    directory: Path
    events: list[dict]

    @property
    def artifacts(self):
        (stats,) = (event for event in self.events if event["event"] == "playbook_on_stats")
        return stats["event_data"]["artifact_data"]

    @property
    def stored(self):
        """All that AWX would keep: the events and the output."""
        return json.dumps(self.events) + (self.directory / "stdout").read_text()

    def __getitem__(self, task):
        """The last result of the task of that name."""
        details = [event.get("event_data", {}) for event in self.events]
        return [data["res"] for data in details if data.get("task") == task and "res" in data][-1]

    def __repr__(self):
        return f"The job exited with {self.rc}:\n{(self.directory / 'stdout').read_text()[-5000:]}"


class Project:
    """A user's repository: the shipped playbooks, and a file that declares a cluster."""

    def __init__(self, directory):
        self._directory = directory
        self.path = shutil.copytree(DEPLOY / "project", directory / "project")
        self._jobs = 0

    def declare(self, variables, name="cluster.yml"):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_text(variables if isinstance(variables, str) else to_yaml(variables))

    def start(self, playbook, credential, variables=None, flags="", hosts=None):
        """Returns a function that waits for the job."""
        self._jobs += 1
        private = self._directory / f"job-{self._jobs}"
        (private / "env").mkdir(parents=True)
        (private / "inventory").mkdir()
        (private / "env/envvars").write_text(json.dumps(credential))
        (private / "answers.yml").write_text(to_yaml(variables or {}))
        (private / "env/cmdline").write_text(f"-e @{private / 'answers.yml'} {flags}")
        host = {"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}
        (private / "inventory/hosts.yml").write_text(
            to_yaml({"all": {"hosts": hosts or {"localhost": host}}})
        )
        command = [
            Path(sys.executable).with_name("ansible-runner"),
            "run",
            private,
            "--project-dir",
            self.path,
        ]
        process = subprocess.Popen(
            [*command, "--playbook", playbook, "--ident", "job", "--quiet"], stdin=subprocess.DEVNULL
        )

        def wait():
            rc, artifacts = process.wait(600), private / "artifacts/job"
            events = [json.loads(path.read_text()) for path in artifacts.glob("job_events/*.json")]
            return Job(rc, artifacts, sorted(events, key=lambda event: event.get("counter", 0)))

        return wait

    def run(self, *arguments, **options):
        return self.start(*arguments, **options)()
