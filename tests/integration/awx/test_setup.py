"""deploy/awx, against the real awx.awx modules and the real ansible-builder. No AWX takes part."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import yaml

from bench.measure import RIVAL_PACKAGE
from integration.awx.helpers import DEPLOY, read_shipped
from testbed.examples import page_examples
from testbed.paths import ROOT
from testbed.programs import python_packages

KUBECONFIG = '{"users": [{"user": {"token": "marker-of-a-token"}}]}'
CONTROL = """
    - name: Control
      awx.awx.schedule: {name: control, rule: misspelt}
"""


def run(*command, cwd):
    program = Path(sys.executable).with_name(command[0])
    done = subprocess.run(
        [program, *command[1:]], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def set_up(playbook, tmp_path, **more):
    """A module validates before it calls AWX, so a failure at the closed port means valid arguments."""
    copy = shutil.copytree(DEPLOY, tmp_path / "awx") / "setup.yml"
    copy.write_text(copy.read_text().replace("\n  tasks:\n", "\n  ignore_errors: true\n  tasks:\n") + CONTROL)
    (tmp_path / "kubeconfig").write_text(KUBECONFIG)
    (example,) = page_examples("docs/awx.md", "Set AWX up")
    variables = {**example.data, "setup_kubeconfig": tmp_path / "kubeconfig", **more}
    collections = python_packages("awx-modules", "--no-deps", "--no-compile-bytecode", RIVAL_PACKAGE)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        awx = {
            "CONTROLLER_HOST": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "CONTROLLER_OAUTH_TOKEN": "unused",
        }
        return playbook(
            copy,
            vars=variables,
            env={**awx, "ANSIBLE_COLLECTIONS_PATH": collections},
            connect=False,
            args=["-vvv"],
        )


def test_a_fleet_is_sliced_except_where_a_canary_must_go_first(playbook, tmp_path):
    (example,) = page_examples("docs/awx.md", "Run a fleet")
    done = set_up(playbook, tmp_path, **example.data, setup_serial=[1, "25%"])
    assert done["Inventory"]["skipped"] and done["Host"]["skipped"], done
    results = done["Job templates"]["results"]
    assert all("Connection refused" in result["msg"] for result in results), done
    site, audit = (result["invocation"]["module_args"] for result in results[:2])
    assert (site["job_slice_count"], site["extra_vars"]["reconcile_kube_serial"]) == (1, [1, "25%"])
    assert (audit["job_slice_count"], audit["inventory"]) == (4, "clusters")
    assert audit["extra_vars"] == {
        "kube_job_file": "",
        "kube_job_may_set": ["*"],
        "reconcile_kube_hosts": "all",
    }


def test_the_real_modules_accept_every_task(playbook, tmp_path):
    done = set_up(playbook, tmp_path)
    assert not done["Check the variables"].get("failed"), done
    assert "Unsupported parameters" in done["Control"]["msg"]
    tasks = [
        task["name"]
        for task in read_shipped("setup.yml")[0]["tasks"]
        if any(key.startswith("awx.awx.") for key in task)
    ]
    results = {name: done[name].get("results", [done[name]]) for name in tasks}
    assert [
        name for name in tasks for result in results[name] if "Connection refused" not in result["msg"]
    ] == [], done
    assert "marker-of-a-token" not in done.output

    given = {name: [result["invocation"]["module_args"] for result in results[name]] for name in tasks}
    assert (
        given["Credential type"][0]["injectors"]
        == read_shipped("kubeconfig-credential-type.yml")["injectors"]
    )
    assert given["Host"][0]["variables"]["ansible_python_interpreter"] == "{{ ansible_playbook_python }}"
    assert sorted(template["playbook"] for template in given["Job templates"]) == sorted(
        os.listdir(DEPLOY / "project")
    )
    watch = given["Job templates"][-1]
    assert (watch["extra_vars"]["reconcile_kube_watch_for"], watch["timeout"]) == ("59m", 59 * 60 + 1800)
    assert given["Schedules"][-1]["rrule"].endswith("FREQ=MINUTELY;INTERVAL=60")
    assert [template["survey_enabled"] for template in given["Job templates"]] == [True, True, False]
    for template, schedule in zip(given["Job templates"], given["Schedules"], strict=True):
        assert template["survey_spec"] == read_shipped("survey.yml")
        assert template["credentials"] == [given["Credential"][0]["name"]]
        assert (template["ask_variables_on_launch"], template["allow_simultaneous"]) == (False, False)
        assert schedule["unified_job_template"] == template["name"]
        assert "Z RRULE:FREQ=" in schedule["rrule"] and ";INTERVAL=" in schedule["rrule"]
        assert schedule["enabled"] == (template["playbook"] == "audit.yml")


def test_ansible_builder_accepts_both_definitions(tmp_path):
    shutil.copytree(DEPLOY, tmp_path / "deploy/awx")
    run("ansible-galaxy", "collection", "build", "--output-path", tmp_path, cwd=ROOT)
    run(
        "ansible-builder",
        "create",
        "--file",
        "deploy/awx/execution-environment.yml",
        "--context",
        "context",
        cwd=tmp_path,
    )

    # The two steps of the image's build that concern the collection.
    installed, context = tmp_path / "collections", tmp_path / "context/_build"
    run(
        "ansible-galaxy",
        "collection",
        "install",
        "--force",
        "-r",
        "requirements.yml",
        "-p",
        installed,
        cwd=context,
    )
    needs = yaml.safe_load(run("ansible-builder", "introspect", installed, cwd=tmp_path))
    # It passes over PyYAML, which comes with ansible-core.
    assert [need.partition(">")[0] for need in needs["python"]] == [
        "urllib3",
        "kubernetes",
        "websocket-client",
        "grpcio",
        "semver",
        "pathspec",
        "prometheus-client",
    ]
