---
inputs:
  fields:
    - id: kubeconfig
      label: Kubeconfig
      help_text: The whole file, with its certificates inline. Its current context is used.
      type: string
      multiline: true
      secret: true
  required: [kubeconfig]
# AWX fills in these templates when a job starts.
injectors:
  file:
    template: !unsafe "{{ kubeconfig }}"
  env:
    # In a pod with a service account, plain KUBECONFIG would lose to it.
    K8S_AUTH_KUBECONFIG: !unsafe "{{ tower.filename }}"
