"""Jobs that only read. Every playbook computes `answer`, and fails unless that is what the job expects."""

from .job import Contest, Playbook
from .rivals import query

K8S_INFO_NAMES = {
    "resource_name": "name",
    "label_selector": "label_selectors",
    "field_selector": "field_selectors",
}


def question(title, ours, our_answer, reads, their_answer, expected):
    """`our_answer` is a template over `found`, the result of the task `ours`.

    `their_answer` is one over the keys of `reads`, whose values are arguments of the k8s lookup. k8s_info
    reads one kind, so the batched rival uses it for the first read and the lookup, which is faster, for the
    others.
    """
    lookups = [f"{{% set {name} = {query(**arguments)} %}}" for name, arguments in reads.items()]
    name, arguments = next(iter(reads.items()))
    k8s_info = {
        "kubernetes.core.k8s_info": {K8S_INFO_NAMES.get(key, key): value for key, value in arguments.items()}
    }
    batched = "".join([f"{{% set {name} = found.resources %}}", *lookups[1:], their_answer])
    only_jinja = {
        "ansible.builtin.assert": {"that": "answer == expected", "quiet": True},
        "vars": {"answer": "".join([*lookups, their_answer])},
    }
    variables = {"expected": expected}
    return Contest(
        title,
        Playbook([_answering(ours, our_answer)], variables),
        {
            "batched": Playbook([_answering(k8s_info, batched)], variables),
            "lookup and Jinja": Playbook([only_jinja], variables),
        },
    )


def _answering(task, answer):
    return {**task, "register": "found", "vars": {"answer": answer}, "failed_when": "answer != expected"}
