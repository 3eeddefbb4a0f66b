"""Turns the options of catalog_registry and catalog_registry_info into frozen values, or refuses them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .._engine.names import check_name, check_namespace, first_few, quoted
from .._engine.ownership import ON_CONFLICT_OPTION
from .._engine.run import NARROWS
from .._engine.selectors import Selector, parse_selector
from .._kube.errors import InvalidInput
from .._kube.files import Files
from .._kube.resources import Obj, Ref
from . import metadata
from .bundles import SUBFOLDERS
from .fbc import FileCatalog, load_catalog
from .manifests import Folder, Manifests, file_catalog, read_manifests
from .model import AUTO, CATALOG_SOURCE, MODES, OLM

IMAGE_OPTIONS = ("configmap_server_image", "opm_image", "util_image")
CONTROLLER_FILES = {"src": "files", "content.src": "files", "content.bundles": "files"}
EXCLUSIVE = [
    ("src", "definition"),
    *(
        (given, filter_)
        for given in ("src", "definition", "content")
        for filter_ in ("name", "label_selector")
    ),
]

# `tree` has the action plugin read a folder to any depth, or only these subfolders of it.
_CONTENT = {
    "name": {"type": "str", "required": True},
    "src": {"type": "path", "context": {"tree": ()}},
    "bundles": {"type": "list", "elements": "path", "context": {"tree": SUBFOLDERS}},
}
_SHARED: dict[str, Any] = {
    "content": {"type": "list", "elements": "dict", "options": _CONTENT, **NARROWS},
    "src": {"type": "path", **NARROWS},
    "definition": {"type": "raw", **NARROWS},
    "namespace": {"type": "str"},
    "name": {"type": "str", **NARROWS},
    "label_selector": {"type": "str", **NARROWS},
    "mode": {"type": "str", "choices": [AUTO, *MODES], "default": AUTO},
    **{option: {"type": "str"} for option in IMAGE_OPTIONS},
    "startup_timeout": {"type": "int"},
}
REGISTRY_OPTIONS = {
    **_SHARED,
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "on_conflict": ON_CONFLICT_OPTION,
    "on_stranded": {"type": "str", "choices": ["fail", "warn"], "default": "fail"},
    "keep_versions": {"type": "int"},
    "rollback": {"type": "bool", "default": False},
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 300},
}
INFO_OPTIONS = {
    **_SHARED,
    "query": {"type": "bool", "default": False},
}
MAX_VERSIONS = 100
NAMESPACE_REQUIRED = "is required when neither src nor definition is given."
_MAX_SECONDS = 24 * 3600
_UPSTREAM_IMAGES = ("configmap-operator-registry", "opm", "olm")


class Settings(NamedTuple):
    """What shapes a registry besides its catalog and its namespace."""

    # The images of OLM v0.46.0. operator-registry v1.73.0 is the last release that has configmap-server.
    configmap_server_image: str = "quay.io/operator-framework/configmap-operator-registry:v1.73.0"
    opm_image: str = "quay.io/operator-framework/opm:v1.73.0"
    util_image: str = "quay.io/operator-framework/olm:v0.46.0"
    startup_timeout: int = 600
    keep_versions: int = 3
    drain: bool = True  # Whether the cluster has the preStop sleep action.

    @property
    def annotation(self) -> str:
        return metadata.encode({**self._asdict(), "version": 2})


def remembered_settings(deployment: Obj | None) -> Obj:
    """Leaves out the defaults of release 0.1.0, which had the tag latest. That release stored no version."""
    stored = metadata.json_annotation(deployment, metadata.SETTINGS)
    old_defaults = (
        []
        if "version" in stored
        else [f"quay.io/operator-framework/{name}:latest" for name in _UPSTREAM_IMAGES]
    )
    return {name: value for name, value in stored.items() if value not in old_defaults}


def settings_from(given: Mapping[str, Any], deployment: Obj | None) -> Settings:
    """Each setting as given, or else as the Deployment remembers it, or else its default."""
    remembered, settings = remembered_settings(deployment), Settings()._asdict()
    for name, default in settings.items():
        candidates = (given.get(name), remembered.get(name), default)
        settings[name] = next(value for value in candidates if type(value) is type(default))
    return Settings(**settings)


@dataclass(frozen=True)
class Spec:
    # What the task selects: its manifests, or else the stored catalogs of one namespace.
    manifests: Manifests = field(default_factory=Manifests)
    contents: Mapping[str, FileCatalog] = field(default_factory=dict)  # The option `content`, by name.
    has_manifests: bool = False
    namespace: str = ""
    name: str = ""
    selector: Selector | None = None

    mode: str = AUTO
    settings: Mapping[str, Any] = field(default_factory=dict)  # None for each that the task does not give.
    on_conflict: str = "fail"
    on_stranded: str = "fail"
    removing: bool = False
    rollback: bool = False
    checking: bool = False  # The task is catalog_registry_info.
    query: bool = False
    check_mode: bool = False
    wait: bool = True
    wait_timeout: int = 300
    concurrency: int = 1
    warnings: Sequence[str] = ()

    @property
    def waits(self) -> bool:
        return self.wait and not self.check_mode

    def gave_up(self, detail: str) -> str:
        return f"Gave up after wait_timeout ({self.wait_timeout} s). {detail}"


def registry_spec(options: Obj, files: Files, *, check_mode: bool) -> Spec:
    removing = options["state"] == "absent"
    given = [option for option in ("src", "definition", "content") if options[option] is not None]
    if removing and not given and options["name"] is None and options["label_selector"] is None:
        raise InvalidInput("state", "absent needs src, definition, content, name or label_selector.")
    if options["rollback"] and (given or removing or options["name"] is None):
        raise InvalidInput("rollback", "needs name, and takes no src, definition, content or state: absent.")
    if not (given or options["namespace"] or removing):
        raise InvalidInput("namespace", NAMESPACE_REQUIRED)
    if options["keep_versions"] is not None and not 1 <= options["keep_versions"] <= MAX_VERSIONS:
        raise InvalidInput("keep_versions", f"must be between 1 and {MAX_VERSIONS}.")
    own = {
        option: options[option]
        for option in ("on_conflict", "on_stranded", "rollback", "wait", "wait_timeout")
    }
    return replace(_shared_spec(options, files), removing=removing, check_mode=check_mode, **own)


def info_spec(options: Obj, files: Files) -> Spec:
    """A check plans like a run in check mode that may adopt, so that it sees every difference."""
    spec = _shared_spec(options, files)
    return replace(spec, checking=True, query=options["query"], check_mode=True, on_conflict="adopt")


def _shared_spec(options: Obj, files: Files) -> Spec:
    for option in ("wait_timeout", "startup_timeout"):
        if options.get(option) is not None and not 1 <= options[option] <= _MAX_SECONDS:
            raise InvalidInput(option, f"must be between 1 and {_MAX_SECONDS} seconds.")
    name, selector = options["name"], options["label_selector"]
    spec = Spec(
        namespace=check_namespace("namespace", options["namespace"]) if options["namespace"] else "",
        name="" if name is None else check_name("name", name),
        selector=None if selector is None else parse_selector("label_selector", selector),
        mode=options["mode"],
        settings={
            option: options.get(option) for option in (*IMAGE_OPTIONS, "startup_timeout", "keep_versions")
        },
        concurrency=options["concurrency"],
    )
    src, value = options["src"], options["definition"]
    if src is None and value is None and options["content"] is None:
        return spec
    if src == "":
        raise InvalidInput("src", "is empty, and empty never means all. Give a file or leave it out.")
    contents = _read_contents(options, files)
    versions = {name: content.digest for name, content in contents.items()}
    manifests, warnings = Manifests(), [text for content in contents.values() for text in content.warnings]
    if src is not None or value is not None:
        option = "definition" if src is None else "src"
        if src is not None:
            texts = files.read_manifests("src", src)
            value = Folder(texts) if isinstance(texts, dict) else texts
        manifests = read_manifests(option, value, spec.namespace, versions)
        warnings += _unused(option, manifests)
    # A manifest that could not be read may be the one with a catalog's other fields.
    described = {ref.name for ref in [*manifests.catalogs, *(change.ref for change in manifests.rejected)]}
    for ref in (Ref(CATALOG_SOURCE, spec.namespace, name) for name in versions if name not in described):
        if not ref.namespace:
            raise InvalidInput(
                "namespace", f"is required, because no CatalogSource gives one for {ref.name}."
            )
        manifests.catalogs[ref] = file_catalog(ref, versions[ref.name])
    return replace(spec, manifests=manifests, contents=contents, has_manifests=True, warnings=warnings)


def _read_contents(options: Obj, files: Files) -> dict[str, FileCatalog]:
    """A removal needs only the names, so the files may be gone."""
    if options["content"] == []:
        raise InvalidInput("content", "is empty, and empty never means all. Give a catalog or leave it out.")
    removing = options.get("state") == "absent"
    if options["content"] and options["mode"] == OLM and not removing:
        raise InvalidInput("mode", "OLM cannot serve content from files. Set beside_olm, or leave mode out.")
    contents: dict[str, FileCatalog] = {}
    for index, entry in enumerate(options["content"] or ()):
        place, src, folders = f"content[{index}]", entry["src"], entry["bundles"] or ()
        if check_name(f"{place}.name", entry["name"]) in contents:
            raise InvalidInput(f"{place}.name", f"{quoted(entry['name'])} is given twice.")
        if removing:
            contents[entry["name"]] = FileCatalog(b"", "", {}, ())
            continue
        if not (src or folders) or "" in (src, *folders):
            raise InvalidInput(place, "needs src or bundles, and no path may be empty.")
        texts = files.read_tree(f"{place}.src", src) if src else {}
        bundles = {folder: files.read_tree(f"{place}.bundles", folder, SUBFOLDERS) for folder in folders}
        contents[entry["name"]] = load_catalog(place, texts, bundles)
    return contents


def _unused(option: str, manifests: Manifests) -> Iterator[str]:
    if manifests.passed_over:
        others = first_few(manifests.passed_over)
        yield f"Passed over in {option}, since only CatalogSources and their ConfigMaps are taken: {others}."
    named = {catalog.content for catalog in manifests.catalogs.values()}
    unused = [str(ref) for ref in manifests.config_maps if ref not in named]
    if unused and all(catalog.spec for catalog in manifests.catalogs.values()):
        yield f"Ignored, because no CatalogSource in {option} names it: {first_few(unused)}."
