"""The rules for a CatalogSource beyond its shape. Each breach has the reason that OLM gives it, but is found before any write."""

from __future__ import annotations

import re

from ..engine.names import check_labels, check_name, quoted
from ..kube.errors import Failure, InvalidInput
from ..kube.resources import Obj
from .model import ADDRESS, CONFIGMAP, IMAGE, REGISTRY_SERVER_ERROR, SPEC_INVALID, Catalog
from .pod import ENFORCE_LABEL, Settings, is_restricted
from .quantities import parse_memory

_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9][-A-Za-z0-9_.]{0,253}):([0-9]{1,5})")


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[2]) < 65536:
        cause = "is not host:port" if ":" in address else "is missing a port"
        raise Failure(REGISTRY_SERVER_ERROR, f"spec.address: {quoted(address)} {cause}; write it like registry.olm.svc:50051.")
    return match[1].strip("[]"), int(match[2])


def check_catalog(catalog: Catalog) -> None:
    if len(catalog.name) > 63:
        raise Failure(REGISTRY_SERVER_ERROR, "metadata.name: is longer than the 63 characters that a label value holds.")
    if catalog.source == ADDRESS:
        if not catalog.address:
            raise InvalidInput("spec", "image and address are unset; sourceType grpc needs one of them.")
        split_address(catalog.address)
        return
    if not catalog.name[0].isalpha():
        raise Failure(REGISTRY_SERVER_ERROR, "metadata.name: must start with a letter, because it names a Service.")
    if catalog.source == CONFIGMAP:
        if not catalog.config_map:
            raise InvalidInput("spec.configMap", f"is required for sourceType {catalog.spec['sourceType']}.")
        check_name("spec.configMap", catalog.config_map)
    elif re.search(r"\s|://", catalog.spec["image"]):
        raise InvalidInput("spec.image", f"{quoted(catalog.spec['image'])} is not an image such as quay.io/team/catalog:v1.")
    for secret in catalog.pull_secrets:
        check_name("spec.secrets", secret)
    _check_pod_config(catalog)


def _check_pod_config(catalog: Catalog) -> None:
    config = catalog.pod_config
    check_labels("spec.grpcPodConfig.nodeSelector", config.get("nodeSelector", {}))
    if "extractContent" in config and catalog.source == CONFIGMAP:
        raise InvalidInput(
            "spec.grpcPodConfig.extractContent", "needs an image to extract from; remove it from a ConfigMap source."
        )
    if "memoryTarget" in config:
        try:
            parse_memory(config["memoryTarget"])
        except ValueError as error:
            raise InvalidInput("spec.grpcPodConfig.memoryTarget", f"{error}.") from None


def check_pod(catalog: Catalog, namespace: Obj | None) -> None:
    if catalog.source != ADDRESS and is_restricted(namespace) and catalog.pod_config.get("securityContextConfig") == "legacy":
        cause = f"legacy pods are not admitted where {ENFORCE_LABEL} is restricted; remove the field."
        raise Failure(REGISTRY_SERVER_ERROR, f"spec.grpcPodConfig.securityContextConfig: {cause}")


def check_images(catalog: Catalog, settings: Settings) -> None:
    extracts = catalog.source == IMAGE and "extractContent" in catalog.pod_config
    needed = ["configmap_server_image"] if catalog.source == CONFIGMAP else ["opm_image", "util_image"] if extracts else []
    for option in needed:
        if not getattr(settings, option).strip():
            raise Failure(REGISTRY_SERVER_ERROR, f"{option}: is empty, so there is no image for the registry.")


def check_fit_for_olm(catalog: Catalog) -> None:
    """What we can run but OLM cannot."""
    if catalog.source == CONFIGMAP and "." in catalog.name:
        raise Failure(REGISTRY_SERVER_ERROR, "metadata.name: OLM cannot serve a ConfigMap source whose name has a dot.")
    if catalog.source != ADDRESS and "memoryTarget" in catalog.pod_config:
        memory = parse_memory(catalog.pod_config["memoryTarget"])
        if f"{memory.quantity}B" != memory.go_limit:
            cause = f"OLM turns {memory.quantity} into a GOMEMLIMIT that stops the server; write {memory.size >> 20}Mi."
            raise Failure(SPEC_INVALID, f"spec.grpcPodConfig.memoryTarget: {cause}")
