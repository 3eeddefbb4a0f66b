import copy
import json

import pytest
import yaml
from ansible_collections.reconcile.kube.plugins.module_utils._catalog.manifests import read_manifests
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput

from integration.catalog.helpers import content, source

CLEAN = [source(configMap="content", priority=-5, labels={"team": "a"}), content()]
TEXT = yaml.safe_dump_all(CLEAN)


def exported(manifest):
    stamps = {
        "uid": "1",
        "resourceVersion": "7",
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "managedFields": [{}],
        "generation": 2,
    }
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    status = {"status": {"connectionState": {"lastObservedState": "READY"}}} if "spec" in manifest else {}
    return {
        **manifest,
        "metadata": {**manifest["metadata"], **stamps, "namespace": "olm", "annotations": annotations},
        **status,
    }


def only(value):
    (catalog,) = read_manifests("definition", value, "olm").catalogs.values()
    return catalog


@pytest.mark.parametrize(
    "form",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        "\ufeff" + TEXT,
        f"---\n# nothing\n---\n{TEXT}---\n---\n{{}}\n",
        TEXT.replace("priority: -5", "priority: '-5'\n  image:\n  updateStrategy: {}"),
        TEXT + "---\n" + TEXT,
        json.dumps(CLEAN, indent=2),
        "\n".join(map(json.dumps, CLEAN)),
        [yaml.safe_dump(CLEAN[0]), None, CLEAN[1]],
        yaml.safe_dump(
            {
                "apiVersion": "v1",
                "kind": "List",
                "metadata": {"resourceVersion": ""},
                "items": [*map(exported, CLEAN)],
            }
        ),
        [
            {
                "kind": "CatalogSourceList",
                "items": [{"metadata": CLEAN[0]["metadata"], "spec": CLEAN[0]["spec"]}],
            },
            CLEAN[1],
        ],
    ],
    ids=[
        "text",
        "crlf",
        "bom",
        "empty documents",
        "templated",
        "repeated",
        "json",
        "json stream",
        "mixed list",
        "kubectl get",
        "typed list",
    ],
)
def test_each_form_gives_what_the_clean_one_does(form):
    clean = read_manifests("definition", copy.deepcopy(CLEAN), "olm")
    assert read_manifests("definition", form, "olm") == clean
    assert [(catalog.problem, catalog.spec["priority"]) for catalog in clean.catalogs.values()] == [
        (None, -5)
    ]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"imgae": "x"}, "spec.imgae: is not a field. Did you mean image?"),
        ({"tolerations": []}, "as in `spec: {grpcPodConfig: {tolerations: [...]}}`."),
        ({"finalizers": []}, "spec.finalizers: is not a field. It belongs at metadata.finalizers,"),
        ({"configmap": "x"}, "Did you mean configMap?"),
        ({"sourceType": "GRPC"}, "spec.sourceType: 'GRPC' is not one of grpc, configmap, internal."),
        (
            {"grpcPodConfig": {"tolerations": [{"efect": "NoSchedule"}]}},
            "spec.grpcPodConfig.tolerations[0].efect",
        ),
        (
            {"grpcPodConfig": {"affinity": {"podAffinity": {"required": []}}}},
            "affinity.podAffinity.required: is not a field",
        ),
        (
            {"grpcPodConfig": {"nodeSelector": {"gpu": True}}},
            "nodeSelector.gpu: must be text, not a boolean; put it in quotes.",
        ),
        ({"grpcPodConfig": {"extractContent": {}}}, "extractContent.catalogDir: is required."),
        ({"grpcPodConfig": {"memoryTarget": "512MB"}}, "memoryTarget: '512MB' is not an amount"),
        ({"updateStrategy": {"registryPoll": {"intervall": "1h"}}}, "Did you mean interval?"),
        ({"secrets": "one"}, "spec.secrets: must be a list."),
        ({"priority": 1.5}, "spec.priority: must be a whole number."),
        ({"image": "https://quay.io/x"}, "spec.image"),
        ({"configMap": "Content"}, "spec.configMap: 'Content' is not a valid name"),
    ],
)
def test_a_mistake_is_named(spec, words):
    problem = only(source(**spec)).problem
    assert problem.reason == "SpecInvalidError" and words in problem.message


def test_one_bad_document_does_not_spoil_the_others():
    documents = [
        {"kind": "Configmap", "metadata": {"name": "sub"}},
        {"kind": "CatalogSource", "metdata": {}},
        source("Upper"),
        source("twice"),
        source("twice", priority=1),
        source("good"),
    ]
    manifests = read_manifests("src", documents, "olm")
    assert [change.message[:43] for change in manifests.rejected] == [
        "Manifest 1 of src: kind: is 'Configmap'; it",
        "Manifest 2 of src: metdata: is not a field.",
        "Manifest 3 of src: metadata.name: 'Upper' i",
    ]
    assert manifests.rejected[0].ref.resource.kind == "ConfigMap"
    assert {ref.name: catalog.problem is None for ref, catalog in manifests.catalogs.items()} == {
        "twice": False,
        "good": True,
    }
    assert "the option namespace is not set" in read_manifests("src", source(), "").rejected[0].message


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("", "holds no CatalogSource"),
        ([], "holds no CatalogSource"),
        (content(), "holds no CatalogSource"),
        ("catalogs.yaml", "goes in src"),
        ("a: [", "not valid YAML at line"),
        ([7], "where a manifest belongs"),
        ([content()] * 10_001, "limit of 10,000"),
    ],
    ids=range(7),
)
def test_input_without_a_catalog_is_refused_whole(value, words):
    with pytest.raises(InvalidInput, match=words):
        read_manifests("definition", value, "olm")


def test_an_edit_to_an_exported_address_only_source_counts():
    original = {"reconcile.kube/original-spec": json.dumps(source(priority=1, displayName="Cat")["spec"])}
    assert (
        only(source(address="cat.olm.svc:50051", priority=2, annotations=original)).spec
        == source(priority=2)["spec"]
    )
    moved = only(source(configMap="content", address="cat.olm.svc:50051", annotations=original))
    assert moved.config_map == "content"


def test_a_kind_in_full_width_letters_is_an_error_and_is_not_skipped():
    wide = {**source("wide"), "kind": "".join(chr(ord(letter) + 0xFEE0) for letter in "CatalogSource")}
    (rejected,) = read_manifests("src", [source(), wide], "olm").rejected
    assert "it must be CatalogSource, ConfigMap or ClusterCatalog" in rejected.message
