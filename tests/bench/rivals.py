"""What the kubernetes.core playbooks share."""

import shlex

from testbed.programs import program

SERVER_SIDE = {"apply": True, "server_side_apply": {"field_manager": "ansible", "force_conflicts": True}}


def query(kind, kubeconfig=None, **arguments):
    """The k8s lookup, which runs on the controller and so saves a k8s_info task.

    `kubeconfig` is a Jinja expression.
    """
    words = [f"{name}={value!r}" for name, value in {"kind": kind, **arguments}.items() if value]
    connection = f", kubeconfig={kubeconfig}" if kubeconfig else ""
    return f"query('kubernetes.core.k8s', {', '.join(words)}{connection})"


def healthy_members(etcd, endpoints):
    """An expression that counts them with etcdctl. `endpoints` is a Jinja expression for a list of URLs."""
    flags = [f"--cacert={etcd['ca_cert']}", f"--cert={etcd['client_cert']}", f"--key={etcd['client_key']}"]
    command = shlex.join([str(program("etcdctl")), "endpoint", "health", *flags])
    output = f"lookup('pipe', {command!r} ~ ' --endpoints=' ~ {endpoints} | join(',') ~ ' 2>&1')"
    return f"{output}.count(' is healthy')"
