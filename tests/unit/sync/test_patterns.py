"""Whether two lists of namespace patterns can mean the same namespace."""

import itertools
import random

from ansible_collections.reconcile.kube.plugins.module_utils._sync.namespaces import namespace_patterns

NAMES = ["".join(letters) for size in range(1, 6) for letters in itertools.product("ab", repeat=size)]


def overlap(one, other):
    return namespace_patterns("", [one]).may_overlap(namespace_patterns("", [other]))


def test_patterns_with_a_name_in_common_always_overlap():
    chance = random.Random(0)
    for _ in range(2000):
        texts = ["".join(chance.choices(["a", "b", "*", "?", "[ab]", "[!a]"], k=3)) for _ in range(2)]
        one, other = (namespace_patterns("", [text]) for text in texts)
        if any(one.matches(name) and other.matches(name) for name in NAMES):
            assert one.may_overlap(other), texts


def test_other_prefixes_suffixes_and_names_do_not():
    pairs = [("team-a-*", "team-b-*"), ("*-dev", "*-prod"), ("web", "team-*"), ("web", "db")]
    assert not any(overlap(*pair) for pair in pairs)
