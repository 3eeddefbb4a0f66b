"""Serve a catalog from a ConfigMap: on a real node where one can start, else as objects alone."""

from testbed.manifests import namespace
from testbed.node import sandbox
from testbed.node.traffic import list_packages

PLAYBOOK = "tests/demo/steps/catalog.yml"


def run(show):
    show.api.add(namespace("olm"))
    if sandbox.inside():
        show.say("Serve examples/catalogs.yaml from a real pod, whose image is the tests' stand-in for configmap-server.")
        show.playbook(PLAYBOOK, "-e", "has_node=true")
        show.expect(list_packages(show.cluster.service_address("olm", "widgets")) == ["widget"], "the Service to answer")
    else:
        show.say(f"No pod can run here: {sandbox.obstacle()}. So create the catalog's objects, without waiting for it to serve.")
        show.playbook(PLAYBOOK, "-e", "has_node=false")
        show.expect(show.api.find("/apis/apps/v1/namespaces/olm/deployments/widgets"), "the registry's Deployment")
