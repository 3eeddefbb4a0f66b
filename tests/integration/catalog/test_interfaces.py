"""Files as users save them, the documented examples and rights, and webhooks that rewrite objects."""

import base64
import contextlib
import http.server
import json
import shutil
import ssl
import threading
from pathlib import Path

import pytest
import yaml

from integration.catalog.helpers import actions, conditions, content, failures, source
from testbed.examples import module_examples, page_examples
from testbed.paths import ROOT
from testbed.processes import wait_for

EXAMPLE = ROOT / "examples/catalogs.yaml"


def test_a_file_from_windows_is_the_same_catalog(place, tmp_path):
    assert "warnings" not in place.ensure(src=EXAMPLE)
    saved = tmp_path / "catalogs.yaml"
    saved.write_text(f"{EXAMPLE.read_text()}---\n", encoding="utf-8-sig", newline="\r\n")
    assert not place.ensure(src=saved)["changed"]


@pytest.mark.one_way
def test_what_kubectl_get_prints_can_be_applied_again(cluster, place):
    place.ensure(source(configMap="content", labels={"a": "b"}), content())
    listing = {
        "apiVersion": "v1",
        "kind": "List",
        "items": [place["CatalogSource/cat"], place["ConfigMap/content"]],
    }
    with cluster.requests() as seen:
        place.ensure(yaml.safe_dump(listing))
    assert seen.writes == []


def test_one_invalid_catalog_does_not_stop_the_others(place):
    others = [
        source("typo", imag="x"),
        source("lost", namespace="no-such-namespace"),
        source("empty", configMap="absent"),
    ]
    result = place.ensure(
        source(), *others, {"kind": "Secret", "stringData": {"token": "hunter2"}}, fails=True
    )
    assert {name: reason for name, (reason, _) in failures(result).items()} == {
        "typo": "SpecInvalidError",
        "lost": "RegistryServerError",
        "empty": "ConfigMapError",
    }
    assert "spec.imag: is not a field. Did you mean image?" in result["msg"] and "hunter2" not in json.dumps(
        result
    )
    assert {name.partition("/")[2].partition("-")[0] for name in place.objects()} == {"cat"}


@pytest.mark.one_way
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"src": ""}, "src: is empty"),
        ({"definition": []}, "definition: holds no CatalogSource"),
        ({"label_selector": ""}, "label_selector: is empty"),
        ({"src": None}, "src: has no value"),
        ({"definition": None}, "definition: has no value"),
        ({"label_selector": None}, "label_selector: has no value"),
        ({"name": None, "label_selector": "tier=a", "state": "absent"}, "name: has no value"),
        ({"name": "", "state": "absent"}, "name: '' is not a valid name"),
        ({"definition": source(), "name": "cat"}, "mutually exclusive"),
        ({"namespace": None}, "namespace: is required"),
        ({"namespace": "no-such-namespace"}, "does not exist"),
        ({"wait_timeout": 0}, "wait_timeout: must be between"),
    ],
)
def test_bad_options_are_refused_and_never_count_as_healthy(place, options, words):
    result = place.ensure(fails=True, **options)
    assert words in result["msg"]
    assert conditions(result)["Degraded"] == "True" and conditions(result).get("Available") != "True"


@pytest.mark.one_way
def test_the_documented_rights_are_enough(cluster, place):
    rules = page_examples("docs/rbac.md", "catalog_registry")[0].data["rules"]
    read_only = [
        {**rule, "verbs": verbs} for rule in rules if (verbs := sorted({"get", "list"} & set(rule["verbs"])))
    ]
    writer, reader = (cluster.user(roles={place.name: granted}) for granted in (rules, read_only))
    with cluster.requests() as seen:
        place.ensure(source(configMap="content"), content(), mode="standalone", kubeconfig=writer.kubeconfig)
        place.ensure(source(configMap="content"), content("gadget"), kubeconfig=writer.kubeconfig)
        place.ensure(source(), kubeconfig=writer.kubeconfig)
        wait_for(place.pods)
        assert place.verdict(kubeconfig=reader.kubeconfig)["reason"] == "Starting"
        place.ensure(source(), state="absent", kubeconfig=writer.kubeconfig)
    assert [request for request in seen.all if request.status == 403 and request.namespace] == []


