"""What `copy_labels` and `copy_annotations` must not pass on, and copies that OpenShift would inject into."""

import base64
import json
from urllib.parse import quote

import pytest

from integration.sync.world import counts, outcomes, path, without_marks

EVERYTHING = {"copy_labels": ["*"], "copy_annotations": ["*"]}
SERVICE_CA = {"service.beta.openshift.io/inject-cabundle": "true"}
TRUSTED_CA = {"config.openshift.io/inject-trusted-cabundle": "true"}
KEY_LINES = [
    "MIIEvQIBADANBgkqhkiG9w0B+AQEFAASC/BKcwggSjAgEAAoIBAQC7",
    "VJTUt9Us8cKjMzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dVMvDu",
]
KEY = "\n".join(["-----BEGIN KEY-----", *KEY_LINES, "-----END KEY-----", ""])
PASSWORD = 'p<ä>ss "word" & more'
TOOL_LABELS = {
    "app.kubernetes.io/instance": "shop",
    "helm.sh/chart": "shop-1.0",
    "kustomize.toolkit.fluxcd.io/name": "apps",
    "controller.cert-manager.io/fao": "true",
    "reconcile.external-secrets.io/managed": "true",
    "generate.kyverno.io/policy-name": "clone",
    **TRUSTED_CA,
}
TOOL_ANNOTATIONS = {
    "argocd.argoproj.io/tracking-id": "shop:/Secret:shop/regcred",
    "meta.helm.sh/release-name": "shop",
    "reflector.v1.k8s.emberstack.com/reflection-auto-enabled": "true",
    "replicator.v1.mittwald.de/replicate-to": ".*",
    "kubed.appscode.com/sync": "",
    "cert-manager.io/certificate-name": "shop",
    **SERVICE_CA,
}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def metadata_of(obj):
    return without_marks(obj["metadata"]["labels"]), without_marks(obj["metadata"]["annotations"])


def test_a_glob_copies_nothing_that_holds_a_value_which_the_rule_leaves_out(world):
    (team,) = world.namespace.many(1)
    leaks = {
        "plain": f"rotated to {KEY}",
        "one-line": KEY_LINES[1],
        "folded": KEY.replace("\n", "\r\n  "),
        "json": json.dumps({"password": PASSWORD}),
        "json-twice": json.dumps(json.dumps({"password": PASSWORD})),
        "go-json": json.dumps(PASSWORD).replace("<", "\\u003c").replace("&", "\\u0026"),
        "url": f"https://me:{quote(PASSWORD)}@example.com",
        "base64": f"data={encoded(PASSWORD)}",
        "base64-of-manifest": encoded(json.dumps({"data": {"password": encoded(PASSWORD)}})),
        "wrapped-base64": base64.encodebytes(f"x{KEY}".encode()).decode(),
        "hex": PASSWORD.encode().hex(),
        "short": "pin=4711",
        "short-base64": encoded("4711"),
        "from-json-value": "login with hunter2secret",
        "earlier-value": "kubectl create secret generic regcred --from-literal=password=previous",
    }
    harmless = {"team": "payments", "ticket": "OPS-147110", "certificate": "CERTIFICATE"}
    data = {"tls.crt": "CERTIFICATE", "tls.key": KEY, "password": PASSWORD, "pin": "4711", "empty": ""}
    data["config"] = json.dumps({"auths": {"registry": {"password": "hunter2secret"}}})
    world.add_secret(data, labels={"pin": "4711", "tier": "web"}, annotations={**leaks, **harmless})

    world.converge(world.rule(to={"kind": "ConfigMap"}, include_keys=["tls.crt"], **EVERYTHING))

    assert metadata_of(world.copy(team, kind="ConfigMap")) == ({"tier": "web"}, harmless)


def test_another_tools_key_is_copied_only_if_it_is_named_in_full(world):
    (team,) = world.namespace.many(1)
    plain = {"app.kubernetes.io/name": "shop", "notopenshift.io/a": "1"}
    world.add_secret(labels={**TOOL_LABELS, **plain}, annotations={**TOOL_ANNOTATIONS, **plain})

    world.converge(world.rule(**EVERYTHING))
    assert metadata_of(world.copy(team)) == (plain, plain)

    world.converge(world.rule(copy_labels=["helm.sh/*"], copy_annotations=["kubed.appscode.com/sync"]))
    assert metadata_of(world.copy(team)) == ({}, {"kubed.appscode.com/sync": ""})


@pytest.mark.parametrize(
    ("data", "marks"),
    [
        ({"a": "1"}, {"annotations": SERVICE_CA}),
        ({"a": "1"}, {"annotations": {"service.alpha.openshift.io/inject-cabundle": "true"}}),
        ({"ca-bundle.crt": "OURS"}, {"labels": TRUSTED_CA}),
    ],
)
def test_a_rule_whose_data_openshift_would_overwrite_is_refused(world, data, marks):
    by_rule, by_others = world.namespace.many(2)
    world.add_configmap(data)
    world.sync(world.rule([by_others], kind="ConfigMap"))
    world.api.patch(
        path(by_others, kind="ConfigMap"), {"metadata": marks, "data": dict.fromkeys(data, "INJECTED")}
    )

    result = world.converge(
        world.rule([by_rule], kind="ConfigMap", **marks), world.rule([by_others], kind="ConfigMap")
    )

    assert (outcomes(result), result["changed"]) == (
        dict.fromkeys([by_rule, by_others], "InjectionConflict"),
        False,
    )
    assert "rules[0] is refused" in result["msg"] and "inject-" in result["msg"]


def test_a_copy_that_only_receives_the_service_ca_is_left_to_the_injector(world):
    (team,) = world.namespace.many(1)
    world.add_configmap({})
    rule = world.rule(kind="ConfigMap", annotations=SERVICE_CA)
    world.sync(rule)
    world.api.patch(path(team, kind="ConfigMap"), {"data": {"service-ca.crt": "INJECTED"}})

    assert counts(world.sync(rule)) == {"unchanged": 1}
