import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._etcd.health import listener

SCRIPT = (
    "exec etcd \\\n --listen-client-urls=https://[::]:2379 \\\n"
    " --listen-client-http-urls=https://[::]:2381 \\\n"
)


@pytest.mark.parametrize(
    ("container", "expected"),
    [
        ({}, ("https", 2379)),
        (
            {"command": ["etcd", "--listen-client-urls=https://127.0.0.1:12379,https://[::1]:22379"]},
            ("https", 12379),
        ),
        (
            {
                "args": [
                    "--listen-metrics-urls=http://127.0.0.1:2381",
                    "--listen-client-urls",
                    "http://$(IP):4001",
                ]
            },
            ("http", 4001),
        ),
        ({"command": ["sh", "-c", SCRIPT]}, ("https", 2381)),
        (
            {
                "env": [
                    {"name": "IP", "valueFrom": {}},
                    {"name": "ETCD_LISTEN_CLIENT_URLS", "value": "http://[::]:1"},
                ]
            },
            ("http", 1),
        ),
    ],
)
def test_the_port_is_the_one_on_which_the_pod_serves_http(container, expected):
    assert listener({"spec": {"containers": [{"command": ["sleep"]}, container]}}) == expected
