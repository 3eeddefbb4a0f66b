from integration.catalog.helpers import IN_EVERY_NAMESPACE, ROOTS, content, source
from integration.operator.project import CLUSTER_OPERATOR, USER, condition
from testbed.node.traffic import Traffic


def objects(api, namespace):
    found = {
        f"{kind}/{obj['metadata']['name']}"
        for kind, root in ROOTS.items()
        for obj in api.list(root.format(namespace))
    }
    return found - IN_EVERY_NAMESPACE


def test_registries_serve_are_repaired_and_go_without_the_users_content(cluster, api, namespace, operator):
    home, other = namespace.many(2)
    api.add(content("theirs", name="users", namespace=home))
    definition = [
        source("cat", configMap="users"),
        source("own", namespace=other, configMap="content"),
        content(namespace=other),
    ]
    path = operator.add("CatalogRegistry", namespace.prefix, namespace=home, definition=definition)
    assert operator.status(path)["healthy"] == "2/2"
    with Traffic(cluster.service_address(home, "cat")) as traffic:
        operator.wait(lambda: traffic.answers, "the registry to answer")

    operator.restart()
    operator.wait_for_runs(1, path)
    policy, deployment = (f"{ROOTS[kind].format(home)}/cat" for kind in ("NetworkPolicy", "Deployment"))
    operator.wait_until_idle()
    api.delete(f"{policy}-grpc-server")
    operator.wait(lambda: api.find(f"{policy}-grpc-server"), "the NetworkPolicy to come back")
    operator.wait_until_idle()
    api.patch(deployment, {"spec": {"replicas": 0}})
    operator.wait(lambda: api.get(deployment)["spec"]["replicas"] == 1, "the Deployment to be scaled up")

    rival = operator.add(
        "CatalogRegistry", f"{namespace.prefix}-rival", namespace=home, definition=definition[:1]
    )
    assert (
        f"belongs to CatalogRegistry {namespace.prefix};"
        in operator.status(rival, "Conflict")["conditions"][0]["message"]
    )
    operator.delete(rival)
    assert api.find(deployment)

    api.patch(path, {"spec": {"definition": definition[:1]}})
    assert operator.status(path)["healthy"] == "1/1"
    operator.wait(lambda: not objects(api, other), "the dropped catalog to go")

    # As OLM does, so that the garbage collector would take the content with the CatalogSource.
    stored = api.get(f"{ROOTS['CatalogSource'].format(home)}/cat")
    owner = {
        "apiVersion": stored["apiVersion"],
        "kind": "CatalogSource",
        "name": "cat",
        "uid": stored["metadata"]["uid"],
    }
    api.patch(f"{ROOTS['ConfigMap'].format(home)}/users", {"metadata": {"ownerReferences": [owner]}})
    api.delete(path, propagationPolicy="Foreground")
    operator.wait(
        lambda: not api.find(path) and objects(api, home) <= {"ConfigMap/users"}, "the registry to go"
    )
    assert "ownerReferences" not in api.get(f"{ROOTS['ConfigMap'].format(home)}/users")["metadata"]
    assert api.get(CLUSTER_OPERATOR)["status"].get("relatedObjects", []) == []


def test_a_settled_registry_writes_only_its_polls_and_logs_little(cluster, api, namespace, operator):
    home, (image, _) = namespace(), cluster.push_catalog(f"{namespace.prefix}:latest")
    path = operator.add(
        "CatalogRegistry", namespace.prefix, period="1s", namespace=home, definition=[source(image=image)]
    )
    operator.status(path)
    operator.wait_for_runs(1, path)

    logged = len(operator.log)
    with cluster.requests(USER) as seen:
        operator.wait_for_runs(2, path)
    assert [request for request in seen.writes if request.resource != "leases"] == []
    assert (
        len([line for line in operator.log[logged:].splitlines() if line.strip()]) <= 3 * 4
    )  # The recap of each run.
    assert condition(api.get(CLUSTER_OPERATOR), "Available")["status"] == "True"

    _, digest = cluster.push_catalog(f"{namespace.prefix}:latest", ["gadget"])
    polled = source(image=image, updateStrategy={"registryPoll": {"interval": "20s"}})
    api.patch(path, {"spec": {"definition": [polled], "mode": "beside_olm"}})
    operator.wait(
        lambda: api.get(path)["status"]["catalogs"][0]["image_id"].endswith(digest),
        "a poll to find the new image",
    )
