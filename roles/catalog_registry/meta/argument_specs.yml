---
argument_specs:
  main:
    short_description: Run the registries of OLM catalogs, and update them with no gap in service
    description:
      - Runs M(reconcile.kube.catalog_registry), whose documentation has the details.
      - It leaves the result in C(catalog_registry_result). The connection comes from C(reconcile_kube_connection).
    options:
      catalog_registry_content:
        description: Catalogs to serve from files. Each has a C(name), and C(src) or C(bundles) or both.
        type: list
        elements: dict
      catalog_registry_src:
        description: A file or folder with CatalogSource manifests, and their content ConfigMaps if wished.
        type: str
      catalog_registry_definition:
        description: The same manifests as a mapping, a list or YAML text.
        type: raw
      catalog_registry_namespace:
        description: The namespace of manifests that name none, or the one in which to select catalogs.
        type: str
      catalog_registry_name:
        description: Without manifests, selects only the catalog of this name.
        type: str
      catalog_registry_label_selector:
        description: Without manifests, selects only the catalogs whose labels match.
        type: str
      catalog_registry_mode:
        description: V(auto) (the default), V(standalone), V(beside_olm) or V(olm).
        type: str
      catalog_registry_state:
        description: V(present) (the default) or V(absent).
        type: str
      catalog_registry_on_conflict:
        description: V(fail) (the default), V(skip) or V(adopt).
        type: str
      catalog_registry_on_stranded:
        description: V(fail) (the default) or V(warn), for an update that would strand a Subscription.
        type: str
      catalog_registry_keep_versions:
        description: How many versions of a catalog's content stay stored, 3 by default.
        type: int
      catalog_registry_rollback:
        description: Serve the version before the current one of the catalog O(catalog_registry_name).
        type: bool
      catalog_registry_configmap_server_image:
        description: The image that serves a ConfigMap source; upstream's by default.
        type: str
      catalog_registry_opm_image:
        description: The image that serves files and extracted content; upstream's by default.
        type: str
      catalog_registry_util_image:
        description: The image that brings C(copy-content); upstream's by default.
        type: str
      catalog_registry_startup_timeout:
        description: The seconds that a server may take to load, 600 by default.
        type: int
      catalog_registry_wait:
        description: Wait until the wanted version serves. On by default.
        type: bool
      catalog_registry_wait_timeout:
        description: The seconds to wait for all catalogs together, 300 by default.
        type: int
