"""Installs programs from conda-forge under .build/, with no need for conda."""

import asyncio
import fcntl
import os
from contextlib import contextmanager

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


def program(name, version=KUBERNETES):
    """The path of etcd, etcdctl, kubectl, kubelet or a kube-* program."""
    specs = (f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd=3.4.16")
    return conda_bin(f"kubernetes-{version}", *specs) / name


if __name__ == "__main__":
    program("etcd")
