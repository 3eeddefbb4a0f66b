"""Installs programs from conda-forge, with no need for conda, a newer etcd from Debian, and Python packages
under .build/.
"""

import asyncio
import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from .paths import BUILD

KUBERNETES = os.environ.get("RECONCILE_KUBE_KUBERNETES", "1.34.3")
# The etcd that the gate is tested against. The API servers always store their objects in 3.4.
ETCD = os.environ.get("RECONCILE_KUBE_ETCD", "3.4")
DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


@contextmanager
def installing(name, contents):
    """Yields .build/NAME and whether it has yet to be given `contents`. Concurrent callers take turns."""
    prefix = BUILD / name
    stamp = BUILD / f"{name}.installed"
    BUILD.mkdir(exist_ok=True)
    with stamp.open("a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        needed = record.read() != repr(contents) or not prefix.exists()
        yield prefix, needed
        if needed:
            record.truncate(0)
            record.write(repr(contents))


def conda_bin(name, *specs):
    """The bin folder of an environment that holds `specs`, installed on first use."""
    with installing(name, specs) as (prefix, needed):
        if needed:
            print(f"Installing {', '.join(specs)}", flush=True)
            asyncio.run(_install(prefix, specs))
    return prefix / "bin"


async def _install(prefix, specs):
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def pip_install(*arguments, python=sys.executable):
    uv = Path(sys.executable).with_name("uv")
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *arguments], check=True
    )


def python_packages(name, *arguments):
    """A folder for PYTHONPATH that holds what `pip install ARGUMENTS` installs."""
    with installing(name, arguments) as (folder, needed):
        if needed:
            shutil.rmtree(folder, ignore_errors=True)
            pip_install("--target", folder, *arguments)
    return folder


def program(name, version=KUBERNETES):
    """The path of etcd, etcdctl, kubectl, kubelet or a kube-* program."""
    specs = (f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd=3.4.16")
    return conda_bin(f"kubernetes-{version}", *specs) / name


def etcd_program(version=ETCD):
    if version == "3.4":
        return program("etcd")
    if version != "3.5":
        raise ValueError(f"The tests run etcd 3.4 or 3.5, not {version}.")
    # conda-forge ends at 3.4.
    return debian_package("etcd-3.5", "trixie", "etcd-server") / "usr/bin/etcd"


def debian_package(name, suite, package):
    """The folder into which one package of another Debian release is unpacked.

    It needs no root, and leaves apt's state alone.
    """
    with installing(name, (suite, package)) as (prefix, needed), tempfile.TemporaryDirectory() as scratch:
        if needed:
            print(f"Installing {package} from Debian {suite}", flush=True)
            Path(scratch, "sources.list").write_text(
                f"deb [signed-by={DEBIAN_KEYRING}] {_debian_mirror()} {suite} main\n"
            )
            for folder in ("lists/partial", "parts", "cache"):
                Path(scratch, folder).mkdir(parents=True)
            places = {
                "Etc::SourceList": "sources.list",
                "Etc::SourceParts": "parts",
                "State::Lists": "lists",
                "Cache": "cache",
            }
            options = [f"--option=Dir::{key}={scratch}/{place}" for key, place in places.items()]
            for command in (["update", "--error-on=any"], ["download", package]):
                subprocess.run(["apt-get", "-qq", *options, *command], cwd=scratch, check=True)
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run(["dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), prefix], check=True)
    return prefix


def _debian_mirror():
    """The one from which this machine takes its own release."""
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    query = [
        "apt-get",
        "indextargets",
        "--no-release-info",
        "--format=$(REPO_URI)",
        f"Release: {release}",
        "Component: main",
    ]
    mirrors = subprocess.run(query, check=True, capture_output=True, text=True).stdout.split()
    if not mirrors:
        raise RuntimeError(
            f"apt has no source for Debian {release}, so there is no mirror to take a package from."
        )
    return mirrors[0]


if __name__ == "__main__":
    program("etcd")