@pytest.mark.one_way
def test_the_examples_and_the_role_run(place, playbook, tmp_path):
    tasks = [
        *page_examples("docs/catalogs.md")[0].data,
        *module_examples("catalog_registry"),
        *module_examples("catalog_registry_info"),
    ]
    tasks = yaml.safe_load(yaml.safe_dump(tasks).replace("namespace: olm", f"namespace: {place.name}"))
    role = {"ansible.builtin.import_role": {"name": "reconcile.kube.catalog_registry"}}
    unchanged = {"ansible.builtin.assert": {"that": "catalog_registry_result.summary.unchanged == 10"}}
    defaults = {"reconcile.kube.catalog_registry": {"wait": False}}
    (tmp_path / "catalogs.yaml").write_text(EXAMPLE.read_text())
    shutil.copytree(ROOT / "examples/catalog", tmp_path / "catalog")
    play = {
        "hosts": "localhost",
        "gather_facts": False,
        "module_defaults": defaults,
        "tasks": [*tasks, role, unchanged],
    }
    variables = {
        "catalog_registry_src": "catalogs.yaml",
        "catalog_registry_namespace": place.name,
        "catalog_registry_wait": False,
    }
    run = playbook([play], vars=variables)
    assert run.rc == 0, run
    assert run["Remove one catalog"]["summary"]["deleted"] == 6 and "widgets: Starting" in run.output


@contextlib.contextmanager
def image_mirroring_webhook(cluster, namespace):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            image = review["request"]["object"]["spec"]["template"]["spec"]["containers"][0]["image"]
            patch = [
                {
                    "op": "replace",
                    "path": "/spec/template/spec/containers/0/image",
                    "value": image.replace("registry.", "mirror."),
                }
            ]
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            response = {
                "uid": review.pop("request")["uid"],
                "allowed": True,
                "patchType": "JSONPatch",
                "patch": encoded,
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({**review, "response": response}).encode())

    identity, tls = cluster.ca.issue("webhook", hosts=["127.0.0.1"]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity.cert, identity.key)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        webhook = {
            "name": "mirror.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [
                {
                    "operations": ["CREATE", "UPDATE"],
                    "apiGroups": ["apps"],
                    "apiVersions": ["v1"],
                    "resources": ["deployments"],
                }
            ],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}/",
                "caBundle": base64.b64encode(Path(cluster.ca_cert).read_bytes()).decode(),
            },
        }
        path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
        cluster.api.create(path, {"metadata": {"name": namespace}, "webhooks": [webhook]})
        try:
            yield
        finally:
            cluster.api.delete(f"{path}/{namespace}")
            server.shutdown()


@pytest.mark.one_way
def test_what_a_webhook_rewrites_is_not_drift(cluster, api, place):
    place.ensure(source(image="registry.example/old:v1"))

    def mirrored(deployment):
        return deployment["spec"]["template"]["spec"]["containers"][0]["image"].startswith("mirror.")

    with image_mirroring_webhook(cluster, place.name):
        wait_for(
            lambda: mirrored(api.patch(place.path("Deployment/cat"), {}, dryRun="All")),
            "the webhook to be in force",
        )
        place.ensure(source())
        assert mirrored(place["Deployment/cat"])
        with cluster.requests() as seen:
            place.ensure(source())
        assert seen.writes == [] and place.verdict()["reason"] == "Starting"
        place.patch("Deployment/cat", {"spec": {"replicas": 2}})
        assert actions(place.ensure()) == {"Deployment/cat": "updated"}
        assert not place.ensure()["changed"]
