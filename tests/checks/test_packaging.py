"""The collection as users get it: from a tarball, or from a git URL."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import ansible_test
import pytest
import yaml

from checks.collection import MODULES
from testbed.manifests import secret, secret_text
from testbed.paths import ROOT

REQUIRED = {
    "MANIFEST.json",
    "FILES.json",
    "LICENSE",
    "README.md",
    "CHANGELOG.md",
    "docs",
    "meta",
    "plugins",
    "roles",
}
OPTIONAL = {"deploy", "examples", "playbooks", "requirements.txt"}
# ansible-test downloads the tools for these on each run. validate-modules and pep8 have tests of their own
# below, and ruff, mypy, ansible-lint and antsibull-docs cover the rest.
ONLINE_SANITY = [
    "ansible-doc",
    "changelog",
    "import",
    "pep8",
    "pylint",
    "runtime-metadata",
    "validate-modules",
    "yamllint",
]
SANITY = Path(ansible_test.__file__).parent / "_util/controller/sanity"


def run(*command, cwd=ROOT):
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, collections):
    run(
        "ansible-galaxy",
        "collection",
        "install",
        "--force",
        "--collections-path",
        collections,
        source,
        cwd=collections,
    )
    return collections


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    output = tmp_path_factory.mktemp("tarball")
    run("ansible-galaxy", "collection", "build", "--output-path", output)
    return next(output.glob("reconcile-kube-*.tar.gz"))


@pytest.fixture(scope="module")
def from_tarball(tarball, tmp_path_factory):
    return install(tarball, tmp_path_factory.mktemp("from-tarball"))


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """Installs from a repository of the working tree, so that uncommitted changes are tested too."""
    repository = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).exists():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    for arguments in (["init"], ["add", "."], ["commit", "--message=Snapshot"]):
        run(
            "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments, cwd=repository
        )
    return install(f"git+file://{repository}", tmp_path_factory.mktemp("from-git"))


def test_the_tarball_holds_only_what_users_need(tarball):
    with tarfile.open(tarball) as archive:
        paths = [Path(name) for name in archive.getnames()]
    assert {path.parts[0] for path in paths} - OPTIONAL == REQUIRED
    assert [path for path in paths if "__pycache__" in path.parts] == []


@pytest.mark.parametrize("installed", ["from_tarball", "from_git"])
def test_the_installed_collection_runs_the_main_job(request, installed, api, namespace, playbook):
    source, by_role, by_module = namespace.many(3)
    api.add(secret(source, "regcred", {"token": "one"}))

    def rules(team):
        return [
            {
                "kind": "Secret",
                "source": {"namespace": source, "name": "regcred"},
                "destination": {"namespaces": [team]},
            }
        ]

    tasks = [
        {
            "import_role": {"name": "reconcile.kube.resource_sync"},
            "vars": {"resource_sync_rules": rules(by_role)},
        },
        {
            "reconcile.kube.resource_sync": {"rules": rules(by_module)},
            "vars": {"reconcile_kube_in_process": False},
        },
    ]
    only_there = {
        "ANSIBLE_COLLECTIONS_PATH": request.getfixturevalue(installed),
        "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "false",
    }
    result = playbook(tasks, env=only_there)
    assert result.rc == 0, result
    for team in (by_role, by_module):
        assert secret_text(api.get(f"/api/v1/namespaces/{team}/secrets/regcred")) == {"token": "one"}


def test_offline_sanity_checks_pass(from_tarball):
    # replace-urlopen looks for urllib's function, and mistakes urllib3's method of that name for it.
    skips = [f"--skip-test={name}" for name in (*ONLINE_SANITY, "replace-urlopen")]
    python = f"--python={sysconfig.get_python_version()}"
    collection = from_tarball / "ansible_collections/reconcile/kube"
    run("ansible-test", "sanity", "--local", python, *skips, cwd=collection)


def validate_modules(collections):
    """The errors that ansible-test's validate-modules finds, by file."""
    collection = collections / "ansible_collections/reconcile/kube"
    version = yaml.safe_load((ROOT / "galaxy.yml").read_text())["version"]
    script = [sys.executable, SANITY / "validate-modules/validate.py", "--format=json", "--arg-spec"]
    script += ["--collection", "ansible_collections/reconcile/kube", f"--collection-version={version}"]
    env, found = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(collections)}, {}
    for kind, pattern in {"module": "plugins/modules/*.*", "lookup": "plugins/lookup/*.py"}.items():
        files = [path.relative_to(collection) for path in collection.glob(pattern)]
        command = [*script, f"--plugin-type={kind}", *files]
        done = subprocess.run(command, cwd=collection, env=env, capture_output=True, text=True)
        assert done.stdout, done.stderr
        for path, report in json.loads(done.stdout).items():
            if problems := report["errors"]:
                found[Path(path).name] = {problem["code"]: problem["msg"] for problem in problems}
    return found


def test_validate_modules_finds_nothing(from_tarball):
    assert not (found := validate_modules(from_tarball)), json.dumps(found, indent=2)


def test_validate_modules_sees_the_real_arguments(from_tarball, tmp_path):
    shutil.copytree(from_tarball, tmp_path, dirs_exist_ok=True)
    module = tmp_path / "ansible_collections/reconcile/kube/plugins/modules/cluster_operator_status.py"
    module.write_text(module.read_text().replace("default: skip", "default: fail"))
    assert "doc-default-does-not-match-spec" in validate_modules(tmp_path)[module.name]


def test_pep8_passes_with_the_settings_of_ansible_test(from_tarball):
    lines = (SANITY / "pep8/current-ignore.txt").read_text().splitlines()
    ignored = ",".join(line for line in lines if line and not line.startswith("#"))
    run(sys.executable, "-m", "pycodestyle", "--max-line-length=160", f"--ignore={ignored}", from_tarball)


def test_ansible_doc_lists_only_the_public_modules():
    listed = json.loads(run("ansible-doc", "--list", "--json", "reconcile.kube"))
    # One private module runs on a node, so it must be a Python file. ansible-doc lists all of those.
    assert sorted(listed) == [f"reconcile.kube.{name}" for name in ("_static_pod_manifest", *MODULES)]


def test_antsibull_docs_accepts_the_documentation(from_tarball):
    collection = from_tarball / "ansible_collections/reconcile/kube"
    run("antsibull-docs", "lint-collection-docs", "--plugin-docs", "--skip-rstcheck", collection)


def test_the_docsite_names_pages_that_exist():
    pages = re.findall(r"``([\w/-]+\.md)``", (ROOT / "docs/docsite/rst/guide_manual.rst").read_text())
    assert pages and [page for page in pages if not (ROOT / page).is_file()] == []
