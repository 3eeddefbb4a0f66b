import random

from ansible_collections.reconcile.kube.plugins.module_utils._catalog.comparing import alike, pruned


def tree(rng, depth):
    shape = rng.choice(["leaf", "list", "mapping", "mapping"]) if depth else "leaf"
    if shape == "list":
        return [tree(rng, depth - 1) for _ in range(rng.randrange(3))]
    if shape == "mapping":
        return {key: tree(rng, depth - 1) for key in rng.sample("ab", rng.randrange(3))}
    return rng.choice([None, "", 0, "x"])


def test_alike_means_equal_once_pruned():
    rng, verdicts = random.Random(4), set()
    for _ in range(20_000):
        one, other = tree(rng, 3), tree(rng, 3)
        assert alike(one, other) == (pruned(one) == pruned(other)), (one, other)
        verdicts.add((one == other, alike(one, other)))
    assert verdicts == {(True, True), (False, True), (False, False)}
