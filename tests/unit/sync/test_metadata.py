"""The labels and annotations as a cluster stores them. A release must go on reading these literals."""

from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import CONFIG_MAP, SECRET, Ref
from ansible_collections.reconcile.kube.plugins.module_utils._runner import validate
from ansible_collections.reconcile.kube.plugins.module_utils._sync import metadata
from ansible_collections.reconcile.kube.plugins.module_utils._sync.payload import build_payload, wanted_copy
from ansible_collections.reconcile.kube.plugins.module_utils._sync.spec import SYNC_OPTIONS, parse_spec

from testbed.paths import ROOT

REF = Ref(CONFIG_MAP, "web", "ca", "east")
STORED = {
    "metadata": {
        "name": "ca",
        "namespace": "web",
        "labels": {
            "app.kubernetes.io/managed-by": "reconcile.kube",
            "reconcile.kube/module": "resource_sync",
            "reconcile.kube/sync-set": "platform",
            "team": "web",
        },
        "annotations": {
            "reconcile.kube/source": "Secret/ingress/tls",
            "reconcile.kube/source-cluster": "-",
            "reconcile.kube/destination": "web/ca",
            "reconcile.kube/keys": '{"include":["tls.crt"],"rename":{"tls.crt":"ca.crt"}}',
            "reconcile.kube/from-secret": "true",
            "reconcile.kube/labels": "team",
            "reconcile.kube/annotations": "note",
            "note": "public",
        },
    },
    "data": {"ca.crt": "CERT"},
}


def test_they_are_read():
    assert metadata.is_copy(REF, STORED)
    assert metadata.sync_set_of(STORED) == "platform"
    assert metadata.source_of(REF, STORED) == Ref(SECRET, "ingress", "tls")
    assert metadata.key_choice_of(STORED) == (("tls.crt",), {"tls.crt": "ca.crt"})


def test_they_are_written():
    rule = {
        "kind": "Secret",
        "source": {"namespace": "ingress", "name": "tls"},
        "destination": {"namespaces": ["web"], "kind": "ConfigMap", "name": "ca"},
        "include_keys": ["tls.crt"],
        "rename_keys": {"tls.crt": "ca.crt"},
        "labels": {"team": "web"},
        "annotations": {"note": "public"},
    }
    (parsed,) = parse_spec(validate(SYNC_OPTIONS, {"rules": [rule]})).rules
    source = {"metadata": {}, "data": {"tls.crt": "Q0VSVA==", "tls.key": "S0VZ"}}
    payload = build_payload(parsed, {parsed.reads[0]: source}, 0)

    assert wanted_copy(REF, parsed, payload, "platform", None) == STORED


def test_the_manual_lists_them():
    manual = (ROOT / "docs/labels.md").read_text()

    names = [key.removeprefix("reconcile.kube/") for key in (metadata.SET_LABEL, *metadata.ANNOTATIONS)]
    assert [name for name in names if f"`{name}`" not in manual] == []
