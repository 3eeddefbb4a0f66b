"""What playbook authors do around a task: files, vaults, variables, defaults, loops and environments."""

import json
import shutil

import pytest
import yaml

from integration.connection.helpers import MASTERS, kubeconfig, refused, works
from integration.runner.helpers import SYNC, inline_vault, task, vault_arguments, vaulted
from testbed.examples import page_examples
from testbed.manifests import configmap

BOTH_WAYS = pytest.mark.parametrize("in_process", [True, False], ids=["in-process", "module"])


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def play(tasks, **keywords):
    return [{"hosts": "localhost", "gather_facts": False, **keywords, "tasks": tasks}]


@BOTH_WAYS
def test_vaults_files_and_the_environment_of_a_task(cluster, playbook, rules, tmp_path, in_process):
    project = tmp_path / "project: one"
    pair = cluster.ca.issue("vaulted-user", groups=MASTERS)
    config = kubeconfig(cluster, certificate_authority_data=None, certificate_authority="ca.crt")
    write(project / "files/vaulted", vaulted(yaml.safe_dump(config)))
    shutil.copy(cluster.ca_cert, project / "files/ca.crt")
    shutil.copy(pair.cert, project / "user.crt")
    with open(pair.key) as key:
        write(project / "files/user.key", vaulted(key.read()))
    write(project / "vault.yml", inline_vault("plugin_token", cluster.token))
    write(tmp_path / "bin/login", """#!/bin/sh\nprintf '{"status": {"token": "%s"}}' "$TOKEN"\n""").chmod(
        0o755
    )
    write(tmp_path / "from-cwd", json.dumps(kubeconfig(cluster, {"exec": {"command": "login"}})))
    environment = {
        "KUBECONFIG": "from-cwd",
        "TOKEN": "{{ plugin_token }}",
        "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
    }
    tasks = [
        task("vaulted kubeconfig", {"kubeconfig": "vaulted"}),
        task(
            "vaulted key",
            {"host": cluster.url, "ca_cert": "ca.crt", "cert_file": "user.crt", "key_file": "user.key"},
        ),
        task("environment", {}, environment=environment),
    ]
    path = write(project / "site.yml", yaml.safe_dump(play(tasks, vars_files=["vault.yml"])))

    run = playbook(
        path, vars={"rules": rules}, args=vault_arguments(tmp_path), connect=False, in_process=in_process
    )
    assert len(run.results) == len(tasks) and all(map(works, run.results)), run


