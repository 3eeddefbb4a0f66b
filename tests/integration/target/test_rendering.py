"""target_config without etcd."""

import pytest
import yaml

from integration.target.helpers import PAIR, Target, cluster_object, outcomes
from testbed.manifests import configmap, rule
from testbed.paths import ROOT

TEMPLATES = ROOT / "examples" / "templates"
ADDRESSES = [{"name": "a", "key": "a", "template": "${LISTEN_ON_ALL_IPS} ${LOCALHOST_IP}"}]


@pytest.mark.core
def test_check_mode_predicts_the_run_and_a_second_run_writes_nothing(cluster, target):
    with cluster.requests() as checking:
        predicted = target(check=True, diff=True, version="4.16.0")
    real = target(diff=True, version="4.16.0")
    with cluster.requests() as repeating:
        again = target(version="4.16.0")

    assert checking.writes == repeating.writes == []
    assert [predicted[key] for key in ("changed", "changes", "diff")] == [
        real[key] for key in ("changed", "changes", "diff")
    ]
    assert outcomes(real) == {"etcd-pod": "created", "restore-etcd-pod": "created"}
    assert "image: new" in real["diff"][0]["after"]
    assert target.stored("etcd-pod")["data"] == {
        "pod.yaml": "image: new\n",
        "forceRedeploymentReason": "",
        "version": "4.16.0",
    }
    assert (again["changed"], again["quorum"]["reason"]) == (False, "GateOff")
    assert again["conditions"] == [{"type": "TargetConfigControllerDegraded", "status": "False"}]


@pytest.mark.one_way
def test_json_is_stored_byte_for_byte_and_keys_that_are_no_longer_rendered_go(api, target):
    text = '{ "b":1.10,\t"a" : [true,"\\u00e9é"] }\r\n'
    entries = [
        {"name": "c", "key": "a.json", "template": text},
        {"name": "c", "key": "b.txt", "template": "b"},
    ]
    target(configmaps=entries)
    api.patch(
        target.path("c"), {"binaryData": {"z": "eA=="}, "metadata": {"annotations": {"theirs": "kept"}}}
    )

    result = target(configmaps=entries[:1])

    stored = target.stored("c")
    assert result["changes"][0]["changed_keys"] == ["b.txt", "z"]
    assert stored["data"] == {"a.json": text, "forceRedeploymentReason": "", "version": ""}
    assert (stored.get("binaryData"), stored["metadata"]["annotations"]) == (None, {"theirs": "kept"})


def then(**entry):
    return {"configmaps": [*PAIR, {"name": "last", **entry}]}


