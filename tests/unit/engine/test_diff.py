import random

import yaml
from ansible_collections.reconcile.kube.plugins.module_utils._engine.change import CREATED, UPDATED, Change
from ansible_collections.reconcile.kube.plugins.module_utils._engine.diff import diffs
from ansible_collections.reconcile.kube.plugins.module_utils._kube.resources import (
    ADMITTED,
    CONFIG_MAP,
    SECRET,
    Ref,
)

PIECES = [
    *" \n\n\t\r:#-?'\"\\{}[],*&!|>%@`~=",
    *"ab1.é\x00\x7f\x85\xa0\u2028\ufeff😀",
    ": ",
    "true",
    "No",
    "---",
]


def test_any_text_gives_yaml_that_reads_back_the_same():
    chance = random.Random(1)

    def text():
        return "".join(chance.choices(PIECES, k=chance.randrange(7)))

    for _ in range(1500):
        spec = {text(): text(), "list": [text(), {text(): text()}, [text()], {}, 1, True, None], "z": text()}
        (entry,) = diffs([Change(CREATED, Ref(CONFIG_MAP, "team", "x"), None, {"spec": spec})])
        assert yaml.safe_load(entry["after"])["spec"] == spec, entry["after"]


def test_a_file_has_a_line_of_the_diff_for_each_of_its_own():
    data = {"spaces": "one \n\ttwo\n", "windows": "one\r\ntwo\r\n"}
    (entry,) = diffs([Change(CREATED, Ref(CONFIG_MAP, "team", "x"), None, {"data": data})])
    assert [line.strip()[:3] for line in entry["after"].splitlines() if "one" in line or "two" in line] == [
        "one",
        "two",
    ] * 2


def test_a_secret_shows_our_labels_and_annotations_and_nobody_elses():
    def change(namespace):
        def copy(source):
            annotations = {
                "reconcile.kube/source": f"Secret/platform/{source}",
                "reconcile.kube/destination": f"{namespace}/x",
                ADMITTED: f"marker-{source}",
                "backup": f"marker-{source}",
            }
            labels = {"app.kubernetes.io/managed-by": "reconcile.kube", "theirs": "marker"}
            return {"metadata": {"labels": labels, "annotations": annotations}, "data": {"token": "marker"}}

        return Change(UPDATED, Ref(SECRET, namespace, "x"), copy("old"), copy("new"))

    (entry,) = diffs([change("a"), change("b")])
    assert "reconcile.kube/source: Secret/platform/old\n" in entry["before"]
    assert "reconcile.kube/source: Secret/platform/new\n" in entry["after"]
    assert "managed-by: reconcile.kube\n" in entry["after"] and "marker" not in str(entry)
