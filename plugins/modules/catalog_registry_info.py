#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: catalog_registry_info
short_description: Check OLM catalogs, and name the cause when one does not serve
version_added: 0.1.0
description:
  - Judges each catalog by the pod that runs its wanted version, whether M(reconcile.kube.catalog_registry) or
    OLM runs it.
  - It also reports objects that are missing or edited, and content that is not yet served.
  - An unhealthy catalog does not fail the task. A cluster that cannot be read does.
author: The reconcile.kube maintainers (!UNKNOWN)
options:
  query:
    description: Also ask each registry for its packages, over gRPC through the API server's port-forward.
    type: bool
    default: false
  configmap_server_image:
    description: The image that should serve a ConfigMap source. By default, the one that the registry was
      last given.
    type: str
  opm_image:
    description: Likewise for the image that serves O(content), and a source with C(extractContent).
    type: str
  util_image:
    description: Likewise for the image that brings C(copy-content).
    type: str
  startup_timeout:
    description: Likewise for the seconds that a server may take to load.
    type: int
requirements:
  - grpcio and websocket-client, for O(query)
extends_documentation_fragment:
  - reconcile.kube._catalog
  - reconcile.kube._connection
  - reconcile.kube._attributes.info
seealso:
  - module: reconcile.kube.catalog_registry
"""

EXAMPLES = r"""
- name: Check every catalog of a namespace
  reconcile.kube.catalog_registry_info:
    namespace: olm
  register: olm

- name: Say why any of them does not serve
  ansible.builtin.debug:
    msg: "{{ item.name }}: {{ item.reason }}: {{ item.message }}"
  loop: "{{ olm.catalogs | rejectattr('healthy') }}"

- name: Compare the cluster with a file, and list the packages
  reconcile.kube.catalog_registry_info:
    src: catalogs.yaml
    namespace: olm
    query: true
"""

RETURN = r"""
healthy:
  description: Whether at least one catalog was selected, and every selected one is healthy.
  returned: unless the options are refused
  type: bool
catalogs:
  description: The selected catalogs, sorted by namespace and name, with the ClusterCatalogs last.
  returned: unless the options are refused
  type: list
  elements: dict
  contains:
    name:
      description: The catalog's name.
      type: str
    kind:
      description: C(ClusterCatalog).
      returned: for a ClusterCatalog
      type: str
    namespace:
      description: Its namespace; empty for a ClusterCatalog.
      type: str
    healthy:
      description: Whether its objects are as wanted and its wanted version serves.
      type: bool
    mode:
      description: Who runs it.
      type: str
    address:
      description: Where clients in the cluster reach it.
      type: str
      sample: widgets.olm.svc:50051
    image:
      description: The catalog's image, or the server's for a ConfigMap source and for O(content).
      type: str
    image_id:
      description: What the kubelet resolved that image to; empty until a pod of the wanted version has
        started.
      type: str
    reason:
      description:
        - Empty, or one of C(ObjectMissing), C(Drifted), C(StaleContent), C(PodRejected), C(Unschedulable),
          C(ImagePullFailed), C(Starting), C(CrashLooping), C(OutOfMemory), C(NodeLost), C(NotServing) and
          C(Empty).
        - A catalog that could not be checked has the request's reason, such as C(Forbidden).
        - An invalid catalog has OLM's reason for it. C(InvalidIntervalError) alone leaves a catalog healthy.
      type: str
    message:
      description: The cause, in the kubelet's or the API server's words.
      type: str
    packages:
      description: The sorted names of the packages that it serves.
      returned: with O(query=true)
      type: list
      elements: str
conditions:
  description: The same three conditions as M(reconcile.kube.catalog_registry) returns.
  returned: unless the options are refused
  type: list
  elements: dict
"""

# Mitogen recognises a Python module only by an absolute import.
from ansible_collections.reconcile.kube.plugins.module_utils._runner import run_as_module

from ..module_utils._catalog.reconcile import info
from ..module_utils._catalog.spec import CONTROLLER_FILES, EXCLUSIVE, INFO_OPTIONS
from ..module_utils._engine.run import Entry

ENTRY = Entry(
    INFO_OPTIONS, info, writes=False, controller_files=CONTROLLER_FILES, mutually_exclusive=EXCLUSIVE
)


def main() -> None:
    run_as_module(ENTRY)


if __name__ == "__main__":
    main()
