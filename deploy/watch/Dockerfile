# Build from the root of the collection: docker build --file deploy/watch/Dockerfile .
ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}

COPY requirements.txt /opt/watch/requirements.txt
RUN pip install --no-cache-dir --requirement /opt/watch/requirements.txt ansible-core~=2.19.0

COPY meta /usr/share/ansible/collections/ansible_collections/reconcile/kube/meta
COPY playbooks /usr/share/ansible/collections/ansible_collections/reconcile/kube/playbooks
COPY plugins /usr/share/ansible/collections/ansible_collections/reconcile/kube/plugins
COPY roles /usr/share/ansible/collections/ansible_collections/reconcile/kube/roles
COPY deploy/watch/ansible.cfg /etc/ansible/ansible.cfg
COPY deploy/watch/entrypoint.py /opt/watch/entrypoint.py
RUN python3 -m compileall -q /usr/share/ansible/collections && chmod -R a+rX /usr/share/ansible /etc/ansible /opt/watch

# Any user id will do, so none has a name or a home in /etc/passwd.
ENV USER=watch HOME=/tmp LANG=C.UTF-8
# Otherwise glibc gives each thread a heap of its own, and the memory grows with the first large rotations.
ENV MALLOC_ARENA_MAX=1
USER 1001
WORKDIR /config
ENTRYPOINT ["python3", "/opt/watch/entrypoint.py", "ansible-playbook", "reconcile.kube.watch"]
