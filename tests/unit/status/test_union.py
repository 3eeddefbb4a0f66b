import random

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._status import plan_conditions as union
from ansible_collections.reconcile.kube.plugins.module_utils._status.spec import InputCondition


def test_conditions_of_one_type_are_all_counted_and_repeated_lines_dropped():
    inputs = [
        InputCondition("SyncDegraded", "True", "Error", "b\nshared"),
        InputCondition("SyncDegraded", "True", "Error", "a\nshared"),
    ]
    assert union.joined_reason("Degraded", inputs) == "Sync_Error"
    assert union.joined_message(inputs) == "SyncDegraded: a\nSyncDegraded: shared\nSyncDegraded: b"


def test_a_thousand_failures_of_one_type_do_not_hide_another_type():
    many = InputCondition(
        "ADegraded", "True", "Error", "\n".join(f"Secret team-{n}/regcred is not ours" for n in range(1000))
    )
    message = union.joined_message(
        [many, InputCondition("ZDegraded", "True", "Error", "the catalog is down")]
    )
    lines = message.split("\n")
    assert len(message) <= union.MAX_MESSAGE
    assert lines[-2] == "ZDegraded: the catalog is down"
    assert lines[-1] == f"... and {1001 - len(lines[:-1])} more lines"


def test_a_thousand_types_make_a_bounded_reason_that_counts_the_rest():
    reason = union.joined_reason(
        "Degraded", [InputCondition(f"Part{n:04}Degraded", "True", "Error") for n in range(1000)]
    )
    parts = reason.split("::")
    assert len(reason) <= union.MAX_REASON
    assert (parts[0], parts[-1]) == ("Part0000_Error", f"And{1000 - len(parts[:-1])}More")


@pytest.mark.parametrize("seed", range(30))
def test_any_input_gives_a_bounded_text_that_is_not_empty(seed):
    rng = random.Random(seed)
    sizes = (1, 40, 900, 5000, 100_000)
    inputs = [
        InputCondition(
            f"{'T' * rng.choice((1, 300))}{n}Degraded",
            "True",
            "R" * rng.choice(sizes),
            "m" * rng.choice(sizes),
        )
        for n in range(rng.choice((1, 2, 50)))
    ]
    message, reason = union.joined_message(inputs), union.joined_reason("Degraded", inputs)
    assert len(message) <= union.MAX_MESSAGE and "Degraded: m" in message
    assert len(reason) <= union.MAX_REASON and "_R" in reason
