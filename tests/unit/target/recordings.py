"""What upstream's own code gave for a set of inputs."""

import json

import pytest

from testbed.paths import ROOT


def recorded(name):
    return json.loads((ROOT / "tests" / "recorded" / f"{name}.json").read_text())


def each_case(name):
    return pytest.mark.parametrize("case", recorded(name)["cases"], ids=lambda case: case["name"])


def object_in(case, kind, name="cluster"):
    return next(
        (item for item in case["objects"] if (item["kind"], item["metadata"]["name"]) == (kind, name)), None
    )
