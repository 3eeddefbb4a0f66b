"""The role and the shipped examples, through ansible-playbook."""

import datetime
import shutil

import pytest
import yaml

from integration.target.helpers import ETCD, OPERATOR, Target, cluster_object, endpoints_configmap
from testbed import manifests
from testbed.examples import module_examples, page_examples
from testbed.paths import ROOT
from unit.target.recordings import recorded

ROLE = {"ansible.builtin.include_role": {"name": "reconcile.kube.target_config"}}


@pytest.fixture
def project(tmp_path, etcd):
    """The files that the examples name, beside the playbook. Returns the variables that they use."""
    shutil.copytree(ROOT / "examples" / "templates", tmp_path / "templates")
    (tmp_path / "pki").mkdir()
    for name, source in {
        "ca.crt": etcd.ca.cert,
        "client.crt": etcd.client.cert,
        "client.key": etcd.client.key,
    }.items():
        shutil.copy(source, tmp_path / "pki" / name)
    return {"etcd_urls": etcd.options["endpoints"]}


def test_the_examples_in_the_manual_and_the_modules_work(api, playbook, project, openshift, etcd):
    api.add_all(manifests.namespace(name) for name in ("etcd", "web"))
    openshift.add(
        *(
            item
            for item in recorded("env")["cases"][0]["objects"]
            if item["metadata"]["name"] != "etcd-endpoints"
        )
    )
    openshift.add(endpoints_configmap("openshift-etcd", etcd))
    openshift.add_etcd_credentials(etcd)
    openshift.also_remove(rendered := "/api/v1/namespaces/openshift-etcd/configmaps/etcd-pod")
    tasks = [task for example in page_examples("docs/target-config.md") for task in example.data]
    on_openshift = {
        "target_config_namespace": "openshift-etcd",
        "target_config_configmaps": [{"name": "etcd-pod", "src": "etcd-pod.yaml"}],
        "target_config_image": "registry.example/etcd:3.6",
        "target_config_compute_env": True,
        "target_config_profile": "etcd-3.6",
        "target_config_operator": {
            "api_version": "operator.openshift.io/v1",
            "kind": "Etcd",
            "name": "cluster",
        },
    }
    tasks.append({"import_role": {"name": "reconcile.kube.target_config"}, "vars": on_openshift})
    tasks += [
        task
        for name in ("target_config", "etcd_quorum_info", "etcd_env_info")
        for task in module_examples(name)
    ]

    run = playbook(tasks, vars=project)

    assert run.rc == 0, run
    assert (
        "registry.example/etcd:3.5"
        in api.get("/api/v1/namespaces/etcd/configmaps/etcd-pod")["data"]["pod.yaml"]
    )
    assert (
        "server_name shop.example;" in api.get("/api/v1/namespaces/web/configmaps/site")["data"]["site.conf"]
    )
    assert '- name: "ETCD_TLS_MIN_VERSION"' in api.get(rendered)["data"]["pod.yaml"]
    assert api.get(ETCD)["status"]["conditions"][0]["status"] == "False"


@pytest.mark.main_job
def test_the_role_keeps_text_as_it_was_typed_or_refuses_it(api, playbook, namespace, tmp_path):
    target = Target(api, None, namespace())
    text = '{"a":1.10,\r\n "b": true, "c": "{{ 7*7 }}"}\r\n'
    (tmp_path / "templates").mkdir()
    (tmp_path / "templates" / "a.json").write_bytes(text.encode("utf-8-sig"))
    entries = [
        {"name": "c", "key": "a.json", "src": "a.json"},
        {"name": "c", "key": "b.json", "template": '{"a":  true}'},
    ]
    common = {"target_config_namespace": target.namespace, "target_config_configmaps": entries}

    noon = datetime.datetime(2024, 1, 2, 12)
    cases = [
        {"version": "4.10"},
        {"version": 4.20},
        {"force_redeployment_reason": noon},
        {"env": {"AT": noon}},
    ]
    tasks = [
        {**ROLE, "vars": {f"target_config_{name}": value for name, value in case.items()}} for case in cases
    ]
    play = {
        "hosts": "localhost",
        "gather_facts": False,
        "ignore_errors": True,
        "vars": common,
        "tasks": tasks,
    }
    (tmp_path / "role.yml").write_text(yaml.safe_dump([play]))

    run = playbook(tmp_path / "role.yml")

    messages = [result["msg"] for name, result in run.tasks if name == "Render the ConfigMaps"]
    assert ["in quotes" in message for message in messages] == [False, True, True, True], run
    assert target.stored("c")["data"] == {
        "a.json": text,
        "b.json": '{"a":  true}',
        "version": "4.10",
        "forceRedeploymentReason": "",
    }


