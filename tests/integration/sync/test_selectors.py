"""Our selector parser against the API server's, on seeded random text."""

import random

from ansible_collections.reconcile.kube.plugins.module_utils._engine.selectors import parse_selector
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput

from testbed.api import ApiError
from testbed.manifests import configmap

TERMS = [
    "a",
    "!a",
    "a=1",
    "a == 2",
    "b!=x",
    "a=",
    "a in (1, 2)",
    "b notin (x,)",
    "a>1",
    "a < 2",
    "x.io/c=x",
    "! b",
    "a in ()",
]
NOISE = [*"ab1x,=!()<> \t/.-*é", " in ", " notin "]
LABELS = [{}, {"a": "1"}, {"a": "2", "b": "x"}, {"a": "", "b": "y"}, {"a": "x", "b": "", "x.io/c": "x"}]


def random_selector(rng):
    pieces = list(",".join(rng.choices(TERMS, k=rng.randint(1, 3))))
    for _ in range(rng.choice([0, 1, 1, 2])):
        start = rng.randrange(len(pieces) + 1)
        pieces[start : start + rng.randint(0, 1)] = rng.choice(["", *NOISE])
    return "".join(pieces)


def test_we_refuse_what_the_server_refuses_and_select_what_it_selects(api, namespace):
    space, rng = namespace(), random.Random(1)
    api.add_all(configmap(space, f"n{index}", {}, labels=labels) for index, labels in enumerate(LABELS))
    disagreements, accepted = [], 0
    for text in sorted({random_selector(rng) for _ in range(1500)}):
        try:
            theirs = [
                item["metadata"]["name"]
                for item in api.list(f"/api/v1/namespaces/{space}/configmaps", labelSelector=text)
            ]
        except ApiError:
            theirs = None
        try:
            selector = parse_selector("selector", text)
            ours = [f"n{index}" for index, labels in enumerate(LABELS) if selector.matches(labels)]
        except InvalidInput:
            ours = None
        accepted += ours is not None
        if ours != theirs and text.strip():  # The server takes an empty selector for "all".
            disagreements.append((text, ours, theirs))

    assert disagreements == []
    assert accepted > 300
