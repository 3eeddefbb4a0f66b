"""The collection as users get it: from a tarball, or from a git URL."""

import shutil
import subprocess
import sysconfig
import tarfile
from pathlib import Path

import pytest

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
# These install their tools from Ansible's own servers. ruff, mypy, ansible-lint, antsibull-docs and test_arguments.py stand in.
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
    skips = [f"--skip-test={name}" for name in ONLINE_SANITY]
    python = f"--python={sysconfig.get_python_version()}"
    collection = from_tarball / "ansible_collections/reconcile/kube"
    run("ansible-test", "sanity", "--local", python, *skips, cwd=collection)


def test_antsibull_docs_accepts_the_documentation(from_tarball):
    collection = from_tarball / "ansible_collections/reconcile/kube"
    run("antsibull-docs", "lint-collection-docs", "--plugin-docs", "--skip-rstcheck", collection)
