import json
import shutil

import pytest
import yaml

from integration.connection.helpers import MASTERS, encoded, kubeconfig, refused, works


@pytest.mark.core
@pytest.mark.connection
def test_a_mapping_with_an_inline_client_certificate(cluster, sync):
    pair = cluster.ca.issue("inline-user", groups=MASTERS)
    config = kubeconfig(
        cluster, {"client-certificate-data": encoded(pair.cert), "client-key-data": encoded(pair.key)}
    )
    with cluster.requests("inline-user") as seen:
        assert works(sync(kubeconfig=config))
    assert len(seen.writes) == 1


@pytest.mark.one_way
def test_text_as_yaml_or_json(cluster, sync):
    assert works(sync(kubeconfig="\ufeff" + yaml.safe_dump(kubeconfig(cluster)).replace("\n", "\r\n")))
    assert works(sync(kubeconfig="\ufeff" + json.dumps(kubeconfig(cluster))))


def test_files_merge_as_for_kubectl_and_paths_are_relative_to_their_own_file(cluster, sync, tmp_path):
    pair = cluster.ca.issue("merged-user", groups=MASTERS)
    first, second = tmp_path / "first" / "config", tmp_path / "second" / "config"
    for config, files in (
        (first, {"user.crt": pair.cert, "user.key": pair.key}),
        (second, {"ca.crt": cluster.ca_cert}),
    ):
        config.parent.mkdir()
        for name, source in files.items():
            shutil.copy(source, config.parent / name)
    user = {"name": "main", "user": {"client-certificate": "user.crt", "client-key": "./user.key"}}
    first.write_text(yaml.safe_dump({"current-context": "main", "users": [user]}))
    losing = kubeconfig(
        cluster, {"token": "wrong"}, certificate_authority_data=None, certificate_authority="ca.crt"
    )
    second.write_text(yaml.safe_dump({**losing, "current-context": "other"}))

    with cluster.requests("merged-user") as seen:
        assert works(sync(kubeconfig=[first, second]))
    assert len(seen.writes) == 1
    assert works(sync(env={"KUBECONFIG": f"{tmp_path / 'missing'}:{first}::{second}"}))
    refused(sync(kubeconfig=f"{second}:{first}", context="main"), "Unauthorized")


@pytest.mark.one_way
def test_a_missing_file_in_the_option_does_not_hand_over_to_the_next(cluster, sync, tmp_path):
    assert "staging: No such file" in refused(
        sync(kubeconfig=[tmp_path / "staging", cluster.kubeconfig]), "InvalidInput"
    )


@pytest.mark.one_way
def test_the_default_file_and_a_token_file(cluster, sync, tmp_path):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/token").write_text(cluster.token + "\r\n")
    (tmp_path / ".kube/config").write_text(yaml.safe_dump(kubeconfig(cluster, {"tokenFile": "token"})))
    assert works(sync(env={"HOME": tmp_path}))


def test_with_no_kubeconfig_at_all_the_ways_to_name_a_cluster_are_listed(sync, tmp_path):
    assert "with host, or in KUBECONFIG" in refused(sync(env={"HOME": str(tmp_path)}), "InvalidInput")


def test_a_token_in_place_of_its_file_is_not_echoed(cluster, sync):
    result = sync(kubeconfig=kubeconfig(cluster, {"tokenFile": cluster.token}))
    assert cluster.token not in str(result)
    assert result["failed"] and "tokenFile: names no file that exists" in result["msg"]
