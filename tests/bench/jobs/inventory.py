"""An inventory of 100 hosts. Each has its own kubeconfig, Secret and namespaces, on one API server."""

from dataclasses import replace

from bench.job import Playbook, count_of
from bench.jobs import sync
from bench.rivals import query
from bench.sync_rivals import index_data
from testbed.manifests import secret
from testbed.playbooks import to_yaml

FORKS = 5  # Ansible's default, for both sides.
TEAMS_PER_HOST = 3


def settled_hosts(bench):
    count = bench.scaled(100)
    source, teams = bench.namespace("source"), bench.namespace.many(count * TEAMS_PER_HOST)
    names = [f"cluster-{number:03}" for number in range(count)]
    bench.api.add_all(secret(source, name, {"token": name.ljust(2048, "x")}) for name in names)
    cluster = bench.cluster
    hosts = {
        name: {
            "config": cluster.write_kubeconfig(name, {"token": cluster.token}, bench.url(cluster)),
            "teams": teams[number::count],
        }
        for number, name in enumerate(names)
    }
    (bench.directory / "hosts.yml").write_text(to_yaml({"all": {"hosts": hosts}}))
    args = ("-i", "hosts.yml", "--forks", str(FORKS))
    ours = {
        "reconcile_kube_hosts": "all",
        "reconcile_kube_connection": {"kubeconfig": "{{ config }}"},
        "resource_sync_rules": [sync.rule(source, "{{ inventory_hostname }}", namespaces="{{ teams }}")],
    }

    def play(*tasks):
        local = {
            "connection": "local",
            "vars": {"ansible_python_interpreter": "{{ ansible_playbook_python }}"},
        }
        return Playbook([{"hosts": "all", "gather_facts": False, **local, "tasks": list(tasks)}], args=args)

    def write(definition, **keywords):
        return {"kubernetes.core.k8s": {"kubeconfig": "{{ config }}", "definition": definition}, **keywords}

    def of_this_host(only_differing):
        return _manifests(source, "inventory_hostname", "config", "teams", only_differing) + "{{ out }}"

    of_all_hosts = (
        "{% set found = {} %}{% for host in ansible_play_batch %}{% set its = hostvars[host] %}"
        + _manifests(source, "host", "its.config", "its.teams", only_differing=True)
        + "{% if out %}{% set _ = found.update({host: out}) %}{% endif %}{% endfor %}{{ found }}"
    )
    rivals = {
        "batched": play(write(of_this_host(only_differing=False))),
        "compare in Jinja first": play(
            {"ansible.builtin.set_fact": {"differing": of_this_host(only_differing=True)}},
            write("{{ differing }}", when="differing | length > 0"),
        ),
        # It reads the clusters one after another, whatever `forks` is, and one that is down stops them all.
        "compare all hosts in one Jinja loop": play(
            {"ansible.builtin.set_fact": {"differing": of_all_hosts}, "run_once": True},
            {"ansible.builtin.meta": "end_play", "when": "differing | length == 0"},
            write("{{ differing[inventory_hostname] }}", when="inventory_hostname in differing"),
        ),
    }
    title = f"{count_of(count, 'host')} with {TEAMS_PER_HOST} copies each"
    contest = sync.contest(
        title, Playbook("reconcile.kube.site", ours, args), rivals, [cluster], settled=True
    )
    return replace(contest, interfaces=("site", "audit", "check"))


def _manifests(source, name, kubeconfig, teams, only_differing):
    """Statements that set `out` to one host's copies. All arguments but `source` are Jinja expressions."""
    secrets = query("Secret", kubeconfig).removesuffix(")") + f", field_selector='metadata.name=' ~ {name})"
    return (
        f"{{% set secrets = {secrets} %}}{{% set out = [] %}}"
        f"{index_data('secrets' if only_differing else '[]')}"
        f"{{% set source = secrets | selectattr('metadata.namespace', '==', '{source}') | first %}}"
        f"{{% for team in {teams} if have.get(team ~ '/' ~ {name}) != source.data %}}"
        "{% set _ = out.append({'apiVersion': 'v1', 'kind': 'Secret', 'type': source.type,"
        f" 'data': source.data, 'metadata': {{'namespace': team, 'name': {name}}}}}) %}}{{% endfor %}}"
    )


JOBS = {"inventory-settled": settled_hosts}
