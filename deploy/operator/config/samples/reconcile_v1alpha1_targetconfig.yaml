---
apiVersion: reconcile.kube/v1alpha1
kind: TargetConfig
metadata:
  name: sample
spec:
  namespace: sample-platform
  version: "1.0"
  variables: {LOG_LEVEL: debug}
  configmaps:
    - name: site
      key: site.conf
      gated: false # A gated ConfigMap outlives the resource.
      template: |
        listen ${LISTEN_ON_ALL_IPS}:8080;
        error_log stderr ${LOG_LEVEL};
