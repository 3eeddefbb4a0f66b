from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  content:
    description:
      - Catalogs that are served from files on the controller, with no image to build.
      - A CatalogSource of the same name in O(src) or O(definition) gives the other fields.
      - It needs the Python package C(semver), and C(pathspec) for an C(.indexignore).
    type: list
    elements: dict
    version_added: 0.2.0
    suboptions:
      name:
        description: The catalog's name.
        type: str
        required: true
      src:
        description: A file-based catalog, as a folder of any depth or as one file.
        type: path
      bundles:
        description: Bundle folders, each with C(manifests/) and C(metadata/).
        type: list
        elements: path
  src:
    description:
      - A file on the controller with CatalogSource or ClusterCatalog manifests and, if wished, the content
        ConfigMaps that they name.
      - It may hold several documents, a C(List), or JSON objects that follow each other. It is not templated.
      - It may be a folder, of which the C(.yaml), C(.yml) and C(.json) files are read. Subfolders and hidden
        files are not.
      - Manifests of other kinds are passed over, with one warning.
      - Without O(src), O(definition) and O(content), the catalogs already in O(namespace) are selected.
    type: path
  definition:
    description: The same manifests as a mapping, a list or YAML text.
    type: raw
  namespace:
    description: The namespace of manifests that name none, or the one in which to select catalogs.
      Without it, a check or a removal selects ClusterCatalogs.
    type: str
  name:
    description: Selects only the catalog of this name. Not for use with manifests or O(content).
    type: str
  label_selector:
    description: Selects only the catalogs whose labels match. Not for use with manifests or O(content).
    type: str
  mode:
    description: Who runs the registry.
    type: str
    choices:
      auto: The mode that the catalog was last given. For a new one, V(olm) where OLM runs and
        V(standalone) elsewhere. With O(content), V(beside_olm) takes the place of V(olm).
      standalone: We run it, and write the status of its CatalogSource where that API exists. Refused where
        OLM runs.
      beside_olm: We run it, and OLM uses it through a CatalogSource that has only an address.
      olm: OLM runs it. We validate and store the manifests, wait, and diagnose.
    default: auto
"""
