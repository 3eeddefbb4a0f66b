from integration.site.helpers import leaks, notes, rows
from testbed.manifests import secret_text


def test_both_playbooks_reach_other_clusters_and_their_consumers(
    api, spare_clusters, namespace, site, tmp_path
):
    (edge,) = spare_clusters(1)
    team = namespace.on(edge)("edge")
    pod = {"containers": [{"name": "app", "image": "app:1", "envFrom": [{"secretRef": {"name": "regcred"}}]}]}
    spec = {
        "selector": {"matchLabels": {"app": "a"}},
        "template": {"metadata": {"labels": {"app": "a"}}, "spec": pod},
    }
    app = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": team, "name": "app"},
        "spec": spec,
    }
    edge.api.add(app)
    site.keep_only("resource_sync")
    site.variables["resource_sync_clusters"] = [
        {"name": "edge", "host": edge.url, "api_key": edge.token, "ca_cert": edge.ca_cert}
    ]
    site.variables["resource_sync_rules"][0] |= {
        "destination": {"namespaces": [team], "clusters": ["edge"]},
        "restart_consumers": True,
    }
    assert site.converge().rc == 0
    api.patch(f"/api/v1/namespaces/{site.home}/secrets/regcred", {"stringData": {"token": "rotated"}})
    before = edge.api.get(edge.api.path(app))["spec"]["template"]

    audit = site.audit({"reconcile_kube_report": "audit.html"}, args=["-vvvv"])
    assert audit.rc == 2
    assert f"Secret {team}/regcred in cluster edge: differs: token" in notes(audit)
    assert f"Deployment {team}/app in cluster edge" in notes(audit)

    repair = site.converge(args=["-vvvv"])
    assert rows(repair) == {"resource_sync": "changed 0 2 0 0 0 0"}
    assert secret_text(edge.api.get(f"/api/v1/namespaces/{team}/secrets/regcred")) == {"token": "rotated"}
    assert edge.api.get(edge.api.path(app))["spec"]["template"] != before
    assert leaks(audit.output + repair.output + (tmp_path / "audit.html").read_text(), edge.token) == []
