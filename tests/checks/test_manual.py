"""The manual's links lead somewhere, and its examples name only options that exist."""

import re

import pytest
import yaml

from checks.collection import MODULES, ROLES, argument_spec
from testbed.examples import module_examples, page_examples
from testbed.paths import ROOT

PATTERNS = ("*.md", "docs/**/*.md", "roles/*/README.md")
PAGES = sorted(str(path.relative_to(ROOT)) for pattern in PATTERNS for path in ROOT.glob(pattern))


def module_calls(node):
    """Yields the module and the arguments of each of our tasks, however deep it lies."""
    if isinstance(node, list):
        for item in node:
            yield from module_calls(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            if str(key).startswith("reconcile.kube.") and isinstance(value, dict):
                yield key.removeprefix("reconcile.kube."), value
            else:
                yield from module_calls(value)


def unknown_options(arguments, spec):
    known = {alias: option for name, option in spec.items() for alias in (name, *option.get("aliases", ()))}
    for name, value in arguments.items():
        if name not in known:
            yield name
        elif "options" in known[name]:
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, dict):
                    yield from unknown_options(item, known[name]["options"])


def mistakes(document):
    return [
        (name, option)
        for name, args in module_calls(document)
        for option in unknown_options(args, argument_spec(name))
    ]


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\((?!\w+:)([^)]+)\)", (ROOT / page).read_text())
    assert [link for link in links if not leads_somewhere(link, ROOT / page)] == []


@pytest.mark.parametrize("name", ROLES)
def test_a_role_has_the_readme_that_galaxy_requires(name):
    assert f"roles/{name}/README.md" in PAGES


@pytest.mark.parametrize("page", [page for page in PAGES if "```yaml" in (ROOT / page).read_text()])
def test_examples_in_the_manual_use_real_options(page):
    # BaseLoader reads tags such as !vault as plain text.
    assert (
        mistakes([list(yaml.load_all(example.text, yaml.BaseLoader)) for example in page_examples(page)])
        == []
    )


@pytest.mark.parametrize("name", MODULES)
def test_examples_of_a_module_show_it_with_real_options(name):
    assert name in dict(module_calls(module_examples(name)))
    assert mistakes(module_examples(name)) == []


def test_the_readme_shows_the_catalog_that_the_demo_serves():
    (example,) = page_examples("README.md", "One file, four playbooks")
    assert example.data.items() <= yaml.safe_load((ROOT / "examples/cluster.yml").read_text()).items()


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES if page.startswith("docs/") and f"({page})" not in readme] == []
