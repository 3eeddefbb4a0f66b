---
apiVersion: v1
kind: Namespace
metadata:
  name: system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller-manager
  namespace: system
spec:
  replicas: 1
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels: {control-plane: controller-manager}
    spec:
      serviceAccountName: controller-manager
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: controller:latest
          args:
            - --leader-elect
            - --leader-election-id=reconcile-kube
            - --health-probe-bind-address=:6789
            - --metrics-bind-address=0
            - --max-concurrent-reconciles=2 # For each kind. The default is the node's number of cores.
            - --ansible-verbosity=0
            # At info, the proxy logs a line for every read.
            - --zap-log-level=error
            - --zap-stacktrace-level=panic
          env:
            # These keep the heading of every task out of the log. Failures still show.
            - {name: ANSIBLE_DISPLAY_OK_HOSTS, value: "false"}
            - {name: ANSIBLE_DISPLAY_SKIPPED_HOSTS, value: "false"}
            - {name: ANSIBLE_HOME, value: /tmp/ansible}
          livenessProbe:
            httpGet: {path: /healthz, port: 6789}
            initialDelaySeconds: 15
            periodSeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: 6789}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # In memory, because a run keeps the kubeconfigs of other clusters here.
        - name: tmp
          emptyDir: {medium: Memory}
