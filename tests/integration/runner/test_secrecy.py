"""No credential, in any form, reaches Ansible's output, its log, a result or syslog."""

import base64
import json
import os

import pytest
import yaml

from integration.connection.helpers import kubeconfig, works
from integration.connection.servers import basic, gateway, http_proxy
from integration.runner.helpers import SYNC, inline_vault, spellings, task, vault_arguments

MARKER = "MARKERofAcredential"
RECORD_SYSLOG = """
import os, sys, syslog
sys.modules["systemd"] = None
def record(*arguments):
    with open(os.environ["SYSLOG_COPY"], "a") as copy:
        print(*arguments, file=copy)
syslog.syslog = record
"""


def credentials(cluster, front, proxy):
    """By name: arguments, task keywords and success. The first five also run as an ordinary module."""
    good, bad = f"{MARKER}-good", f"{MARKER}-bad"
    config, rejected = (kubeconfig(cluster, {"token": token}, server=front.url) for token in (good, bad))
    with_login, proxy_login = (
        front.url.replace("//", f"//user:{good}@"),
        proxy.url.replace("//", f"//user:{good}@"),
    )
    every_form = [
        {"name": "mapping", "kubeconfig": config},
        {"name": "text", "kubeconfig": yaml.safe_dump(config)},
        {"name": "token", "host": front.url, "api_key": "{{ vaulted_token }}"},
        {"name": "password", "host": front.url, "username": "user", "password": good},
        {"name": "url", "host": with_login},
        {"name": "proxy", "kubeconfig": cluster.kubeconfig, "proxy": proxy_login},
        {
            "name": "headers",
            "kubeconfig": cluster.kubeconfig,
            "proxy": proxy.url,
            "proxy_headers": {"proxy_basic_auth": f"user:{good}"},
        },
    ]
    variables = {"K8S_AUTH_HOST": front.url, "K8S_AUTH_API_KEY": good, "HTTPS_PROXY": proxy_login}
    variables.update(
        dict.fromkeys(("AWS_SECRET_ACCESS_KEY", "ANSIBLE_GALAXY_TOKEN", "HOMEBREW_API_TOKEN"), good)
    )
    as_base64 = base64.b64encode(yaml.safe_dump(config).encode()).decode()
    pem = f"-----BEGIN PRIVATE KEY-----\n{good}\n-----END PRIVATE KEY-----\n"
    return {
        "every form": (
            {"kubeconfig": config, "clusters": every_form, "rules": "{{ rules_for_every_form }}"},
            {},
            True,
        ),
        "environment": ({}, {"environment": variables}, True),
        "rejected": ({"kubeconfig": rejected, "proxy": proxy_login, "no_proxy": "*"}, {}, False),
        "unknown option": (
            {"host": with_login, "kubeconfig": config, "clusters": every_form, "api_kee": good},
            {},
            False,
        ),
        "rejected in the background": (
            {"host": front.url, "api_key": bad, "kubeconfig": config},
            {"async": 120, "poll": 1},
            False,
        ),
        **{
            form["name"]: ({key: value for key, value in form.items() if key != "name"}, {}, True)
            for form in every_form
        },
        "rejected url": ({"host": front.url.replace("//", f"//user:{bad}@")}, {}, False),
        "slash in a password": (
            {"host": f"http://127.0.0.1:{front.server_port}/{good}@127.0.0.1"},
            {},
            False,
        ),
        "bad proxy": ({"kubeconfig": config, "proxy": f"ftp://user:{good}@127.0.0.1"}, {}, False),
        "broken yaml": ({"kubeconfig": f"users:\n- token: [{good}\n  x: *{good}\n"}, {}, False),
        "base64": ({"kubeconfig": as_base64}, {}, False),
        "list of texts": ({"kubeconfig": [f"token: {good}\n", cluster.kubeconfig]}, {}, False),
        "key for a path": ({"host": front.url, "client_cert": pem, "client_key": pem}, {}, False),
        "list for a token": ({"host": front.url, "api_key": [good]}, {}, False),
        "text for a mapping": ({"host": front.url, "proxy_headers": good}, {}, False),
        "mapping for a list": ({"clusters": every_form[0]}, {}, False),
        "bad variable": (
            {},
            {"vars": {"reconcile_kube_connection": {"host": with_login, "token": good}}},
            False,
        ),
    }


