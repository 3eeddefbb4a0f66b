"""Unpacks released versions of the collection from the git history, so that tests can run them."""

import io
import shutil
import subprocess
import tarfile

from .paths import ROOT
from .programs import installing

# One commit for each version of the format in which we store things in a cluster.
RELEASES = {"0.1.0": "cf0b7b9"}


def released_collections(version):
    """A folder for ANSIBLE_COLLECTIONS_PATH that holds this version of the collection."""
    commit = RELEASES[version]
    with installing(f"release-{version}", commit) as (folder, needed):
        if needed:
            shutil.rmtree(folder, ignore_errors=True)
            archive = subprocess.run(
                ["git", "archive", commit], cwd=ROOT, capture_output=True, check=True
            ).stdout
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(folder / "ansible_collections/reconcile/kube", filter="data")
    return folder


def released_source(version):
    """The root of this version's files."""
    return released_collections(version) / "ansible_collections/reconcile/kube"
