import sys

import pytest
import yaml
from ansible_collections.reconcile.kube.plugins.module_utils._kube.errors import InvalidInput
from ansible_collections.reconcile.kube.plugins.module_utils._target_config.render import (
    Renderer,
    quote,
    render_all,
)
from ansible_collections.reconcile.kube.plugins.module_utils._target_config.spec import (
    OPTION_OF,
    Template,
    Values,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from unit.target.recordings import each_case

# Where the interface asks for another result than upstream's.
REFUSED = {
    "empty-image": "the option image is empty",
    "env-empty-map": "the option env is empty",
    "image-is-not-quoted": "not valid YAML at line 1",
}
CORRECTED = {
    "env-indented-placeholder": 'env:\n  - name: "A"\n    value: "1"\n  - name: "B"\n    value: "2"\n'
}

seeded = settings(derandomize=True, database=None, deadline=None)
AWKWARD = st.sampled_from(
    ["${IMAGE}", '"', "\\", "\n", "\x85", "\u2028", "\ufeff", " #", ": ", "  ", "\t", "{{"]
)
TEXT = st.lists(st.characters(exclude_categories=["Cs"]) | AWKWARD, max_size=12).map("".join)
ENV = st.dictionaries(TEXT, TEXT, min_size=1, max_size=4)


def render(text, key="pod.yaml", **values):
    return render_all([Template("configmaps[0]", "pod", key, True, text)], Values(**values), {})["pod"][key]


@each_case("render")
def test_each_recorded_case_gives_upstreams_bytes_or_a_named_difference(case):
    if case["name"] in REFUSED:
        with pytest.raises(InvalidInput, match=REFUSED[case["name"]]):
            render(case["template"], **case["inputs"])
    else:
        assert render(case["template"], **case["inputs"]) == CORRECTED.get(case["name"], case["output"])


@seeded
@given(ENV, st.integers(0, 10))
def test_any_environment_survives_rendering_and_parsing(env, indent):
    text = render(f"env:\n{' ' * indent}${{COMPUTED_ENV_VARS}}\n", env=env)

    for loader in (yaml.SafeLoader, yaml.CSafeLoader):
        pairs = [(entry["name"], entry["value"]) for entry in yaml.load(text, loader)["env"]]
        assert pairs == sorted(env.items(), key=lambda pair: pair[0].encode())


def test_every_character_survives_quoting():
    everything = "".join(chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code <= 0xDFFF)

    assert yaml.load(quote(everything), yaml.CSafeLoader) == everything


@seeded
@given(
    st.lists(TEXT | st.sampled_from([f"${{{name}}}" for name in (*OPTION_OF, "V", "OTHER")] + ["\n  "])),
    ENV,
    TEXT,
)
def test_the_size_is_known_exactly_before_rendering(pieces, env, value):
    template, values = "".join(pieces), Values("é", "op", env=env, variables={"V": value})
    size = len(Renderer(values, 10**9).render("pod", template).encode())

    Renderer(values, size).render("pod", template)
    with pytest.raises(InvalidInput, match=f"renders to {size} bytes"):
        Renderer(values, size - 1).render("pod", template)


def test_variables_share_the_one_pass():
    assert (
        render("${A} ${IMAGE} [${B}]", "a", image="${A}", variables={"A": "${IMAGE}", "B": ""})
        == "${IMAGE} ${A} []"
    )


def test_ipv6_addresses_are_ready_for_a_url():
    assert render("${LISTEN_ON_ALL_IPS} ${LOCALHOST_IP}", "a", ip_family="ipv6") == "[::] [::1]"


def test_a_small_template_that_would_fill_the_memory_is_refused():
    with pytest.raises(InvalidInput, match="renders to 100000000000 bytes"):
        render("${V}" * 100_000, variables={"V": "x" * 1_000_000})


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("a.yml", "a: [1"),
        ("a.YAML", "a: *b"),
        ("a.yaml", "a: {{ jinja }}"),
        ("a.yaml", "a: \x00"),
        ("a.yaml", "[" * 10**5),
        ("a.json", "{'a': 1}"),
        ("a.json", "[NaN]"),
        ("a.json", "[" * 10**6),
    ],
    ids=[
        "unclosed",
        "undefined alias",
        "Jinja",
        "control character",
        "deep YAML",
        "single quotes",
        "NaN",
        "deep JSON",
    ],
)
def test_a_rendering_that_does_not_parse_is_refused(key, text):
    with pytest.raises(InvalidInput, match=rf"configmaps\[0\] \(pod, key {key}\): its rendering"):
        render(text, key)


@pytest.mark.parametrize(
    ("key", "text"), [("a.yaml", "a: !Ref b\n---\nc: 2024-99-99\n"), ("a.conf", "a: [1"), ("yaml", "a: [1")]
)
def test_only_the_syntax_of_yaml_and_json_keys_is_judged(key, text):
    assert render(text, key) == text


def test_a_rendering_that_is_blank_is_refused_as_a_blank_template_is():
    with pytest.raises(InvalidInput, match="renders to blank text"):
        render("${POD}\n", variables={"POD": " "})
