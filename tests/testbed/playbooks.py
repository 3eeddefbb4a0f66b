"""Runs the real ansible-playbook."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from .environment import STACK
from .processes import scratch_dir


class Unsafe(str):
    """Text that Ansible must not template."""


class _Dumper(yaml.SafeDumper):
    pass


_Dumper.add_representer(Unsafe, lambda dumper, text: dumper.represent_scalar("!unsafe", str(text)))
_Dumper.add_multi_representer(Path, lambda dumper, path: dumper.represent_str(str(path)))


def literal(value):
    """`value`, with any text in it that looks like Jinja kept as text."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [literal(item) for item in value]
    return (
        Unsafe(value)
        if isinstance(value, str) and any(mark in value for mark in ("{{", "{%", "{#"))
        else value
    )


def to_yaml(value):
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False)


def write_playbook(content, directory):
    """Returns what to pass to ansible-playbook for a list of tasks, a list of plays, a path or a playbook's
    name.
    """
    if not isinstance(content, list):
        return str(content)
    are_plays = any(key.endswith(("hosts", "import_playbook")) for key in content[0])
    path = Path(directory) / "playbook.yml"
    path.write_text(
        to_yaml(content if are_plays else [{"hosts": "localhost", "gather_facts": False, "tasks": content}])
    )
    return str(path)


@dataclass
class PlaybookRun:
    rc: int
    output: str
    tasks: list[tuple[str, dict]]

    @property
    def results(self):
        return [result for _, result in self.tasks]

    def __getitem__(self, name):
        """The result of the last task of that name."""
        return dict(self.tasks)[name]

    def __repr__(self):
        return f"ansible-playbook exited with {self.rc}:\n{self.output}"


def run_playbook(
    content,
    *,
    directory=None,
    vars=None,
    args=(),
    env=None,
    check=False,
    diff=False,
    in_process=True,
    timeout=600,
):
    """Runs `content` (see write_playbook) from `directory`. `vars` are extra variables."""
    scratch = scratch_dir("playbook")
    directory = directory or scratch
    results = scratch / "results.jsonl"
    results.touch()
    (scratch / "vars.yml").write_text(
        to_yaml({**({} if in_process else {"reconcile_kube_in_process": False}), **(vars or {})})
    )
    flags = [flag for flag, wanted in (("--check", check), ("--diff", diff)) if wanted]
    callback = {
        "ANSIBLE_CALLBACK_PLUGINS": Path(__file__).parent / "callback_plugins",
        "TESTBED_RESULTS": results,
    }
    done = subprocess.run(
        [
            STACK / "ansible-playbook",
            write_playbook(content, directory),
            "-e",
            f"@{scratch / 'vars.yml'}",
            *flags,
            *args,
        ],
        cwd=directory,
        env={**os.environ, **callback, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )
    return PlaybookRun(
        done.returncode, done.stdout, [tuple(json.loads(line)) for line in results.read_text().splitlines()]
    )
