"""The tables, the verdicts and the report, from results made up for the purpose."""

import json
from collections import Counter
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.change import ACTIONS
from ansible_collections.reconcile.kube.plugins.plugin_utils._audit.ending import summarize_audit
from ansible_collections.reconcile.kube.plugins.plugin_utils._audit.findings import (
    Audit,
    checks_of,
    synced_by_source,
)
from ansible_collections.reconcile.kube.plugins.plugin_utils._audit.report import (
    render_json,
    render_junit,
    render_page,
    report_paths,
)
from ansible_collections.reconcile.kube.plugins.plugin_utils._site import summarize_site
from ansible_collections.reconcile.kube.plugins.plugin_utils._summary import MAX_LINE, one_line
from ansible_collections.reconcile.kube.plugins.plugin_utils._variables import TaskVariables

HOSTILE = '"><script>{{ 7*7 }}</script>\x1b[2J\r\n‮'


def change(action, name="x", **fields):
    return {"action": action, "kind": "Secret", "namespace": "team", "name": name, **fields}


def result(*changes, unchanged=1, **fields):
    counts = Counter(entry["action"] for entry in changes) + Counter(unchanged=unchanged)
    outcome = {
        "changed": False,
        "failed": bool(counts["failed"]),
        "msg": "words",
        "conditions": [],
        "changes": list(changes),
    }
    return {**outcome, "summary": {action: counts[action] for action in ACTIONS}, **fields}


def audit(sync, etcd=None):
    return summarize_audit({"localhost": audit_of(sync, etcd)})


def audit_of(sync, etcd=None):
    return Audit(checks_of(["resource_sync"], {"resource_sync": sync}, {}, etcd or {}))


def verdict(summary):
    return summary.failures.get("localhost", "")


@pytest.mark.parametrize(
    ("sync", "state", "failure"),
    [
        (result(), "in sync", ""),
        (result(change("deleted")), "drifted", "Audit failed: 1 drifted."),
        (result(change("skipped", reason="Conflict")), "in sync", ""),
        (result(unchanged=0, management_state="Unmanaged"), "not checked", "Audit failed: 1 not checked."),
        (result(change("failed", reason="Conflict")), "failed", "Audit failed: 1 failed."),
        (result(change("failed", reason="QuorumUnsafe")), "drifted", "Audit failed: 1 drifted."),
        (result(change("failed", reason="Forbidden")), "partly checked", "Audit failed: 1 not checked."),
        (
            result(change("failed", reason="Forbidden"), change("created")),
            "drifted",
            "Audit failed: 1 drifted, 1 not checked.",
        ),
        (result(unchanged=0, failed=True, reason="Forbidden"), "not checked", "Audit failed: 1 not checked."),
        (result(failed=True, reason="Unauthorized"), "failed", "Audit failed: 1 failed."),
    ],
)
def test_the_verdict_of_an_audit(sync, state, failure):
    summary = audit(sync)
    assert (summary.stats["checks"]["resource_sync"]["result"], verdict(summary)) == (state, failure)
    assert summary.stats["ok"] == (not failure)


def test_etcd_out_of_reach_is_not_checked():
    summary = audit(result(), {"checked": False, "reason": "Forbidden", "message": "no right", "members": []})
    assert (summary.stats["checks"]["etcd"]["result"], verdict(summary)) == (
        "not checked",
        "Audit failed: 1 not checked.",
    )


def test_each_nodes_revision_is_shown_and_one_that_is_behind_has_drifted():
    nodes = [
        {"configmap": "etcd-pod", "node": name, "revision": revision, "latest": 3}
        for name, revision in {"a": 3, "b": 2, "c": None}.items()
    ]
    checks = checks_of(["target_config"], {"target_config": result(nodes=nodes)}, {}, {})
    audits = {"localhost": Audit(checks)}
    summary = summarize_audit(audits)

    assert verdict(summary) == "Audit failed: 2 drifted."
    assert [line.strip() for line in summary.table[-3:]] == [
        "Node b: behind: runs revision 2 of etcd-pod; the latest is 3.",
        "Node c: behind: runs no revision of etcd-pod; the latest is 3.",
        "Node a: runs revision 3 of etcd-pod, the latest.",
    ]
    assert "Node a: runs revision 3" in render_page(audits, summary)


def test_tables_stay_short_and_printable():
    failures = [
        change("failed", f"n{number}", reason="Invalid", message=HOSTILE * 99) for number in range(1000)
    ]
    sync = result(*failures, msg="\n".join([HOSTILE * 99] * 9))
    audited, converged = audit(sync), summarize_site({"a": {"resource_sync": sync}}, check_mode=False)
    assert audited.table[-1] == "resource_sync: ... and 995 more"
    assert all(len(line) <= MAX_LINE for line in audited.table)
    for summary in (audited, converged):
        assert len(summary.table) <= 9 and all(line.isprintable() for line in summary.table)
        assert "<script>{{ 7*7 }}" in "".join(summary.table)


