# etcd as kubeadm runs it. Compare it with your own nodes first: run the playbook rollout with --check --diff.
# target_config fills in IMAGE, and the rollout fills in each node's name and address.
apiVersion: v1
kind: Pod
metadata:
  name: etcd
  namespace: kube-system
  labels:
    component: etcd
    tier: control-plane
  annotations:
    # kubeadm finds the members through this when it joins, resets or upgrades a node.
    kubeadm.kubernetes.io/etcd.advertise-client-urls: https://${NODE_IP}:2379
spec:
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  securityContext:
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: etcd
      image: ${IMAGE}
      imagePullPolicy: IfNotPresent
      command:
        - etcd
        - --advertise-client-urls=https://${NODE_IP}:2379
        - --cert-file=/etc/kubernetes/pki/etcd/server.crt
        - --client-cert-auth=true
        - --data-dir=/var/lib/etcd
        - --experimental-initial-corrupt-check=true
        - --experimental-watch-progress-notify-interval=5s
        - --initial-advertise-peer-urls=https://${NODE_IP}:2380
        # A member that has data ignores these two. One that has lost it fails, and starts no second cluster.
        - --initial-cluster=${NODE_NAME}=https://${NODE_IP}:2380
        - --initial-cluster-state=existing
        - --key-file=/etc/kubernetes/pki/etcd/server.key
        - --listen-client-urls=https://127.0.0.1:2379,https://${NODE_IP}:2379
        - --listen-metrics-urls=http://127.0.0.1:2381
        - --listen-peer-urls=https://${NODE_IP}:2380
        - --name=${NODE_NAME}
        - --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
        - --peer-client-cert-auth=true
        - --peer-key-file=/etc/kubernetes/pki/etcd/peer.key
        - --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
        - --snapshot-count=10000
        - --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
      startupProbe:
        httpGet: {host: 127.0.0.1, port: 2381, path: "/health?exclude=NOSPACE&serializable=true"}
        periodSeconds: 1
        timeoutSeconds: 15
        failureThreshold: 240
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 2381, path: "/health?exclude=NOSPACE"}
        periodSeconds: 1
        timeoutSeconds: 15
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 2381, path: "/health?exclude=NOSPACE&serializable=true"}
        timeoutSeconds: 15
        failureThreshold: 8
      resources:
        requests: {cpu: 100m, memory: 100Mi}
      volumeMounts:
        - {name: etcd-data, mountPath: /var/lib/etcd}
        - {name: etcd-certs, mountPath: /etc/kubernetes/pki/etcd}
  volumes:
    - {name: etcd-certs, hostPath: {path: /etc/kubernetes/pki/etcd, type: DirectoryOrCreate}}
    - {name: etcd-data, hostPath: {path: /var/lib/etcd, type: DirectoryOrCreate}}
