import json
import os
import resource
import subprocess
import sys

import pytest
from ansible_collections.reconcile.kube.plugins.module_utils._kube import documents
from ansible_collections.reconcile.kube.plugins.module_utils._kube.documents import (
    MAX_DEPTH,
    json_stream_as_list,
    load_documents,
)
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput

from testbed.paths import COLLECTIONS
from testbed.ways import PLUGINS

LOAD_EACH = f"""
from {documents.__name__} import InvalidInput, load_documents
levels = [f"a{{n}}: &a{{n}} [{{', '.join([f'*a{{n - 1}}'] * 10)}}]" for n in range(1, 30)]
merges = [f"a{{n}}: &a{{n}} {{{{<<: [{{', '.join([f'*a{{n - 1}}'] * 10)}}]}}}}" for n in range(1, 30)]
for text in (
    "\\n".join(["a0: &a0 x", *levels]),
    "\\n".join(["a0: &a0 {{k: v}}", *merges]),
    "a: &a " + "x" * 2**20 + "\\nb: [" + "*a, " * 10000 + "]",
    "[" * 10**7,
    "- " * 10**6 + "x",
    "x" * (32 * 2**20 + 1),
    "a: !!int " + "1:" * 10**6 + "1",
    "a: " + "1:" * 10**7 + "1",
):
    try:
        print(type(load_documents("src", text)[0]["a"]).__name__)
    except InvalidInput as error:
        print("limit" if "limit of" in error.message or "nesting depth" in error.message else error.message)
"""


LARGEST_TWICE = f"""
import threading
from {documents.__name__} import MAX_VALUES, load_documents
def load():
    print(len(load_documents("src", "- {{}}\\n" * (MAX_VALUES - 1))[0]))
for _ in range(2):
    threading.Thread(target=load).start()
"""
TOO_MANY_RULES = f"""
from {PLUGINS}.modules.resource_sync import ENTRY
from {PLUGINS}.module_utils._runner import execute
rule = {{"kind": "Secret", "source": {{"namespace": "a", "name": "b"}}, "destination": {{}}}}
print(execute(ENTRY, {{"rules": [rule] * 100_000}})["msg"])
"""


def printed_under_caps(program):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (300 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    env = {**os.environ, "PYTHONPATH": str(COLLECTIONS)}
    done = subprocess.run(
        [sys.executable, "-c", program], env=env, preexec_fn=cap, capture_output=True, text=True
    )
    return (done.stdout + done.stderr).splitlines()


def test_runaway_input_ends_within_caps_on_memory_and_processor_time():
    assert printed_under_caps(LOAD_EACH) == ["limit"] * 7 + ["str"]


def test_the_largest_legal_text_fits_those_caps_even_on_two_threads():
    assert printed_under_caps(LARGEST_TWICE) == [str(documents.MAX_VALUES - 1)] * 2


def test_too_many_rules_are_refused_within_those_caps():
    assert printed_under_caps(TOO_MANY_RULES) == [
        "rules: has 100,000 entries; the limit is 10,000. Split the task."
    ]


def test_the_limits_are_exact(monkeypatch):
    assert load_documents("src", "[" * MAX_DEPTH + "]" * MAX_DEPTH)
    with pytest.raises(InvalidInput, match="nested deeper"):
        load_documents("src", "[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1))
    with pytest.raises(InvalidInput, match="nested deeper"):
        load_documents("src", f"- &a {'[' * 60}{']' * 60}\n- {'[' * 60}*a{']' * 60}")
    monkeypatch.setattr(documents, "MAX_VALUES", 7)
    assert load_documents("src", "[&a [1, 2], *a]") == [[[1, 2], [1, 2]]]
    with pytest.raises(InvalidInput, match="aliases expanded"):
        load_documents("src", "[&a [1, 2], *a, 3]")


def test_values_are_those_that_kubectl_reads():
    text = (
        "\ufeff---\r\n---\r\nday: 2024-01-01\r\nat: 12:30\r\nsign: =\r\nn: 0x10\r\n<<: {ok: yes}\r\n---\r\n"
    )
    assert load_documents("src", text) == [
        {"day": "2024-01-01", "at": "12:30", "sign": "=", "n": 16, "ok": True}
    ]


def test_json_with_escaped_emoji():
    document = {"text": "caf\u00e9 \U0001f680", "literal": "\\ud83d\\ude80"}
    assert load_documents("src", json.dumps(document, indent="\t")) == [document]


@pytest.mark.parametrize(
    "text",
    [
        "a: [MARKER",
        "a: !MARKER b",
        "a: *MARKER",
        "a: &MARKER [*MARKER]",
        "a: !!int MARKER",
        "a: !!bool MARKER",
        "a: !!set {MARKER}",
        "a: !!python/name:os.MARKER ''",
        "a: MARKER\0",
        "a: MARKER\ud800",
        "{[MARKER]: 1}",
    ],
)
def test_an_error_in_a_secret_document_quotes_none_of_it(text):
    with pytest.raises(InvalidInput) as caught:
        load_documents("kubeconfig", text, secret=True)
    assert "marker" not in caught.value.message.lower()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("kind: A\nspec: {}\nkind: B\n", 3),
        ("a:\n- b: [kind]\n  kind: {kind: 1}\n  'kind': 2\n", 4),
        ('{"kind": 1,\r\n "\\u006bind": 2}', 2),
        ("kind: 1\n---\nx: &x 1\nkind: *x\nkind: 2", 5),
    ],
)
def test_a_duplicate_key_is_refused_for_callers_that_ask(text, line):
    assert load_documents("src", text)
    with pytest.raises(InvalidInput, match=f"duplicate key 'kind' at line {line},"):
        load_documents("src", text, unique_keys=True)
    with pytest.raises(InvalidInput, match=f"a duplicate key at line {line},"):
        load_documents("src", text, unique_keys=True, secret=True)