@pytest.mark.one_way
@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            then(template="a: [1"),
            "configmaps[2] (last, key pod.yaml): its rendering is not valid YAML at line",
        ),
        (then(template="${OPERATOR_IMAGE}"), "the option operator_image is empty"),
        (then(template="${COMPUTED_ENV_VARS}"), "the option env is empty"),
        (then(template="x" * 1_048_577), "1048577 bytes"),
        ({**then(template="x" * 1_048_576), "version": "12"}, "last renders to 1048578 bytes"),
        (then(template={"a": 1}), "configmaps[2].template: must be text"),
        (then(), "configmaps[2]: needs src or template"),
        (then(template="a", src=TEMPLATES / "etcd-pod.yaml"), "and not both"),
        (then(template="\n"), "configmaps[2].template: is empty"),
        (then(src="/no/such/file"), "configmaps[2].src: "),
        (then(template="a", key="version"), "configmaps[2].key"),
        (then(template="a", name="etcd-pod"), "as configmaps[0] does"),
        (then(template="a", name="Upper"), "configmaps[2].name"),
        ({"env": {"QUOTA": 1.10}}, "env.QUOTA: must be text, not a number; put it in quotes"),
        ({"env": {"PPROF": True}}, "env.PPROF: must be text, not a boolean; put it in quotes"),
        ({"env": {True: "a"}}, "put the name in quotes"),
        ({"env": {"A": "\ud800"}}, "env.A: is not valid Unicode"),
        ({"version": 4.10}, "version: must be text"),
        ({"variables": {"IMAGE": "a"}}, "set it with the option image"),
        ({"etcd": None}, "etcd: has no value"),
        ({"image": " "}, "the option image is empty"),
        (then(template="# kind: Pod\n---\n"), "holds only comments"),
        ({"etcd": {"endpoints": []}}, "etcd.endpoints"),
        ({"etcd": {"endpoints": ["https://me:hunter2@127.0.0.1"]}}, "etcd.endpoints[0]: is not a URL"),
        (then(template="kind: Pod\nkind: Pod\n"), "duplicate key 'kind' at line 2"),
        (then(template="a:\n- b: 1\n  b: 2\n"), "duplicate key 'b' at line 3"),
        (then(template='{"a": 1, "a": 2}', key="a.json"), "duplicate key 'a'"),
        (
            {**then(template="${WORD}: 1\n${WORD}: 2"), "variables": {"WORD": "hunter2"}},
            "a duplicate key at line 2",
        ),
        (
            {"configmaps": [{"name": "a", "template": "a: ${IMAGES}"}]},
            "has ${IMAGES}, and no template uses image",
        ),
        ({"configmaps": [{"name": "a", "template": "a: $IMAGE"}]}, "Write ${IMAGE}"),
        ({**then(template="a: ${db_hots}"), "variables": {"DB_HOST": "hunter2"}}, "Write ${DB_HOST}"),
        (then(template="a", name="reconcile-kube-restart"), "where restarts are recorded"),
        (then(template="a", restart_group=""), "configmaps[2].restart_group: must be"),
        ({"etcd": {"settle": -1}}, "etcd.settle: must be"),
        ({"etcd": {"timeout": 0}}, "etcd.timeout"),
        ({"etcd": {"pods": {"label_selector": ""}}}, "etcd.pods.label_selector"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_mistake_means_that_nothing_is_written(cluster, target, options, words):
    with cluster.requests() as seen:
        result = target(**options)

    assert result["failed"] and words in result["msg"] and "hunter2" not in str(result)
    assert seen.writes == []


@pytest.mark.one_way
def test_a_configmap_of_exactly_the_limit_is_stored(target):
    assert outcomes(target(configmaps=[{"name": "full", "key": "a", "template": "é" * 2**19}])) == {
        "full": "created"
    }


@pytest.mark.one_way
def test_someone_elses_configmap_stays_until_it_is_adopted(api, target):
    api.add(configmap(target.namespace, "etcd-pod", {"pod.yaml": "image: theirs"}))

    assert outcomes(target()) == {"etcd-pod": "Conflict", "restore-etcd-pod": "created"}
    assert not target(on_conflict="skip")["failed"]
    assert outcomes(target(state="absent")) == {"etcd-pod": "Conflict", "restore-etcd-pod": "deleted"}
    assert outcomes(target(state="absent", on_conflict="adopt")) == {"etcd-pod": "Conflict"}
    assert target.images() == ("theirs", None)
    assert outcomes(target(on_conflict="adopt"))["etcd-pod"] == "Adopted"
    assert target(state="absent", configmaps=[{"name": "etcd-pod"}])["changed"]
    assert target.images() == (None, "new")


@pytest.mark.one_way
def test_check_mode_predicts_what_the_server_will_refuse(api, module, target):
    target(image="old")
    api.patch(target.path("etcd-pod"), {"immutable": True})
    nowhere = Target(api, module, f"{target.namespace}-missing")

    assert (
        outcomes(target(check=True))
        == outcomes(target())
        == {"etcd-pod": "Immutable", "restore-etcd-pod": "updated"}
    )
    assert nowhere(check=True)["changes"] == nowhere()["changes"]
    assert set(outcomes(nowhere()).values()) == {"NamespaceMissing"}
    assert not nowhere(state="absent")["failed"]


@pytest.mark.one_way
def test_many_configmaps_are_read_with_one_list_or_without_that_right_by_name(cluster, target):
    entries = [{"name": f"c{number}", "template": "a: ${IMAGE}"} for number in range(30)]
    assert target(configmaps=entries)["summary"]["created"] == 30
    user = cluster.user({target.namespace: [rule("get", "configmaps")]})

    with cluster.requests() as seen:
        assert target(configmaps=entries, quorum_gate="never")["summary"]["unchanged"] == 30

    assert [request.verb for request in seen.all] == ["list"]
    assert target(configmaps=entries, kubeconfig=user.kubeconfig)["summary"]["unchanged"] == 30


@pytest.mark.one_way
def test_the_network_resource_decides_the_ip_family_and_is_never_guessed_at(cluster, openshift, target):
    user = cluster.user({target.namespace: [rule("get create update", "configmaps")]})
    target(configmaps=ADDRESSES)
    assert target.stored("a")["data"]["a"] == "0.0.0.0 127.0.0.1"

    openshift.add(cluster_object("Network", {"serviceNetwork": ["2001:db8::/112", "127.30.0.0/16"]}))
    target(configmaps=ADDRESSES)
    blind = target(configmaps=ADDRESSES, kubeconfig=user.kubeconfig)

    assert target.stored("a")["data"]["a"] == "[::] [::1]"
    assert blind["failed"] and "Set ip_family" in blind["msg"]
    assert target(configmaps=ADDRESSES, kubeconfig=user.kubeconfig, ip_family="ipv4")["changed"]


@pytest.mark.one_way
def test_rights_in_one_namespace_are_enough_on_a_cluster_that_is_not_openshift(
    module, namespace, spare_clusters
):
    (plain,) = spare_clusters(1)
    target = Target(plain.api, module, namespace.on(plain)())
    user = plain.user({target.namespace: [rule("get create", "configmaps")]})

    assert not target(configmaps=ADDRESSES, kubeconfig=user.kubeconfig)["failed"]
    assert target.stored("a")["data"]["a"] == "0.0.0.0 127.0.0.1"


@pytest.mark.core
@pytest.mark.one_way
@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_the_example_pods_pass_the_servers_dry_run(api, target, family):
    entries = [{"name": name, "src": TEMPLATES / f"{name}.yaml"} for name in ("etcd-pod", "restore-etcd-pod")]
    env = {"ETCD_DATA_DIR": "/var/lib/etcd", "AWKWARD": 'a "b"\n\\ \u2028'}
    target(configmaps=entries, image="registry.example/etcd:3.5", env=env, ip_family=family)
    api.add(
        {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"namespace": target.namespace, "name": "etcd"},
        }
    )

    admitted = []
    for entry in entries:
        pod = yaml.safe_load(target.stored(entry["name"])["data"]["pod.yaml"])
        pod["spec"]["serviceAccountName"] = "etcd"
        admitted.append(
            api.create(
                f"/api/v1/namespaces/{target.namespace}/pods", pod, dryRun="All", fieldValidation="Strict"
            )
        )

    assert {
        variable["name"]: variable["value"] for variable in admitted[0]["spec"]["containers"][0]["env"][1:]
    } == env


