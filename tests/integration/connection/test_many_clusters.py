import resource

import pytest

from testbed.manifests import secret


@pytest.mark.one_way("module")
def test_a_hundred_clusters_fit_into_the_usual_limit_of_open_files(cluster, api, namespace, module):
    """One API server stands in for all of them, so each gets its copies under another name."""
    home, teams = namespace(), namespace.many(30)
    api.add(secret(home, "source", {"key": "value"}))
    clusters = [{"name": f"edge-{number}", "kubeconfig": cluster.kubeconfig} for number in range(100)]
    source = {"namespace": home, "name": "source"}
    destinations = [{"clusters": [one["name"]], "namespaces": teams, "name": one["name"]} for one in clusters]
    rules = [{"kind": "Secret", "source": source, "destination": destination} for destination in destinations]

    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, before[1]))
    try:
        result = module("resource_sync", {"rules": rules, "clusters": clusters, "request_timeout": 300})
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert result["summary"]["created"] == 3000, result["msg"]
