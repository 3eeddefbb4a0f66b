# Build from the root of the collection: docker build --file deploy/operator/Dockerfile .
ARG BASE_IMAGE=quay.io/operator-framework/ansible-operator:v1.42.3
FROM ${BASE_IMAGE}

USER 0
# The base image has every other Python package that the roles need.
RUN pip3 install --no-cache-dir grpcio
COPY meta /usr/share/ansible/collections/ansible_collections/reconcile/kube/meta
COPY plugins /usr/share/ansible/collections/ansible_collections/reconcile/kube/plugins
COPY roles /usr/share/ansible/collections/ansible_collections/reconcile/kube/roles
COPY deploy/operator/playbooks /opt/ansible/playbooks
COPY deploy/operator/watches.yaml /opt/ansible/watches.yaml
# The pod's file system is read-only, so each run would otherwise compile the collection again.
RUN chmod -R a+rX /usr/share/ansible /opt/ansible && python3 -m compileall -q /usr/share/ansible/collections
USER 1001