@pytest.mark.one_way
def test_a_value_that_no_template_uses_warns(target):
    entries = [{"name": "a", "template": "a: ${IMAGE} ${ETCD_IMAGE} ${NODE_1} ${IMAGEE}"}]

    result = target(configmaps=entries, operator_image="x", variables={"NODE_2": "hunter2"})

    assert result["changed"] and result["warnings"] == [
        "No template uses operator_image, variables.NODE_2.",
        "configmaps[0] has ${IMAGEE}, which is written as it stands. Did you mean ${IMAGE}?",
    ]


@pytest.mark.one_way
def test_a_task_does_not_wipe_the_keys_of_another(target):
    first, second = ([{"name": "shared", "key": key, "template": "a: ${IMAGE}"}] for key in ("one", "two"))
    target(configmaps=first)

    assert (
        outcomes(target(configmaps=second)) == {"shared": "Conflict"}
        and "one" in target.stored("shared")["data"]
    )
    assert outcomes(target(configmaps=second, on_conflict="adopt")) == {"shared": "Adopted"}


@pytest.mark.one_way
def test_a_deletion_names_what_it_does_not_find_and_spares_what_a_controller_took(api, target):
    target()
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "boss", "uid": "1", "controller": True}
    api.patch(target.path("etcd-pod"), {"metadata": {"ownerReferences": [owner]}})

    result = target(state="absent", configmaps=[{"name": "etcd-pod"}, {"name": "restore-etcd-pdo"}])

    assert "no ConfigMap restore-etcd-pdo" in result["warnings"][0] and "Pod boss" in result["msg"]
    assert target.images() == ("new", "new")


@pytest.mark.one_way
def test_a_configmap_that_a_finalizer_holds_does_not_pass_for_deleted(api, target):
    target()
    api.patch(target.path("etcd-pod"), {"metadata": {"finalizers": ["example.com/hold"]}})

    first, second = (target(state="absent", configmaps=[{"name": "etcd-pod"}]) for _ in range(2))

    assert all("until a finalizer lets it go" in str(result["warnings"]) for result in (first, second))
    assert (second["changed"], second["summary"]["skipped"]) == (False, 1)


@pytest.mark.one_way
def test_another_pythons_spelling_of_a_recent_character_is_not_drift(api, target):
    options = {"configmaps": [{"name": "a", "template": "${COMPUTED_ENV_VARS}"}], "env": {"A": "\U0001f600"}}
    target(**options)
    text = target.stored("a")["data"]["pod.yaml"]
    api.patch(target.path("a"), {"data": {"pod.yaml": text.replace("\U0001f600", "\\U0001f600")}})

    assert not target(**options)["changed"]
    assert target(**{**options, "env": {"A": "\U0001f601"}})["changed"]
