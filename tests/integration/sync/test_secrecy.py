"""No Secret value reaches the output, and `--diff` is still of use."""

import base64
import json

import pytest

from integration.sync.world import World, path
from testbed.manifests import secret
from testbed.processes import wait_for

MARKER = "marker-7f3a9c1e5b"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def spellings(text):
    """The text, and the part of its base64 that stays the same wherever it stands in a longer value."""
    encoded = (base64.b64encode(b"x" * shift + text.encode()).decode() for shift in range(3))
    return [text, *(form[4:-4] for form in encoded)]


def refuse_and_quote(api, namespace):
    """An admission policy whose refusal quotes the Secret's data."""
    group = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace}}
    resources = [
        {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}
    ]
    constraints = {
        "resourceRules": resources,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
    }
    validation = {"expression": "false", "messageExpression": "'no good: ' + string(object.data.token)"}
    api.add(
        {
            **group,
            "kind": "ValidatingAdmissionPolicy",
            "spec": {"matchConstraints": constraints, "validations": [validation]},
        }
    )
    api.add(
        {
            **group,
            "kind": "ValidatingAdmissionPolicyBinding",
            "spec": {"policyName": namespace, "validationActions": ["Deny"]},
        }
    )

    def refusal():
        try:
            api.add(secret(namespace, "probe", {"token": MARKER}), dryRun="All")
        except Exception as error:
            return str(error)

    assert any(form in wait_for(refusal, "the policy") for form in spellings(MARKER))


@pytest.mark.parametrize("in_process", [True, False])
def test_a_marker_appears_nowhere_in_the_most_verbose_output(cluster, namespace, playbook, in_process):
    world = World(cluster, namespace, None)
    fresh, adopted, foreign, refusing = namespace.many(4)
    annotations = {LAST_APPLIED: json.dumps({"stringData": {"token": MARKER}})}
    world.add_secret({"token": MARKER}, annotations=annotations)
    for team in (adopted, foreign):
        world.api.add(secret(team, "regcred", {"token": f"{MARKER}-old"}, annotations=annotations))
    refuse_and_quote(world.api, refusing)
    chained = {**world.rule([adopted], kind="ConfigMap"), "source": {"namespace": fresh, "name": "regcred"}}
    rules = [
        world.rule([fresh, adopted], copy_annotations=["*"], on_conflict="adopt"),
        world.rule([fresh], to={"kind": "ConfigMap"}, include_keys=["token"]),
        chained,
    ]
    own = {
        "host": cluster.url,
        "api_key": cluster.token,
        "ca_cert": cluster.ca_cert,
        "sync_set": world.sync_set,
    }
    tasks = [
        {"name": "copy", "reconcile.kube.resource_sync": {**own, "rules": rules}},
        {
            "name": "fail",
            "reconcile.kube.resource_sync": {**own, "rules": [world.rule([foreign, refusing])]},
            "ignore_errors": True,
        },
        {"name": "list", "reconcile.kube.resource_sync_info": own},
        {"name": "remove", "reconcile.kube.resource_sync": {**own, "state": "absent"}},
    ]

    run = playbook(tasks, args=["-vvvv"], diff=True, in_process=in_process)

    assert run.rc == 0, run
    assert (
        run["copy"]["summary"]["created"],
        run["fail"]["summary"]["failed"],
        run["remove"]["summary"]["deleted"],
    ) == (3, 2, 4)
    assert refusing in run["fail"]["msg"] and "withheld" in run["fail"]["msg"]
    assert "+  token: (new value hidden)" in run.output
    for form in spellings(MARKER) + spellings(cluster.token):
        assert form not in run.output + json.dumps(run.results)


def test_the_diff_shows_a_configmaps_content_once_for_all_its_copies(world):
    teams = world.namespace.many(5)
    world.add_configmap({"app.conf": "level = info\nport = 80\n"})
    world.sync(world.rule(kind="ConfigMap"))
    world.api.patch(
        path(world.source, kind="ConfigMap"), {"data": {"app.conf": "level = debug\nport = 80\n"}}
    )

    (entry,) = world.sync(world.rule(kind="ConfigMap"), check=True, diff=True)["diff"]

    assert (
        entry["after"]
        == entry["before"].replace("    level = info\n", "    level = debug\n")
        != entry["before"]
    )
    assert entry["after_header"].startswith(f"ConfigMap {teams[0]}/regcred, ")
    assert entry["after_header"].endswith(" and 2 more")
