from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  src:
    description:
      - A file on the controller with CatalogSource manifests and, if wished, the content ConfigMaps that they
        name.
      - It may hold several documents, a C(List), or JSON objects that follow each other. It is not templated.
      - It may be a folder, of which the C(.yaml), C(.yml) and C(.json) files are read. Subfolders and hidden
        files are not.
      - Manifests of other kinds are passed over, with one warning.
      - With neither O(src) nor O(definition), the catalogs already in O(namespace) are selected.
    type: path
  definition:
    description: The same manifests as a mapping, a list or YAML text.
    type: raw
  namespace:
    description: The namespace of manifests that name none, or the one in which to select catalogs.
    type: str
  name:
    description: Selects only the catalog of this name. Not for use with O(src) or O(definition).
    type: str
  label_selector:
    description: Selects only the catalogs whose labels match. Not for use with O(src) or O(definition).
    type: str
  mode:
    description: Who runs the registry.
    type: str
    choices:
      auto: The mode that the catalog was last given. For a new one, V(olm) where OLM runs and
        V(standalone) elsewhere.
      standalone: We run it, and write the status of its CatalogSource where that API exists. Refused where
        OLM runs.
      beside_olm: We run it, and OLM uses it through a CatalogSource that has only an address.
      olm: OLM runs it. We validate and store the manifests, wait, and diagnose.
    default: auto
"""
