"""The tables, the verdicts and the report, from results made up for the purpose."""

from collections import Counter
from html.parser import HTMLParser

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.change import ACTIONS
from ansible_collections.reconcile.kube.plugins.plugin_utils._audit.findings import checks_of
from ansible_collections.reconcile.kube.plugins.plugin_utils._audit.report import render_page, summarize_audit
from ansible_collections.reconcile.kube.plugins.plugin_utils._site import summarize_site
from ansible_collections.reconcile.kube.plugins.plugin_utils._summary import MAX_LINE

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
    return summarize_audit(checks_of(["resource_sync"], {"resource_sync": sync}, {}, etcd or {}))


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
    assert (summary.stats["checks"]["resource_sync"]["result"], summary.failure) == (state, failure)
    assert summary.stats["ok"] == (not failure)


def test_etcd_out_of_reach_is_not_checked():
    summary = audit(result(), {"checked": False, "reason": "Forbidden", "message": "no right", "members": []})
    assert (summary.stats["checks"]["etcd"]["result"], summary.failure) == (
        "not checked",
        "Audit failed: 1 not checked.",
    )


def test_each_nodes_revision_is_shown_and_one_that_is_behind_has_drifted():
    nodes = [
        {"configmap": "etcd-pod", "node": name, "revision": revision, "latest": 3}
        for name, revision in {"a": 3, "b": 2, "c": None}.items()
    ]
    checks = checks_of(["target_config"], {"target_config": result(nodes=nodes)}, {}, {})
    summary = summarize_audit(checks)

    assert summary.failure == "Audit failed: 2 drifted."
    assert [line.strip() for line in summary.table[-3:]] == [
        "Node b: behind: runs revision 2 of etcd-pod; the latest is 3.",
        "Node c: behind: runs no revision of etcd-pod; the latest is 3.",
        "Node a: runs revision 3 of etcd-pod, the latest.",
    ]
    assert "Node a: runs revision 3" in render_page(checks, summary, copies={}, catalogs={}, etcd={})


def test_tables_stay_short_and_printable():
    failures = [
        change("failed", f"n{number}", reason="Invalid", message=HOSTILE * 99) for number in range(1000)
    ]
    sync = result(*failures, msg="\n".join([HOSTILE * 99] * 9))
    for summary in (audit(sync), summarize_site({"resource_sync": sync}, check_mode=False)):
        assert len(summary.table) <= 9 and summary.table[-1].endswith(" more")
        assert all(line.isprintable() and len(line) <= MAX_LINE for line in summary.table)
        assert "<script>{{ 7*7 }}" in "".join(summary.table)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = Counter(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag, *attrs] += 1

    def handle_data(self, data):
        self.text += data


def page_with(text):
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
    return Page(
        render_page(checks, summarize_audit(checks), [text], copies=copies, catalogs=catalogs, etcd=etcd)
    )


def test_no_text_can_change_the_markup_of_the_report():
    hostile, harmless = page_with(HOSTILE), page_with("harmless")
    assert hostile.tags == harmless.tags
    assert hostile.text.count(HOSTILE) == harmless.text.count("harmless") > 30