@pytest.mark.one_way
def test_an_unquoted_time_is_refused_and_a_date_is_kept(playbook, target, tmp_path):
    options = {"namespace": target.namespace, "configmaps": [{"name": "c", "template": "a: b"}]}
    noon = datetime.datetime(2024, 1, 2, 12)
    cases = {
        "date": {"version": noon.date()},
        "env.AT": {"env": {"AT": noon}},
        "variables.AT": {"variables": {"AT": noon}},
        "version": {"version": noon},
        "force_redeployment_reason": {"force_redeployment_reason": noon},
    }
    tasks = [
        {"name": name, "reconcile.kube.target_config": {**options, **case}} for name, case in cases.items()
    ]
    play = {"hosts": "localhost", "gather_facts": False, "ignore_errors": True, "tasks": tasks}
    (tmp_path / "times.yml").write_text(yaml.safe_dump([play]))

    run = playbook(tmp_path / "times.yml")

    assert target.stored("c")["data"] == {
        "pod.yaml": "a: b",
        "version": "2024-01-02",
        "forceRedeploymentReason": "",
    }
    for name in list(cases)[1:]:
        assert (
            run[name]["msg"] == f"{name}: must be text, but YAML read it as another type; put it in quotes."
        )


@pytest.mark.one_way
def test_a_missing_template_shows_on_the_operator_and_does_not_hinder_a_deletion(
    api, playbook, openshift, target
):
    openshift.add(cluster_object("Etcd"))
    target(operator=OPERATOR)
    options = {"namespace": target.namespace, "configmaps": [{"name": "etcd-pod", "src": "gone.yaml"}]}
    as_module = {"vars": {"reconcile_kube_in_process": False}}

    run = playbook(
        [
            {"reconcile.kube.target_config": {**options, "state": "absent"}},
            {"reconcile.kube.target_config": {**options, "operator": OPERATOR}, **as_module},
        ]
    )

    (condition,) = api.get(ETCD)["status"]["conditions"]
    assert (run.rc, target.images()) == (2, (None, "new")), run
    assert (
        condition["status"] == "True"
        and "configmaps[0].src: no such file; looked for" in condition["message"]
    )


def test_the_reboot_guard_lets_each_node_go_only_while_a_member_can_be_spared(playbook, etcd, tmp_path):
    (play,) = yaml.safe_load((ROOT / "examples" / "reboot-control-plane.yml").read_text())
    guard, reboot = play["tasks"]
    play["tasks"] = [
        guard,
        {"name": reboot["name"], "ansible.builtin.debug": {"msg": "{{ inventory_hostname }}"}},
    ]
    (tmp_path / "inventory").write_text(
        "[control_plane]\nfirst\nsecond\n[control_plane:vars]\nansible_connection=local\n"
    )

    def rebooted():
        variables = {"etcd": {**etcd.options, "timeout": 60}, "quorum_retries": 1, "quorum_delay": 0}
        run = playbook([play], vars=variables, args=["--inventory", "inventory"], connect=False)
        return run.rc, [result["msg"] for name, result in run.tasks if name == reboot["name"]]

    assert rebooted() == (0, ["first", "second"])
    with etcd.stopped(1):
        assert rebooted() == (2, [])