def test_a_command_is_printed_whole_or_not_at_all():
    command = "`kubectl delete secret -n team shop-tls-failed-0a1b2c3d`"
    msg = f"RolloutFailed: {'word ' * 36}run {command}. The cause: it crashed."
    assert f"resource_sync: {msg}" in audit(result(failed=True, reason="RolloutFailed", msg=msg)).table
    for limit in range(10, len(msg)):
        line = one_line(msg, limit)
        assert len(line) <= limit and (command in line or "`" not in line)


def test_a_fleet_says_once_what_its_hosts_say_alike_and_failures_come_first():
    pruned = {"resource_sync": result(change("deleted"), changed=True)}
    down = result(unchanged=0, failed=True, reason="Unreachable", msg="Cannot reach it.")
    hosts = {"a": pruned, "b": pruned, "c": {"resource_sync": down, "target_config": down}}
    summary = summarize_site(hosts, check_mode=True, fleet=True, not_run=["d"])
    assert summary.table == [
        "HOST  RESULT        CREATED  UPDATED  DELETED  UNCHANGED  SKIPPED  FAILED  SERVER",
        "a     would change        0        0        1          1        0       0",
        "b     would change        0        0        1          1        0       0",
        "c     failed              0        0        0          0        0       2",
        "d     not run             0        0        0          0        0       0",
        "",
        "[c] resource_sync, target_config: Cannot reach it.",
        "[a, b] resource_sync: would delete Secret team/x",
        "Not run, because another host failed: d.",
    ]
    assert summary.failures == {"c": "Failed: resource_sync, target_config."}


@pytest.mark.parametrize(
    ("failure", "line"),
    [
        (change("failed", reason="Forbidden", message="Forbidden: no."), "Secret team/x: Forbidden: no."),
        (change("failed", reason="Invalid", message="Invalidated."), "Secret team/x: Invalid: Invalidated."),
        (change("failed", reason="Gone", message="Secret team/x is gone."), "Gone: Secret team/x is gone."),
    ],
)
def test_no_line_repeats_its_prefix(failure, line):
    assert audit(result(failure)).table[3] == line


def test_a_tilde_that_names_no_user_is_part_of_a_reports_path(tmp_path):
    given = {"reconcile_kube_report": "~no-such-user/a.html", "reconcile_kube_base_dir": str(tmp_path)}
    assert report_paths(TaskVariables(None, given)) == ([tmp_path / "~no-such-user/a.html"], None)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = Counter(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag, *attrs] += 1

    def handle_data(self, data):
        self.text += data


def audits_with(text):
    named = {"kind": text, "namespace": text, "name": text, "cluster": text}
    words = {"reason": text, "message": text}
    changes = [
        change(action, **named, **words, changed_keys=[text]) for action in ("updated", "failed", "skipped")
    ]
    results = {"resource_sync": result(*changes, reason=f"a{text}", msg=text), "catalog_registry": result()}
    catalogs = {
        "catalogs": [{**named, **words, "healthy": healthy, "address": text} for healthy in (True, False)]
    }
    etcd = {
        "checked": True,
        "safe": True,
        "reason": text,
        "message": text,
        "alarms": [{"member": text, "alarm": text}],
        "members": [{"name": text, "message": text, "healthy": False}],
    }
    copies = {"secrets": [{"state": "synced", "source": named, "destination": named}]}
    checks = checks_of(list(results), results, catalogs, etcd)
    audits = {
        host: Audit(checks, [text], catalogs["catalogs"], etcd, synced_by_source(copies))
        for host in (text, "b")
    }
    return audits, summarize_audit(audits, fleet=True)


def page_with(text):
    return Page(render_page(*audits_with(text)))


def test_no_text_can_break_the_reports_for_machines():
    audits, summary = audits_with(HOSTILE)
    findings = json.loads(render_json(audits, summary))["findings"]
    assert len(findings) == 2 * sum(audits["b"].counts.values()) and findings[1]["name"] == HOSTILE
    root = ElementTree.fromstring(render_junit(audits, summary))
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["6", "4", "2"]
    assert "<script>{{ 7*7 }}</script>" in root.find(".//error").text


def test_an_audit_that_skips_everything_fails_in_every_report():
    audits = {"a": Audit(checks_of(["resource_sync"], {}, {}, {}, skip=["resource_sync"]))}
    summary = summarize_audit(audits)
    assert json.loads(render_json(audits, summary))["ok"] is False
    assert ElementTree.fromstring(render_junit(audits, summary)).get("errors") == "1"


def test_no_text_can_change_the_markup_of_the_report():
    hostile, harmless = page_with(HOSTILE), page_with("harmless")
    assert hostile.tags == harmless.tags
    assert hostile.text.count(HOSTILE) == harmless.text.count("harmless") > 30
