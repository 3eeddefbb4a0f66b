"""Can etcd spare a member? Both sides find the members in etcd-endpoints; the rivals ask with etcdctl."""

from functools import partial
from urllib.parse import urlsplit

from bench.question import question
from bench.rivals import healthy_members
from testbed.manifests import configmap


def spare_member(bench, members):
    etcd, namespace = bench.add_etcd(members), bench.namespace("etcd")
    urls = [urlsplit(url) for url in etcd.pop("endpoints")]
    bench.api.add(
        configmap(
            namespace, "etcd-endpoints", {f"m{number}": url.hostname for number, url in enumerate(urls)}
        )
    )
    their_answer = (
        f"{{% set urls = ['https://'] | product(listing[0].data.values(), [':{urls[0].port}'])"
        f" | map('join') | list %}}"
        f"{{% set healthy = {healthy_members(etcd, 'urls')} %}}"
        f"{{{{ [healthy > urls | length // 2 + 1, healthy] }}}}"
    )
    return question(
        f"{members} members",
        {"reconcile.kube.etcd_quorum_info": {"namespace": namespace, "etcd": etcd}},
        "{{ [found.safe, found.healthy_voters] }}",
        {"listing": {"kind": "ConfigMap", "namespace": namespace, "resource_name": "etcd-endpoints"}},
        their_answer,
        expected=[True, members],
    )


MATRIX = {
    "etcd_quorum_info-small": partial(spare_member, members=3),
    "etcd_quorum_info-large": partial(spare_member, members=7),
}
