# Rebuilds a one-member data folder from a snapshot. It is needed when quorum is lost, so it is not gated.
# The result goes beside the live data, never over it: move it into place yourself.
apiVersion: v1
kind: Pod
metadata:
  name: restore-etcd
  labels:
    app: restore-etcd
spec:
  restartPolicy: Never
  containers:
  - name: restore
    image: ${IMAGE}
    command:
    - etcdutl
    - snapshot
    - restore
    - /backup/snapshot.db
    - --data-dir=/restored/data
    - --name=$(MEMBER_NAME)
    - --initial-cluster=$(MEMBER_NAME)=https://$(MEMBER_NAME):2380
    - --initial-advertise-peer-urls=https://$(MEMBER_NAME):2380
    env:
    - name: MEMBER_NAME
      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
    volumeMounts:
    - {name: backup, mountPath: /backup, readOnly: true}
    - {name: restored, mountPath: /restored}
  volumes:
  - {name: backup, hostPath: {path: /var/lib/etcd-backup, type: Directory}}
  - {name: restored, hostPath: {path: /var/lib/etcd-restored, type: DirectoryOrCreate}}
