"""File-based catalogs and bundle folders for tests."""

import base64
import json
import random
from itertools import pairwise

import yaml

ANNOTATION = "operators.operatorframework.io.bundle.{}.v1"


def package(name, *versions, channel="stable"):
    """The blobs of a package in which each version replaces the one before."""
    versions = versions or ("1.0.0",)
    names = [f"{name}.v{version}" for version in versions]
    entries = [{"name": names[0]}, *({"name": new, "replaces": old} for old, new in pairwise(names))]
    bundles = [
        {
            "schema": "olm.bundle",
            "package": name,
            "name": bundle,
            "image": f"registry.example/{name}:{version}",
            "properties": [{"type": "olm.package", "value": {"packageName": name, "version": version}}],
        }
        for bundle, version in zip(names, versions, strict=True)
    ]
    return [
        {"schema": "olm.package", "name": name, "defaultChannel": channel},
        {"schema": "olm.channel", "package": name, "name": channel, "entries": entries},
        *bundles,
    ]


def noise(size):
    """Text that hardly compresses."""
    return base64.b64encode(random.Random(size).randbytes(size * 3 // 4)).decode()


def write(folder, files):
    """`files` maps a path to its text, or to a list of documents. Returns the folder's path."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else yaml.dump_all(content, Dumper=yaml.CSafeDumper)
        (folder / name).write_text(text)
    return str(folder)


def entry(folder, *packages, name="cat"):
    """The option `content` for a folder that holds these lists of blobs."""
    blobs = [blob for blobs in packages for blob in blobs]
    return [{"name": name, "src": write(folder, {"catalog.json": "\n".join(map(json.dumps, blobs))})}]


def bundle(version, channels="stable", default=None, skip_range=None, name="widget", **spec):
    """The files of a bundle folder."""
    csv = {
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {
            "name": f"{name}.v{version}",
            "annotations": {"olm.skipRange": skip_range} if skip_range else {},
        },
        "spec": {"version": version, "displayName": name, "install": {"strategy": "deployment"}, **spec},
    }
    annotations = {"package": name, "channels": channels, **({"channel.default": default} if default else {})}
    described = {"annotations": {ANNOTATION.format(key): value for key, value in annotations.items()}}
    return {"manifests/csv.yaml": [csv], "metadata/annotations.yaml": [described]}