def test_merged_keys_and_repeated_values_are_no_duplicates():
    text = "a: &a {k: k, j: k}\nb:\n  <<: [*a, {i: 1}]\n  k: [k, k, k]\n"
    assert load_documents("src", text, unique_keys=True)[0]["b"] == {"i": 1, "j": "k", "k": ["k"] * 3}
    with pytest.raises(InvalidInput, match="Merge several mappings with"):
        load_documents("src", "<<: {a: 1}\n<<: {b: 1}", unique_keys=True)


@pytest.mark.parametrize("between", ["", " ", "\n", "\r\n\r\n"])
@pytest.mark.parametrize("style", [{}, {"indent": "\t"}, {"ensure_ascii": False}])
def test_json_objects_may_follow_each_other(between, style):
    objects = [{"a": "}{ \U0001f600 \u00e9 \\u"}, {"b": [{}, {}]}, {"c": 1}]
    text = "\ufeff" + between.join(json.dumps(one, **style) for one in objects)
    assert load_documents("src", json_stream_as_list(text)) == [objects]


def test_braces_in_text_are_no_json_stream():
    assert json_stream_as_list("{a: '{b}{c}'}") == "{a: '{b}{c}'}"


def test_a_check_passes_unknown_tags_and_finds_what_loading_would():
    documents.check_documents("src", "a: !Ref b\n---\nc: &c [1]\nd: *c")
    mistakes = {"a: {{ b }}": "a key is a list or a mapping", "a: *b": "undefined", "a: 1\na: 2": "duplicate"}
    for text, words in mistakes.items():
        with pytest.raises(InvalidInput, match=words):
            documents.check_documents("src", text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a:\n\tb: 1\n", "spaces, not tabs"),
        ("é: 1\r\na:\r\n  b: 1\r\n\tc: 1\r\n", "spaces, not tabs"),
        ("```yaml\na: 1\n```\n", "Remove the ``` lines"),
        ("a:\xa01\nb: 2\n", "no-break space"),
        ("a: 1\nb:\xa02\nc: 3\n", "no-break space"),
    ],
)
def test_an_error_names_a_cause_that_is_hard_to_see(text, words):
    with pytest.raises(InvalidInput, match=words):
        load_documents("kubeconfig", text, secret=True)
