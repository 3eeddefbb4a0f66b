"""Which copies are missing or differ from their source?"""

from functools import partial

from bench.jobs.sync import add_mixed_sources, copies, rule, sync_task
from bench.measure import measure
from bench.question import question
from bench.sync_rivals import index_data

OUR_ANSWER = (
    "{% set stale = (found.secrets + found.configs) | rejectattr('state', 'eq', 'synced') |"
    " map(attribute='destination') %}"
    "{{ stale | map(attribute='namespace') | zip(stale | map(attribute='name')) | map('join', '/') | sort }}"
)


def spoil_some(bench):
    """Edits or deletes every 17th copy, and returns their namespace/name."""
    paths = sorted(copies(bench.cluster))[::17]
    for path in paths[::2]:
        bench.api.patch(path, {"data": {"key-0": "ZWRpdGVk"}})
    bench.api.delete_all(paths[1::2])
    return sorted("/".join(path.split("/")[-3::2]) for path in paths)


def stale_copies(bench, secrets, configmaps, namespaces):
    (source, kinds), teams = (
        add_mixed_sources(bench, secrets, configmaps),
        bench.namespace.many(bench.scaled(namespaces)),
    )
    rules = [rule(source, name, kind, namespaces=teams) for name, kind in kinds.items()]
    measure(bench, [sync_task(rules)])
    reads = {kind.lower(): {"kind": kind} for kind in sorted(set(kinds.values()))}
    their_answer = (
        f"{index_data(' + '.join(reads))}{{% set out = [] %}}"
        f"{{% for name in {list(kinds)!r} %}}{{% set data = have['{source}/' ~ name] %}}"
        f"{{% for team in {teams!r} if have.get(team ~ '/' ~ name) != data %}}{{% set _ ="
        f" out.append(team ~ '/' ~ name) %}}"
        "{% endfor %}{% endfor %}{{ out | sort }}"
    )
    ours, stale = {"reconcile.kube.resource_sync_info": {"rules": rules}}, spoil_some(bench)
    return question(
        f"{len(kinds) * len(teams):,} copies, {len(stale)} stale",
        ours,
        OUR_ANSWER,
        reads,
        their_answer,
        stale,
    )


MATRIX = {
    "resource_sync_info-small": partial(stale_copies, secrets=1, configmaps=0, namespaces=3),
    "resource_sync_info-large": partial(stale_copies, secrets=7, configmaps=6, namespaces=137),
}
