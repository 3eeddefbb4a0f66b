---
# From the root of the checkout:
#   ansible-galaxy collection build
#   ansible-builder build --file deploy/awx/execution-environment.yml --context .build/ee --tag IMAGE
version: 3
images:
  base_image:
    name: quay.io/centos/centos:stream9
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core~=2.18.0
  ansible_runner:
    package_pip: ansible-runner~=2.4
  # The collection names its own Python packages. Add `python: [grpcio]` here to query a catalog's registry.
  galaxy:
    collections:
      - name: tarballs/reconcile-kube-0.2.0.tar.gz
        type: file
additional_build_files:
  - src: ../../reconcile-kube-*.tar.gz
    dest: tarballs
additional_build_steps:
  append_final:
    # Each job starts in a new container, and would compile the collection again.
    - RUN $PYCMD -m compileall -q /usr/share/ansible/collections/ansible_collections/reconcile
