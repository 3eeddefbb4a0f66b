import random
import re

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._engine.times import parse_duration

UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
GRAMMAR = re.compile(r"[+-]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("-0", 0),
        ("45s", 45),
        ("1h30m", 5400),
        ("1.5h", 5400),
        (".5s", 0.5),
        ("5.s", 5),
        ("-2m", -120),
    ],
)
def test_go_durations_are_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "invalid duration"),
        ("1d", 'unknown unit "d" in duration "1d"'),
        ("30", "missing unit"),
        ("1h 30m", 'unknown unit "h "'),
        ("10M", 'unknown unit "M"'),
        (".s", "invalid duration"),
        ("2562048h", "292 years"),
        ("1s" * 1000, "at most 100 characters"),
    ],
)
def test_other_text_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        parse_duration(text)


def test_a_duration_is_the_sum_of_its_terms():
    rng = random.Random(1)
    for _ in range(1000):
        terms = [(rng.randrange(10**5) / 100, rng.choice(list(UNITS))) for _ in range(rng.randint(1, 4))]
        text = "".join(f"{number}{unit}" for number, unit in terms)
        assert parse_duration(text) == pytest.approx(
            sum(number * UNITS[unit] for number, unit in terms), abs=1e-8
        )


def test_random_text_is_accepted_exactly_when_it_fits_the_grammar():
    rng = random.Random(2)
    accepted = 0
    for _ in range(20000):
        text = "".join(rng.choices([*"0159..+- dM\n٣", *UNITS], k=rng.randint(0, 6)))
        try:
            parse_duration(text)
        except ValueError:
            assert not GRAMMAR.fullmatch(text), text
        else:
            assert GRAMMAR.fullmatch(text), text
            accepted += 1
    assert accepted > 100
