"""Identities, and service accounts with limited rights."""

import secrets
from dataclasses import dataclass

from .processes import wait_for

RBAC = "rbac.authorization.k8s.io"
HOME = "kube-public"


@dataclass(frozen=True)
class User:
    name: str
    token: str
    kubeconfig: str


def service_account_token(api, namespace, name):
    request = {"spec": {"expirationSeconds": 24 * 3600}}
    return api.create(f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token", request)["status"][
        "token"
    ]


def add_service_account(api, roles, cluster_rules):
    """Returns the namespace and name of a new service account, once its rights are in force."""
    name = f"user-{secrets.token_hex(4)}"
    api.add({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": HOME, "name": name}})
    grants = {scope: rules for scope, rules in {**roles, None: cluster_rules}.items() if rules}
    api.add_all(manifest for scope, rules in grants.items() for manifest in _grant(name, scope, rules))
    for scope, rules in grants.items():
        _wait_until_allowed(api, f"system:serviceaccount:{HOME}:{name}", scope, rules[0])
    return HOME, name


def _grant(name, namespace, rules):
    kind = "Role" if namespace else "ClusterRole"
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name, "namespace": namespace}}
    yield {**common, "kind": kind, "rules": list(rules)}
    yield {
        **common,
        "kind": f"{kind}Binding",
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": HOME, "name": name}],
    }


def _wait_until_allowed(api, user, namespace, rule):
    resource, _, subresource = rule["resources"][0].partition("/")
    attributes = {
        "namespace": namespace,
        "verb": rule["verbs"][0],
        "group": rule["apiGroups"][0],
        "resource": resource,
        "subresource": subresource,
        "name": rule.get("resourceNames", [""])[0],
    }
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    wait_for(lambda: api.create(path, review)["status"]["allowed"], f"the rights of {user}")