def role(name, connection):
    variables = {"reconcile_kube_connection": connection, "resource_sync_rules": "{{ rules }}"}
    variables["resource_sync_clusters"] = "{{ cases['every form'].clusters }}"
    include = {"include_role": {"name": SYNC}, "vars": variables}
    return {
        "block": [include, {"name": name, "debug": {"var": "resource_sync_result"}}],
        "ignore_errors": True,
    }


@pytest.mark.parametrize(
    "in_process", [pytest.param(True, marks=pytest.mark.main_job), False], ids=["in-process", "module"]
)
def test_credentials_appear_nowhere(cluster, playbook, rules, tmp_path, in_process):
    (tmp_path / "sitecustomize.py").write_text(RECORD_SYSLOG)
    (tmp_path / "vault.yml").write_text(inline_vault("vaulted_token", f"{MARKER}-good"))
    env = {
        "ANSIBLE_ASYNC_DIR": tmp_path / "async",
        "PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ.get('PYTHONPATH', '')}",
    }
    logs = {"SYSLOG_COPY": tmp_path / "syslog", "ANSIBLE_LOG_PATH": tmp_path / "ansible.log"}
    accepted = (f"Bearer {MARKER}-good", basic(f"user:{MARKER}-good"))
    with (
        gateway(cluster, lambda header: header in accepted) as front,
        http_proxy(cluster, f"user:{MARKER}-good") as proxy,
    ):
        cases = credentials(cluster, front, proxy)
        if in_process:
            del cases["rejected in the background"]
        else:
            cases = dict(list(cases.items())[:5])
        # Credentials stay out of the playbook's own file: from 2.19 on, Ansible quotes the lines around a
        # task that fails.
        variables = {"rules": rules, "cases": {name: case[0] for name, case in cases.items()}, "keywords": {}}
        tasks = []
        for name, (arguments, keywords, _succeeds) in cases.items():
            variables["keywords"][name] = keywords
            by_reference = {option: f"{{{{ cases['{name}']['{option}'] }}}}" for option in arguments}
            tasks.append(task(name, by_reference, **_by_reference(name, keywords)))
        tasks.append(role("role", {"host": front.url, "api_key": "{{ vaulted_token }}"}))
        if in_process:
            tasks.append(role("rejected role", "{{ cases.rejected }}"))
        names = [form["name"] for form in cases["every form"][0]["clusters"]]
        home = rules[0]["source"]["namespace"]
        variables["rules_for_every_form"] = [
            {**rules[0], "destination": {"namespaces": [home], "name": name, "clusters": [name]}}
            for name in names
        ]
        run = playbook(
            tasks,
            vars=variables,
            args=["-vvvv", "-e", "@vault.yml", *vault_arguments(tmp_path)],
            env={**logs, **env},
            diff=True,
            connect=False,
            in_process=in_process,
        )

    assert run.rc == 0, run
    assert {name: not run[name].get("failed") for name in cases} == {
        name: case[2] for name, case in cases.items()
    }, run
    assert {run[name]["reason"] for name in cases if name.startswith("rejected")} == {"Unauthorized"}
    assert {run[name].get("reason") for name in cases if not name.startswith("rejected")} == {
        None,
        "InvalidInput",
    }
    assert run["every form"]["summary"]["created"] == len(names)
    assert works(run["role"]["resource_sync_result"])
    assert not in_process or run["rejected role"]["resource_sync_result"]["reason"] == "Unauthorized"
    assert in_process or "Invoked" in logs["SYSLOG_COPY"].read_text()
    written = "\n".join(
        [run.output, json.dumps(run.results), *(log.read_text() for log in logs.values() if log.exists())]
    )
    assert [
        line for line in written.splitlines() if any(spelling in line for spelling in spellings(MARKER))
    ] == []
    assert "Internal error" not in written and "Traceback" not in written, run


def _by_reference(name, keywords):
    hidden = {}
    if "environment" in keywords:
        hidden["environment"] = f"{{{{ keywords['{name}'].environment }}}}"
    if "vars" in keywords:
        hidden["vars"] = {
            variable: f"{{{{ keywords['{name}'].vars.{variable} }}}}" for variable in keywords["vars"]
        }
    return {**keywords, **hidden}
