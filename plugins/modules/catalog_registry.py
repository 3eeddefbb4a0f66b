#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: catalog_registry
short_description: Run the registries of OLM catalogs, and update them with no gap in service
version_added: 0.1.0
description:
  - Gives each CatalogSource a registry that serves it, repairs edited or deleted objects, and follows polled
    image tags.
  - It validates manifests and ConfigMap content before it writes. A new version takes over only once it
    serves.
  - It waits for all catalogs together, and fails with a diagnosis as soon as waiting cannot help.
    One catalog's failure does not stop the others.
author: The reconcile.kube maintainers (!UNKNOWN)
options:
  state:
    description:
      - V(absent) needs O(src), O(definition), O(content), O(name) or O(label_selector).
      - A content ConfigMap that this module did not create is never deleted.
      - It warns if there was no such catalog.
    type: str
    choices: [present, absent]
    default: present
  on_conflict:
    description: What to do when one of a catalog's objects exists and is someone else's.
    type: str
    choices:
      fail: Leave that catalog alone, carry on with the others, and fail at the end.
      skip: Leave that catalog alone, and do not fail.
      adopt: Make the object ours. An object of another catalog or another module is never adopted.
    default: fail
  on_stranded:
    description: What to do when an update takes away the package or channel of a Subscription, or every
      path from its installed version.
    type: str
    choices:
      fail: Leave that catalog alone, and fail with the reason C(WouldStrand).
      warn: Update it, and name the Subscription in a warning.
    default: fail
    version_added: 0.2.0
  keep_versions:
    description:
      - How many versions of a catalog's content stay stored. One that a pod may need stays in any case.
      - The default is V(3).
      - With neither manifests nor O(content), it is what the registry was last given.
    type: int
    version_added: 0.2.0
  rollback:
    description:
      - Serve the stored version before the current one. Each run goes back one more, but first finishes
        a rollback whose version is still starting.
      - It needs O(name), and takes no manifests.
    type: bool
    default: false
    version_added: 0.2.0
  configmap_server_image:
    description:
      - The image that serves a ConfigMap source.
      - The default is V(quay.io/operator-framework/configmap-operator-registry:v1.73.0).
      - With neither O(src) nor O(definition), it is what the registry was last given.
    type: str
  opm_image:
    description:
      - The image that serves O(content), and a source with C(extractContent).
      - The default is V(quay.io/operator-framework/opm:v1.73.0).
      - With neither O(src) nor O(definition), it is what the registry was last given.
    type: str
  util_image:
    description:
      - The image that brings C(copy-content) for C(extractContent).
      - The default is V(quay.io/operator-framework/olm:v0.46.0).
      - With neither O(src) nor O(definition), it is what the registry was last given.
    type: str
  startup_timeout:
    description:
      - The seconds that a server may take to load before the kubelet restarts it.
      - The default is V(600).
      - With neither O(src) nor O(definition), it is what the registry was last given.
    type: int
  wait:
    description: Wait until the wanted version, and no other, serves. With O(state=absent), wait until nothing
      answers.
    type: bool
    default: true
  wait_timeout:
    description: The seconds to wait for all catalogs together, polls included.
    type: int
    default: 300
extends_documentation_fragment:
  - reconcile.kube._catalog
  - reconcile.kube._connection
  - reconcile.kube._attributes
notes:
  - Check mode starts no poll, so it cannot tell whether a polled tag has moved.
seealso:
  - module: reconcile.kube.catalog_registry_info
"""

EXAMPLES = r"""
- name: Serve a file-based catalog from a folder
  reconcile.kube.catalog_registry:
    namespace: olm
    content:
      - {name: dev, src: catalog/}

- name: Serve the catalogs in a file
  reconcile.kube.catalog_registry:
    src: catalogs.yaml
    namespace: olm

- name: Serve an index image, and follow its tag
  reconcile.kube.catalog_registry:
    definition:
      apiVersion: operators.coreos.com/v1alpha1
      kind: CatalogSource
      metadata: {name: community, namespace: olm}
      spec:
        sourceType: grpc
        image: quay.io/operatorhubio/catalog:latest
        updateStrategy:
          registryPoll: {interval: 1h}
    wait: false

- name: Repair every catalog of a namespace, and run the polls that are due
  reconcile.kube.catalog_registry:
    namespace: olm
    wait: false

- name: Remove one catalog
  reconcile.kube.catalog_registry:
    namespace: olm
    name: community
    state: absent
"""

RETURN = r"""
summary:
  description: How many objects had each outcome.
  returned: always
  type: dict
  sample: {created: 0, updated: 2, deleted: 0, unchanged: 7, skipped: 0, failed: 0}
changes:
  description:
    - Every object that is not unchanged, sorted by kind, namespace and name.
    - Where a request failed, C(reason) is OLM's word for it and C(cause) is the request's own, such as
      C(Forbidden).
  returned: always
  type: list
  elements: dict
  sample:
    - {action: updated, kind: ConfigMap, namespace: olm, name: widgets, changed_keys: [packages]}
    - {action: failed, kind: CatalogSource, namespace: olm, name: community, reason: ImagePullFailed, message:
      "..."}
catalogs:
  description:
    - Each catalog's health after the run, as M(reconcile.kube.catalog_registry_info) returns it.
    - Where the packages are known before and after, an entry also has C(package_changes), with C(added),
      C(removed) and C(heads). Each of C(heads) has C(package), C(channel), C(before) and C(after).
  returned: unless the options are refused
  type: list
  elements: dict
conditions:
  description:
    - C(CatalogRegistryAvailable), C(CatalogRegistryProgressing) and C(CatalogRegistryDegraded),
      for M(reconcile.kube.cluster_operator_status).
  returned: always
  type: list
  elements: dict
"""

# Mitogen recognises a Python module only by an absolute import.
from ansible_collections.reconcile.kube.plugins.module_utils._runner import run_as_module

from ..module_utils._catalog.reconcile import reconcile
from ..module_utils._catalog.results import DEGRADED, NOT_CHECKED
from ..module_utils._catalog.spec import CONTROLLER_FILES, EXCLUSIVE, REGISTRY_OPTIONS
from ..module_utils._engine.run import Entry
from ..module_utils._kube.reasons import Reason

ENTRY = Entry(
    REGISTRY_OPTIONS,
    reconcile,
    degraded=(DEGRADED, Reason.INVALID_INPUT),
    unchecked_conditions=(NOT_CHECKED,),
    controller_files=CONTROLLER_FILES,
    mutually_exclusive=EXCLUSIVE,
)


def main() -> None:
    run_as_module(ENTRY)


if __name__ == "__main__":
    main()
