"""The rules for a CatalogSource beyond its shape. Each breach has the reason that OLM gives it, but is found before any write."""

from __future__ import annotations

import re

from ...engine.names import check_labels, check_name, quoted
from ...kube.errors import Failure, InvalidInput
from ..address import split_address
from ..model import ADDRESS, CONFIGMAP, REGISTRY_SERVER_ERROR, Catalog
from .quantities import parse_memory


def check_catalog(catalog: Catalog) -> None:
    if len(catalog.name) > 63:
        raise Failure(REGISTRY_SERVER_ERROR, "metadata.name: is longer than the 63 characters that a label value holds.")
    if catalog.source_type == ADDRESS:
        if not catalog.address:
            raise InvalidInput("spec", "image and address are unset; sourceType grpc needs one of them.")
        split_address(catalog.address)
        return
    if not catalog.name[0].isalpha():
        raise Failure(REGISTRY_SERVER_ERROR, "metadata.name: must start with a letter, because it names a Service.")
    if catalog.source_type == CONFIGMAP:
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
    if "extractContent" in config and catalog.source_type == CONFIGMAP:
        raise InvalidInput(
            "spec.grpcPodConfig.extractContent", "needs an image to extract from; remove it from a ConfigMap source."
        )
    if "memoryTarget" in config:
        try:
            parse_memory(config["memoryTarget"])
        except ValueError as error:
            raise InvalidInput("spec.grpcPodConfig.memoryTarget", f"{error}.") from None
