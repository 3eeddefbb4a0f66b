# An etcd member as a static pod. Its tuning, data folder and membership come from the environment.
apiVersion: v1
kind: Pod
metadata:
  name: etcd
  labels:
    app: etcd
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
  - name: etcd
    image: ${IMAGE}
    command:
    - etcd
    - --name=$(MEMBER_NAME)
    - --log-level=${VERBOSITY}
    - --listen-client-urls=https://${LISTEN_ON_ALL_IPS}:2379
    - --listen-peer-urls=https://${LISTEN_ON_ALL_IPS}:2380
    - --listen-metrics-urls=http://${LOCALHOST_IP}:9978
    - --advertise-client-urls=https://$(MEMBER_NAME):2379
    - --initial-advertise-peer-urls=https://$(MEMBER_NAME):2380
    - --client-cert-auth
    - --trusted-ca-file=/pki/ca.crt
    - --cert-file=/pki/server.crt
    - --key-file=/pki/server.key
    - --peer-client-cert-auth
    - --peer-trusted-ca-file=/pki/ca.crt
    - --peer-cert-file=/pki/peer.crt
    - --peer-key-file=/pki/peer.key
    env:
      - name: MEMBER_NAME
        valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
${COMPUTED_ENV_VARS}
    readinessProbe:
      httpGet: {host: localhost, port: 9978, path: /health}
    resources:
      requests: {cpu: 300m, memory: 600Mi}
    volumeMounts:
    - {name: data, mountPath: /var/lib/etcd}
    - {name: pki, mountPath: /pki, readOnly: true}
  volumes:
  - {name: data, hostPath: {path: /var/lib/etcd, type: DirectoryOrCreate}}
  - {name: pki, hostPath: {path: /etc/kubernetes/pki/etcd, type: Directory}}
