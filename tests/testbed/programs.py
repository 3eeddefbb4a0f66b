"""Installs programs from conda-forge, with no need for conda, and Python packages under .build/."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from .paths import BUILD

KUBERNETES = os.environ.get("RECONCILE_KUBE_KUBERNETES", "1.34.3")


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
    subprocess.run([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *arguments], check=True)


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


if __name__ == "__main__":
    program("etcd")
