---
apiVersion: v1
kind: Namespace
metadata:
  name: reconcile-kube-watch
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: watch, namespace: reconcile-kube-watch}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: watch, namespace: reconcile-kube-watch}
spec:
  replicas: 2
  # A pod with a mistake in its file never gets ready, so the old pods go on.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 2}
  selector:
    matchLabels: {app.kubernetes.io/name: reconcile-kube-watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: reconcile-kube-watch}
    spec:
      serviceAccountName: watch
      # A copy that was deleted to be created again gets 30 seconds, and then the Lease is released.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: reconcile-kube-watch}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watch
          image: reconcile-kube-watch
          args:
            - --extra-vars=@cluster.yml
            - --extra-vars=reconcile_kube_watch_lease=reconcile-kube-watch/watch
            - --extra-vars=reconcile_kube_watch_listen=:8080
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: watch-files}
        - name: tmp
          emptyDir: {medium: Memory}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: watch, namespace: reconcile-kube-watch}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: reconcile-kube-watch}
---
# The endpoints ask for no credentials, and /debug/sync names Secrets. The kubelet's probes need no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: watch, namespace: reconcile-kube-watch}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: reconcile-kube-watch}
  ingress:
    - ports: [{port: http}]
      from:
        - namespaceSelector:
            matchLabels: {metrics: enabled}
