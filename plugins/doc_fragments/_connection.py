from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - A kubeconfig as a path, as several paths (a list, or joined with V(:)), as a mapping or as text. Every
        file must exist.
      - On a local connection a relative path is also looked for under C(files/), and a vaulted file is
        decrypted.
      - With none of O(kubeconfig), O(context) and O(host), E(KUBECONFIG) is used, then C(~/.kube/config),
        then a pod's service account.
    type: raw
  context:
    description: The kubeconfig's context to use in place of its current one.
    type: str
  host:
    description: The URL of the API server.
    type: str
  api_key:
    description: A bearer token.
    type: str
  username:
    description: The user for basic authentication.
    type: str
  password:
    description: The password for basic authentication.
    type: str
  validate_certs:
    description: Whether to verify the server's certificate. Unless a kubeconfig says otherwise, it is
      verified.
    type: bool
    aliases: [verify_ssl]
  ca_cert:
    description: A PEM file with the CA certificates to trust.
    type: path
    aliases: [ssl_ca_cert]
  client_cert:
    description: A PEM file with the client certificate.
    type: path
    aliases: [cert_file]
  client_key:
    description: A PEM file with the client certificate's key.
    type: path
    aliases: [key_file]
  proxy:
    description: The URL of a proxy. The default is the kubeconfig's C(proxy-url), then E(HTTPS_PROXY) or
      E(HTTP_PROXY).
    type: str
  no_proxy:
    description: Hosts, domains and CIDR ranges to reach without the proxy, separated by commas. The default
      is E(NO_PROXY).
    type: str
  proxy_headers:
    description: Headers for the proxy.
    type: dict
    suboptions:
      proxy_basic_auth:
        description: C(user:password) for the C(Proxy-Authorization) header.
        type: str
      basic_auth:
        description: C(user:password) for the C(Authorization) header that the proxy sees.
        type: str
      user_agent:
        description: The C(User-Agent) header that the proxy sees.
        type: str
  persist_config:
    description:
      - Whether the tokens that an OIDC C(auth-provider) has renewed are saved to the kubeconfig file.
      - If not set, they are saved only when the issuer has replaced the refresh token, since the old one is
        then spent.
    type: bool
  impersonate_user:
    description: The user to act as.
    type: str
  impersonate_groups:
    description: The groups to act as. Needs O(impersonate_user).
    type: list
    elements: str
  request_timeout:
    description:
      - Seconds that one request may take. Its retries also end after this time.
      - A request that the server throttles is retried for ten times as long.
    type: float
    default: 30
  concurrency:
    description: How many requests may be under way at once, per cluster.
    type: int
    default: 16
notes:
  - The connection options, apart from O(request_timeout) and O(concurrency), default to the C(K8S_AUTH_*)
    variables that C(kubernetes.core) reads. A variable that describes another server than the task names is
    ignored.
  - The variable C(reconcile_kube_connection), a mapping of these options, applies to every task with no
    O(kubeconfig) or O(host) of its own.
requirements:
  - Python 3.9 or later
  - PyYAML
  - urllib3 1.26 or later
  - kubernetes 26.1 or later, to renew an OIDC token and for a port-forward
  - PySocks, for a SOCKS proxy
"""
