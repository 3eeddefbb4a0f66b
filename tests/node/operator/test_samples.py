from integration.operator.project import PROJECT, kubectl, manifests


def test_the_samples_become_ready_and_leave_only_their_source(cluster, api, operator):
    done = kubectl(cluster, "apply", "--kustomize", PROJECT / "config/samples")
    assert done.returncode == 0, done.stdout
    samples = {
        api.path(each): each["kind"]
        for each in manifests("samples")
        if each["apiVersion"].startswith("reconcile.kube/")
    }
    operator.created.update(samples)

    for path in samples:
        operator.status(path)
    assert kubectl(cluster, "get", "reconcile").stdout.count("AsExpected") == 3
    assert list(api.get("/api/v1/namespaces/sample-team-a/configmaps/trust")["data"]) == ["ca.crt"]

    operator.delete(*samples)
    left = [
        each
        for name in ("platform", "team-a")
        for each in api.list(f"/api/v1/namespaces/sample-{name}/configmaps")
    ]
    assert [each["metadata"]["name"] for each in left if each["metadata"]["name"] != "kube-root-ca.crt"] == [
        "trust"
    ]
