"""What a task selects, how it reads many namespaces, and what it says of a right that it lacks."""

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.read import FEW_IN_CLUSTER
from kubernetes.utils import parse_quantity

from integration.catalog.helpers import Place, conditions, content, source
from testbed import definitions, manifests
from testbed.api import ApiError
from testbed.cluster import Cluster
from testbed.examples import page_examples

pytestmark = pytest.mark.one_way
TENANTS = [f"tenant-{number}" for number in range(FEW_IN_CLUSTER + 1)]


def documented_rules():
    return page_examples("docs/rbac.md", "catalog_registry")[0].data["rules"]


def test_a_check_that_selects_nothing_is_not_healthy(place):
    assert (place.info()["healthy"], place.info()["catalogs"]) == (False, [])
    place.ensure(source(labels={"tier": "a"}))
    place.report_ready()
    assert place.info(label_selector="tier=a")["healthy"]
    result = place.info(label_selector="tier=b")
    assert (result["healthy"], result["msg"]) == (False, "No catalog was selected, so none is healthy.")
    assert (
        place.verdict(name="dog")["reason"]
        == place.verdict(name="dog", label_selector="tier=a")["reason"]
        == "ObjectMissing"
    )


@pytest.mark.parametrize(
    ("resource", "verb", "state"),
    [
        ("services", "list", "present"),
        ("roles", "list", "present"),
        ("services", "create", "present"),
        ("pods", "list", "absent"),
    ],
)
def test_a_missing_right_is_the_cause_behind_olms_reason(cluster, place, resource, verb, state):
    rules = [
        {**rule, "verbs": [one for one in rule["verbs"] if one != verb]}
        if resource in rule["resources"]
        else rule
        for rule in documented_rules()
    ]
    user = cluster.user(roles={place.name: rules})
    result = place.ensure(source(), mode="standalone", state=state, kubeconfig=user.kubeconfig, fails=True)
    assert ("RegistryServerError", "Forbidden") in {
        (change.get("reason"), change.get("cause")) for change in result["changes"]
    }


def test_many_namespaces_are_read_together_where_that_pays(module):
    """On a cluster of its own, since the share of all namespaces decides."""
    catalogs = [
        one
        for name in TENANTS
        for one in (source(configMap="content", namespace=name), content(name, namespace=name))
    ]

    def requests_of_a_quiet_run(kubeconfig):
        with cluster.requests() as seen:
            result = place.ensure(*catalogs, kubeconfig=kubeconfig)
        assert (result["summary"]["unchanged"], seen.writes) == (10 * len(TENANTS), [])
        return len(seen.all)

    with Cluster(controllers=()) as cluster:
        definitions.install(cluster.api, "catalogsources.operators.coreos.com")
        cluster.api.add_all(map(manifests.namespace, TENANTS))
        cluster.api.add(source(namespace="default"))
        place = Place(cluster.api, "default", module, wait=False, kubeconfig=cluster.kubeconfig)
        first = place.ensure(*catalogs, source(namespace="no-such-namespace"), fails=True)
        assert (first["summary"]["created"], first["summary"]["failed"]) == (10 * len(TENANTS), 1)
        assert requests_of_a_quiet_run(cluster.kubeconfig) <= 15

        sees_namespaces = [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}]
        for cluster_rules in ([], sees_namespaces):
            tenant = cluster.user(
                roles=dict.fromkeys(TENANTS, documented_rules()), cluster_rules=cluster_rules
            )
            assert requests_of_a_quiet_run(tenant.kubeconfig) > 10 * len(TENANTS)

        cluster.api.add_all(manifests.namespace(f"other-{number}") for number in range(4 * len(TENANTS)))
        assert requests_of_a_quiet_run(cluster.kubeconfig) > 10 * len(TENANTS)


def test_a_run_that_selects_nothing_says_so(place):
    place.ensure(source())
    result = place.ensure(label_selector="teir=a")
    assert conditions(result)["Available"] == "Unknown" and "has cat" in result["warnings"][0]


def test_a_check_that_may_not_see_an_object_is_not_healthy(cluster, place):
    place.ensure(source())
    place.report_ready()
    rules = [rule for rule in documented_rules() if rule["resources"] != ["networkpolicies"]]
    result = place.info(kubeconfig=cluster.user(roles={place.name: rules}).kubeconfig)
    assert (result["healthy"], result["catalogs"][0]["reason"]) == (False, "Forbidden")


def test_catalogs_are_available_while_any_serves(place):
    unreachable = source("dog", address=f"nobody.{place.name}.svc:50051")
    assert conditions(place.ensure(unreachable)) == {
        "Available": "False",
        "Progressing": "False",
        "Degraded": "True",
    }
    place.ensure(source())
    place.report_ready()
    for result in (place.ensure(), place.ensure(wait=True, wait_timeout=1, fails=True), place.info()):
        assert conditions(result) == {"Available": "True", "Progressing": "False", "Degraded": "True"}
        assert "dog" in result["conditions"][-1]["message"]
    assert conditions(place.info(name="cat")) == {
        "Available": "True",
        "Progressing": "False",
        "Degraded": "False",
    }


def test_check_mode_predicts_a_new_catalog_with_the_documented_rights(cluster, place):
    options = {
        "mode": "standalone",
        "kubeconfig": cluster.user(roles={place.name: documented_rules()}).kubeconfig,
    }
    manifests = [source(configMap="content"), content()]
    predicted = place.ensure(*manifests, check=True, **options)
    assert "warnings" not in predicted and "CatalogSource/cat" not in place.objects()
    assert predicted["changes"] == place.ensure(*manifests, **options)["changes"]


def test_a_quantity_that_only_the_kubernetes_package_accepts_is_refused(place, api, namespace):
    home = namespace()

    def store(text):
        quota = {"metadata": {"name": "memory"}, "spec": {"hard": {"memory": text}}}
        api.create(f"/api/v1/namespaces/{home}/resourcequotas", quota, dryRun="All")

    store("512Mi")
    for text in ("512000K", "512 Mi", "512_000_000"):
        assert parse_quantity(text) > 500_000_000
        with pytest.raises(ApiError, match="quantit"):
            store(text)
        result = place.ensure(source(grpcPodConfig={"memoryTarget": text}), fails=True)
        assert "is not an amount of memory" in result["msg"]
