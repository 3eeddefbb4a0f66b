"""A released version of the collection, and what it leaves in a cluster."""

import json
import re
from dataclasses import dataclass

from testbed.playbooks import run_playbook
from testbed.releases import released_collections
from testbed.ways import run_module


@dataclass
class Release:
    version: str
    kubeconfig: str

    def module(self, name, args, *, fails=False):
        """In a process of its own, because pytest has imported today's code."""
        env = {"PYTHONPATH": released_collections(self.version)}
        result = run_module("module", name, {"kubeconfig": self.kubeconfig, **args}, env=env)
        assert result["failed"] == fails, result
        return result

    def playbook(self, name, variables):
        env = {
            "ANSIBLE_COLLECTIONS_PATH": str(released_collections(self.version)),
            "KUBECONFIG": self.kubeconfig,
        }
        run = run_playbook(name, vars=variables, env=env)
        assert run.rc == 0, run
        return run


def stored(api, prefix, *collections):
    """The objects in the namespaces that start with `prefix`, by resource/namespace/name."""
    return {
        f"{collection.rpartition('/')[2]}/{obj['metadata']['namespace']}/{obj['metadata']['name']}": obj
        for collection in collections
        for obj in api.list(collection)
        if obj["metadata"]["namespace"].startswith(prefix)
    }


def marks_in(*objects):
    """The names of our labels and annotations, without their prefix."""
    return set(re.findall(r'"reconcile\.kube/([a-z-]+)": ', json.dumps(objects)))


def assert_nothing_to_do(result, *recordings):
    assert (result["failed"], result["changed"], result["changes"]) == (False, False, []), result
    assert all(seen.all for seen in recordings)
    assert [request for seen in recordings for request in seen.writes] == []
