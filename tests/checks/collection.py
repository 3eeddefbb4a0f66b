"""The collection's modules and roles, as ansible-doc shows them to users."""

import functools
import importlib
import json
import subprocess

from testbed.paths import ROOT
from testbed.ways import PLUGINS

MODULES = sorted(path.stem for path in ROOT.glob("plugins/modules/[!_]*.py"))
ROLES = sorted(path.name for path in ROOT.glob("roles/*"))


@functools.cache
def _ansible_doc(kind, *names):
    command = ["ansible-doc", "--json", "--type", kind, *(f"reconcile.kube.{name}" for name in names)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def module_documentation(name):
    """DOCUMENTATION with its fragments merged in."""
    return _ansible_doc("module", *MODULES)[f"reconcile.kube.{name}"]["doc"]


def role_options(name):
    return _ansible_doc("role", *ROLES)[f"reconcile.kube.{name}"]["entry_points"]["main"]["options"]


def argument_spec(name):
    return importlib.import_module(f"{PLUGINS}.modules.{name}").ENTRY.argument_spec


def flatten(options, prefix=""):
    """Maps each option's dotted name to its contract, from documentation or from an argument spec."""
    flat = {}
    for name, option in options.items():
        flat[prefix + name] = {
            "type": option.get("type", "str"),
            "elements": option.get("elements"),
            "required": option.get("required", False),
            "default": option.get("default"),
            "choices": sorted(option.get("choices", [])),
            "aliases": sorted(option.get("aliases", [])),
        }
        flat |= flatten(option.get("options") or option.get("suboptions") or {}, f"{prefix}{name}.")
    return flat
