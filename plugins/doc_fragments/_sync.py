from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  rules:
    description:
      - What to copy, and where to. No two rules may share a destination, and rules may not form a cycle.
      - A copy may be the source of another rule. Such a chain settles in one run.
    type: list
    elements: dict
    suboptions:
      kind:
        description: The kind of the source, in any letter case.
        type: str
        required: true
        choices: [Secret, ConfigMap]
      state:
        description:
          - V(absent) deletes our copies at the destination, and needs no source.
          - Someone else's object is deleted only with O(rules[].on_conflict=adopt) and plain namespace names.
        type: str
        choices: [present, absent]
        default: present
      source:
        description: The object to copy, or the values themselves.
        type: dict
        suboptions:
          namespace:
            description: The source's namespace. Required, unless the source has C(data) or C(files).
            type: str
          name:
            description: The source's name. Required, unless the source has C(data) or C(files).
            type: str
          cluster:
            description: A name from O(clusters). The default is the task's own connection.
            type: str
          data:
            description:
              - Keys with their text, in place of an object. It needs O(rules[].destination.name).
              - With O(rules[].kind=Secret), the values stay out of results and diffs without C(no_log).
            type: dict
          files:
            description:
              - Keys with the path of a file on the controller, which may be binary or vaulted.
              - A relative path is looked for as M(ansible.builtin.copy) would. Otherwise as C(data).
            type: dict
      sources:
        description:
          - Several sources, in place of O(rules[].source). Their keys are merged, and so are the C(auths) of
            pull secrets. One key or registry with two values is a C(KeyCollision).
          - While one of them is missing, unreadable or emptied, the copies stay.
        type: list
        elements: dict
        suboptions:
          kind:
            description: The kind of this source, by default O(rules[].kind).
            type: str
            choices: [Secret, ConfigMap]
          namespace:
            description: As O(rules[].source.namespace).
            type: str
          name:
            description: As O(rules[].source.name).
            type: str
          cluster:
            description: As O(rules[].source.cluster).
            type: str
          data:
            description: As O(rules[].source.data).
            type: dict
          files:
            description: As O(rules[].source.files).
            type: dict
          include_keys:
            description: Replaces O(rules[].include_keys) for this source.
            type: list
            elements: str
          rename_keys:
            description: Replaces O(rules[].rename_keys) for this source.
            type: dict
      bundle:
        description:
          - Joins the PEM certificates of all sources under one key, each once, ordered by fingerprint.
          - A private key, text that is not PEM, or an empty result is C(SourceInvalid).
          - It needs the Python package C(cryptography).
        type: dict
        suboptions:
          key:
            description: The only key of the copies.
            type: str
            required: true
          drop_expired:
            description: Leave out the certificates that have expired.
            type: bool
            default: true
      destination:
        description: Where the copies go. Give namespaces, a selector, or both to require both.
        type: dict
        required: true
        suboptions:
          namespaces:
            description:
              - Names or shell globs. An empty list matches none, and a glob never selects the source itself.
              - A named namespace that is missing is a failure. One that is being deleted is skipped.
            type: list
            elements: str
          exclude:
            description: Names or shell globs of namespaces to leave out.
            type: list
            elements: str
          namespace_selector:
            description: A label selector, such as V(tier=web,!legacy).
            type: str
          name:
            description: The name of the copies. The default is the source's.
            type: str
          kind:
            description: The kind of the copies, by default the source's. Secret to ConfigMap needs
              O(rules[].include_keys).
            type: str
            choices: [Secret, ConfigMap]
          type:
            description: The type of the copies, if they are Secrets. By default it is the one type other than
              V(Opaque) that the sources have, or else V(Opaque).
            type: str
          clusters:
            description:
              - Names from O(clusters). The default is the task's own connection.
              - Beside O(clusters) it is required, if only E(KUBECONFIG) or the default kubeconfig chose that
                connection.
            type: list
            elements: str
      include_keys:
        description:
          - The only keys to copy. If the source lacks one, the rule fails and its copies stay.
          - A Secret that loses a key which its type requires becomes C(Opaque).
        type: list
        elements: str
      rename_keys:
        description: Maps keys of the source to their names in the copy.
        type: dict
      labels:
        description: Labels for the copies. One that is dropped from here is removed from them.
        type: dict
      annotations:
        description: Annotations for the copies. One that is dropped from here is removed from them.
        type: dict
      copy_labels:
        description:
          - Names or shell globs of the source's labels to copy. None are copied by default.
          - A glob passes over the keys of tools such as Argo CD, Helm and OpenShift, and over any that holds
            a value which O(rules[].include_keys) leaves out.
        type: list
        elements: str
      copy_annotations:
        description: As O(rules[].copy_labels), for annotations. Last-applied annotations are never copied.
        type: list
        elements: str
      on_missing_source:
        description: Overrides O(on_missing_source) for this rule.
        type: str
        choices: [fail, keep, delete]
      on_conflict:
        description: Overrides O(on_conflict) for this rule.
        type: str
        choices: [fail, skip, adopt, adopt_if_equal]
      allow_empty:
        description:
          - Let an emptied source empty its copies.
          - Without it, a copy stays and fails with C(SourceEmpty) if it would lose all of its data, or the
            value of a key that the Secret's type requires or that the rule lists.
        type: bool
        default: false
      service_accounts:
        description:
          - Names or shell globs of the ServiceAccounts, in each destination namespace, that list the copy in
            their C(imagePullSecrets).
          - The entry goes when the copy or the name does. Entries that others have added stay.
          - In a new namespace, the task waits up to 5 seconds for a named account to appear.
        type: list
        elements: str
      restart_consumers:
        description:
          - Roll the workloads that read a copy whose data changed, through a volume, C(env) or C(envFrom).
            Each rolls once, after all of its inputs are written.
          - These are Deployments, StatefulSets, DaemonSets, Argo Rollouts and OpenShift DeploymentConfigs,
            unless they have the annotation C(reconcile.kube/restart) with the value V(false).
        type: bool
        default: false
  rollout:
    description:
      - Changes the copies of the rules that have O(rules[].restart_consumers) in waves of namespaces, and
        waits after each until its workloads are ready. Without it, the task does not wait.
      - A value that failed its wave is not tried again until the source changes.
    type: dict
    suboptions:
      waves:
        description:
          - How many namespaces with consumers change in each wave, as counts or as percentages such as
            V(25%). They go in the order of O(clusters), and then of names.
          - The rest are the last wave, so the default is one wave. Namespaces follow it if they have no
            consumer to wait for. One that is paused, scaled to zero or not ready does not count.
        type: list
        elements: raw
      timeout:
        description: Seconds for a wave's workloads to become ready.
        type: int
        default: 300
      on_failure:
        description: What follows a failed wave. Either way the task fails with C(RolloutFailed).
        type: str
        choices:
          stop: Leave the later waves untouched.
          rollback: Also restore the changed copies, and roll their consumers back.
        default: stop
  sync_set:
    description:
      - Names the owner of the copies.
      - Another set's copy is a conflict; a named set takes over unnamed copies of the same source.
    type: str
  allowed_namespaces:
    description:
      - Names or shell globs. A rule that names a namespace outside them is refused, and patterns select only
        within them.
      - With plain names, no cluster-wide right is needed.
    type: list
    elements: str
  on_missing_source:
    description: What to do when a source does not exist.
    type: str
    choices:
      fail: Fail, and leave the copies.
      keep: Leave the copies, and do not fail.
      delete: Delete our copies of that very source.
    default: fail
  on_conflict:
    description: What to do when someone else's object stands at a destination.
    type: str
    choices:
      fail: Leave it, carry on with the others, and fail at the end.
      skip: Leave it, and do not fail.
      adopt: Make it our copy. An object of another module of this collection is never adopted.
      adopt_if_equal: Make it our copy if its data already equals the copy's. Otherwise as V(fail).
    default: fail
  clusters:
    description:
      - More clusters, for O(rules[].source.cluster) and O(rules[].destination.clusters).
      - An entry takes the connection options, and needs one of C(kubeconfig), C(context) and C(host). It
        ignores the environment.
    type: list
    elements: dict
    suboptions:
      name:
        description: The name that rules and results use for this cluster.
        type: str
        required: true
      kubeconfig:
        description: As O(kubeconfig). An entry with only a context uses the task's.
        type: raw
      context:
        description: As O(context).
        type: str
      host:
        description: As O(host).
        type: str
      api_key:
        description: As O(api_key).
        type: str
      username:
        description: As O(username).
        type: str
      password:
        description: As O(password).
        type: str
      validate_certs:
        description: As O(validate_certs).
        type: bool
        aliases: [verify_ssl]
      ca_cert:
        description: As O(ca_cert).
        type: path
        aliases: [ssl_ca_cert]
      client_cert:
        description: As O(client_cert).
        type: path
        aliases: [cert_file]
      client_key:
        description: As O(client_key).
        type: path
        aliases: [key_file]
      proxy:
        description: As O(proxy).
        type: str
      no_proxy:
        description: As O(no_proxy).
        type: str
      proxy_headers:
        description: As O(proxy_headers).
        type: dict
        suboptions:
          proxy_basic_auth:
            description: As O(proxy_headers.proxy_basic_auth).
            type: str
          basic_auth:
            description: As O(proxy_headers.basic_auth).
            type: str
          user_agent:
            description: As O(proxy_headers.user_agent).
            type: str
      persist_config:
        description: As O(persist_config).
        type: bool
      impersonate_user:
        description: As O(impersonate_user).
        type: str
      impersonate_groups:
        description: As O(impersonate_groups).
        type: list
        elements: str
      request_timeout:
        description: As O(request_timeout), which is its default.
        type: float
      concurrency:
        description: As O(concurrency), which is its default.
        type: int
"""
