"""Makes one node's manifest from a revision, and reads what we need to know from a manifest. Pure."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from .._engine.diff import NEEDS_QUOTES
from .._etcd.revisions import MIRROR, PLACEHOLDER, REVISION, annotated, parse_pod, pod_template, revision_of
from .._kube.errors import InvalidInput
from .._kube.resources import POD, Obj, Ref
from .metadata import INSTALLATION
from .spec import ROLE

with suppress(ImportError):  # Reading the revision reports it.
    import yaml

NOT_ON_NODE = "a folder that is lost with the pod"
# OpenShift's installer replaces these words, so a template that was copied from there has them.
_BARE_PLACEHOLDER = re.compile(r"(?<![A-Z0-9$({])(?<![A-Z0-9]_)NODE_NAME\b|NODE_ENVVAR_NAME")
_SHELL = re.compile(r"(.*/)?(ba|da|a)?sh")
_PORT_FIELDS = ("port", "containerPort", "hostPort")
_IMAGE_VERSION = re.compile(r"[^@]*:v?3\.(\d+)[^/@]*(@.*)?")


def render(revision: Obj, variables: Mapping[str, str]) -> Obj:
    """The pod for one node. Values go in after parsing, so none can change the structure."""
    template = pod_template(revision)
    if missing := sorted(set(_placeholders(template, frozenset())) - {f"${{{name}}}" for name in variables}):
        raise InvalidInput(
            f"ConfigMap {revision['metadata']['name']}",
            f"keeps the placeholder {', '.join(missing)}. Write a per-node value as ${{NAME}} and set it in "
            f"{ROLE}_variables. Write a shell's own variable as $NAME.",
        )
    return annotated(_substituted(template, variables, ""), {REVISION: str(revision_of(revision))})


def manifest_text(pod: Obj, replaces: str) -> str:
    """`replaces` is the digest of the file that this one takes the place of."""

    class Dumper(yaml.SafeDumper):
        def represent_text(self, text: str) -> Any:
            style = '"' if NEEDS_QUOTES.fullmatch(text) else None
            return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, Dumper.represent_text)
    installation = hashlib.sha256(json.dumps([replaces, pod]).encode()).hexdigest()[:16]
    return yaml.dump(annotated(pod, {INSTALLATION: installation}), Dumper=Dumper, width=1 << 20)


def pod_in(text: str | None) -> Obj | None:
    """The pod in a file on the node; None if the kubelet could not read one there either."""
    try:
        return parse_pod("", text or "")
    except InvalidInput:
        return None


def is_same_pod(installed: Obj | None, wanted: Obj) -> bool:
    if installed is None:
        return False
    return annotated(installed, {INSTALLATION: ""}) == annotated(wanted, {INSTALLATION: ""})


def mirror_ref(pod: Obj, node_name: str) -> Ref:
    metadata = pod["metadata"]
    return Ref(POD, str(metadata.get("namespace") or "default"), f"{metadata['name']}-{node_name}")


def as_mirror_pod(pod: Obj, node_name: str) -> Obj:
    """What the kubelet would send to the API server."""
    mirror, ref = annotated(pod, {MIRROR: "dry-run"}), mirror_ref(pod, node_name)
    mirror["metadata"].update(namespace=ref.namespace, name=ref.name)
    return {**mirror, "spec": {**pod["spec"], "nodeName": node_name}}


def etcd_setting(pod: Obj | None, flag: str) -> str:
    """The value of one of etcd's flags, or of its variable. Empty if the manifest does not spell it out."""
    container = _etcd_container(pod) if pod else {}
    words = " ".join(str(word) for key in ("command", "args") for word in _listed(container.get(key)))
    given = re.findall(rf"(?:^|\s)--?{flag}[= ][\"']?([^\s\"']+)", words)
    value = given[-1] if given else _env(container).get("ETCD_" + flag.upper().replace("-", "_"), "")
    return "" if "$" in value else value


def data_location(pod: Obj | None) -> str:
    """The folder on the node in which etcd keeps its data, or `NOT_ON_NODE`. Empty if we cannot tell."""
    if pod is None:
        return ""
    container, folder = _etcd_container(pod), etcd_setting(pod, "data-dir")
    if not folder:
        return "" if re.search(r"(?i)data.dir|config.file|envFrom", str(container)) else NOT_ON_NODE
    volumes = {one.get("name"): one.get("hostPath") for one in _mappings(pod["spec"].get("volumes"))}
    mounts = {
        PurePosixPath(str(one.get("mountPath"))): one for one in _mappings(container.get("volumeMounts"))
    }
    path = PurePosixPath(folder)
    point = next((one for one in (path, *path.parents) if one in mounts), None)
    if point is None or not isinstance(source := volumes.get(mounts[point].get("name")), dict):
        return NOT_ON_NODE
    return str(
        PurePosixPath(str(source.get("path")), str(mounts[point].get("subPath", "")), path.relative_to(point))
    )


def etcd_minor(pod: Obj | None) -> int | None:
    """5 for the image etcd:3.5.16-0. None if the image's tag does not say."""
    match = _IMAGE_VERSION.fullmatch(str(_etcd_container(pod).get("image"))) if pod else None
    return int(match[1]) if match else None


def _etcd_container(pod: Obj) -> Obj:
    containers = pod["spec"]["containers"]
    return next((one for one in containers if one.get("name") == "etcd"), containers[0])


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _mappings(value: Any) -> list[Obj]:
    return [item for item in _listed(value) if isinstance(item, dict)]


def _env(container: Obj) -> dict[str, str]:
    return {str(one.get("name")): str(one.get("value") or "") for one in _mappings(container.get("env"))}


def _placeholders(value: Any, shell_names: frozenset[str]) -> Iterator[str]:
    if isinstance(value, str):
        yield from (match[0] for match in PLACEHOLDER.finditer(value) if match[1] not in shell_names)
        if value != "NODE_NAME" and "NODE_NAME" not in shell_names:  # Alone, it names a variable.
            yield from _BARE_PLACEHOLDER.findall(value)
    elif isinstance(value, list):
        for item in value:
            yield from _placeholders(item, shell_names)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _placeholders(key, frozenset())
            names = _shell_names(value) if key in ("command", "args") else frozenset()
            yield from _placeholders(item, names)


def _shell_names(container: Obj) -> frozenset[str]:
    """The variables that a container's shell will expand: its environment, and those that it sets."""
    words = [str(word) for key in ("command", "args") for word in _listed(container.get(key))]
    if not any(map(_SHELL.fullmatch, words[:2])):
        return frozenset()
    assigned = re.findall(r"(?<![-\w])(\w+)=|\b(?:for|read(?: -r)?) (\w+)", "\n".join(words))
    return frozenset({*_env(container), *(one or other for one, other in assigned)})


def _substituted(value: Any, variables: Mapping[str, str], key: str) -> Any:
    if isinstance(value, dict):
        return {
            _substituted(str(name), variables, ""): _substituted(item, variables, name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_substituted(item, variables, key) for item in value]
    if not isinstance(value, str):
        return value
    text = PLACEHOLDER.sub(lambda match: variables.get(match[1], match[0]), value)
    return int(text) if key in _PORT_FIELDS and text != value and text.isdecimal() else text