def test_variables_defaults_and_loops(cluster, playbook, rules, tmp_path):
    write(tmp_path / "elsewhere/files/config", json.dumps(kubeconfig(cluster)))
    write(tmp_path / "roles/theirs/files/config", json.dumps(kubeconfig(cluster)))
    write(
        tmp_path / "roles/theirs/tasks/main.yml",
        yaml.safe_dump([task("in their role", {"kubeconfig": "config"})]),
    )
    write(tmp_path / "locked", vaulted("{}", "another password"))
    token = {"host": cluster.url, "api_key": cluster.token, "ca_cert": cluster.ca_cert}
    wrong = {"group/reconcile.kube.all": {"kubeconfig": cluster.kubeconfig, "api_key": "wrong-token"}}
    role = {
        "include_role": {"name": SYNC},
        "vars": {"resource_sync_rules": "{{ rules }}", "reconcile_kube_connection": token},
    }

    def shared(**options):
        return {"vars": {"reconcile_kube_connection": options}}

    succeeding = [
        task("action group", {}, module_defaults={"group/reconcile.kube.all": token}),
        task("omit", {**token, "context": "{{ omit }}", "clusters": "{{ nothing | default(omit) }}"}),
        task("omit in the variable", {"host": None}, **shared(**token, context="{{ omit }}")),
        task("own server", token, **shared(kubeconfig=cluster.kubeconfig, impersonate_user="nobody")),
        task("own context", {"context": "testbed"}, **shared(kubeconfig=cluster.kubeconfig)),
        task("base directory", {"kubeconfig": "config"}, vars={"reconcile_kube_base_dir": "elsewhere"}),
    ]
    tasks = [
        *succeeding,
        {"include_role": {"name": "theirs"}},
        {"block": [role], "module_defaults": wrong},
        task("defaults", {}, module_defaults=wrong),
        task(
            "loop",
            {},
            loop=["wrong-token", cluster.token],
            environment={"K8S_AUTH_API_KEY": "{{ item }}"},
            **shared(host=cluster.url, ca_cert=cluster.ca_cert),
        ),
        task("locked", {"kubeconfig": "locked"}),
        task("missing", {"kubeconfig": "missing"}),
        task(
            "check mode",
            {**token, "rules": [{**rules[0], "labels": {"since": "2024-01-01"}}]},
            check_mode=True,
            diff=True,
        ),
        task("after check mode", token),
    ]
    run = playbook(tasks, vars={"rules": rules}, args=vault_arguments(tmp_path), connect=False)

    assert run.rc == 0, run
    assert all(
        works(run[name])
        for name in (*(one["name"] for one in succeeding), "in their role", "Sync Secrets and ConfigMaps")
    )
    refused(run["defaults"], "Unauthorized")
    assert [item.get("reason") for item in run["loop"]["results"]] == ["Unauthorized", None]
    assert "no vault password given opens it" in refused(run["locked"], "InvalidInput")
    assert f"cannot read {tmp_path}/missing" in refused(run["missing"], "InvalidInput")
    assert run["check mode"]["changed"] and "since" in run.output
    assert not run["after check mode"]["changed"]


@BOTH_WAYS
def test_jinja_read_from_the_cluster_stays_text(api, playbook, namespace, tmp_path, in_process):
    home, jinja = namespace(), f"{{{{ lookup('pipe', 'touch {tmp_path}/evaluated') }}}}"
    api.add(configmap(home, "source", {"key": jinja}))
    rule = {
        "kind": "ConfigMap",
        "source": {"namespace": home, "name": "source"},
        "destination": {"namespaces": [home], "name": "copy"},
    }
    tasks = [
        task("sync", {"rules": [rule]}, register="synced", changed_when="synced.diff | string | length > 0"),
        {"set_fact": {"kept": "{{ synced.diff }}"}},
        {"name": "show", "debug": {"msg": "{{ kept[0].after }}"}},
    ]
    run = playbook(tasks, diff=True, in_process=in_process)

    assert "{{ lookup(" in run["show"]["msg"], run
    assert not (tmp_path / "evaluated").exists()
    assert api.get(f"/api/v1/namespaces/{home}/configmaps/copy")["data"] == {"key": jinja}


def test_a_large_result_is_trimmed_under_ansible_runner(playbook, rules):
    missing = [f"{'n' * 55}-{number}" for number in range(2500)]
    rule = {**rules[0], "destination": {"namespaces": missing, "name": "c" * 200}}
    run = playbook(
        [task("sync", {"rules": "{{ text | from_json }}"})],
        vars={"text": json.dumps([rule]) + " "},
        env={"AWX_ISOLATED_DATA_DIR": "."},
    )

    result = run["sync"]
    assert len(json.dumps(result)) < 600_000
    assert (
        result["summary"]["failed"] == len(result["changes"]) + result["omitted"]["changes"] == len(missing)
    )


def test_the_examples_of_the_manual(cluster, playbook, tmp_path):
    write(
        tmp_path / "files/production.kubeconfig",
        vaulted(json.dumps(kubeconfig(cluster)).replace('"main"', '"production"')),
    )
    variables = {"api_url": cluster.url, "vault_api_token": cluster.token}
    shutil.copy(cluster.ca_cert, tmp_path / "files/ca.crt")
    plays = [play for example in page_examples("docs/connection.md") for play in example.data]
    run = playbook(plays, vars=variables, args=vault_arguments(tmp_path), connect=False)
    assert run.rc == 0 and len(run.results) >= len(plays), run
