"""Private network, mount, process and cgroup namespaces, so that a kubelet neither sees nor
changes the host.
"""

import contextlib
import ctypes
import functools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from ..paths import ROOT
from ..programs import etcd_program, program

ADDRESS = "10.88.0.1"
POD_RANGE = "10.88.0.0/16"
SERVICE_RANGE = "10.96.0.0/16"
BRIDGE = "pods0"
CNI_PLUGINS = "/usr/lib/cni"

_MARK = Path("/run/testbed-sandbox")
_PROGRAMS = (
    "busybox",
    "containerd",
    "docker-registry",
    "ip",
    "nft",
    "runc",
    "setpriv",
    "unshare",
    f"{CNI_PLUGINS}/bridge",
)
_UNSHARE = (
    "unshare",
    "--net",
    "--mount",
    "--uts",
    "--ipc",
    "--pid",
    "--fork",
    "--mount-proc",
    "--kill-child",
)
_CGROUPS = Path("/sys/fs/cgroup")
_CGROUP_PREFIX = "testbed-node-"
# The kubelet sets these for the whole machine unless it finds them set.
_KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def inside():
    return _MARK.exists()


@functools.cache
def obstacle():
    """Why no node can run on this machine, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "a node needs root on Linux"
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        return f"a node needs {', '.join(missing)}; `make node-packages` installs them"
    trial = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True)
    return f"a node needs namespaces of its own ({trial.stderr.strip()})" if trial.returncode else None


def run(command):
    """Runs `command` in a new sandbox, or plainly if there is an obstacle.

    Returns its exit code once nothing of it is left.
    """
    if obstacle() or inside():
        return subprocess.call(command)
    program("kubelet")  # Nothing can be downloaded inside.
    etcd_program("3.5")
    search_path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    init = [sys.executable, "-m", __spec__.name, str(os.getpid()), *command]
    with subprocess.Popen(
        ["setpriv", "--pdeathsig=KILL", *_UNSHARE, *init], env={**os.environ, "PYTHONPATH": search_path}
    ) as child:
        # Ctrl-C reaches the command too, which decides when to end.
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        code = child.wait()
    signal.signal(signal.SIGINT, interrupt)
    _remove_unused_cgroups()
    return code


def reenter():
    """Starts this program again inside a sandbox, and exits with it.

    Returns only inside one, or if there is an obstacle.
    """
    if not inside() and not obstacle():
        sys.exit(run([sys.executable, *sys.orig_argv[1:]]))


def _cgroup_parents():
    """Maps the controllers of each cgroup hierarchy ("" on cgroup v2) to the folder in which ours is made."""
    if (_CGROUPS / "cgroup.controllers").exists():
        return {"": _CGROUPS}  # On v2, a cgroup that holds processes cannot pass controllers on.
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {
        names: _CGROUPS / names.removeprefix("name=") / path.lstrip("/") for _, names, path in lines if names
    }


def _remove_unused_cgroups():
    """Removes ours, and any that a killed run left."""
    for parent in _cgroup_parents().values():
        for cgroup in parent.glob(f"{_CGROUP_PREFIX}*"):
            owner = int(cgroup.name.removeprefix(_CGROUP_PREFIX))
            if owner == os.getpid() or not Path(f"/proc/{owner}").exists():
                for folder, _, _ in os.walk(cgroup, topdown=False):
                    with contextlib.suppress(OSError):
                        os.rmdir(folder)


def _shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


def _join_cgroup(cgroup):
    cgroup.mkdir(exist_ok=True)
    for name in ("cpuset.cpus", "cpuset.mems"):
        if (cgroup / name).exists() and (cgroup.parent / name).exists():
            (cgroup / name).write_text((cgroup.parent / name).read_text())
    (cgroup / "cgroup.procs").write_text("0")


def _isolate_cgroups(owner):
    """Makes a new cgroup look like the root, so that containers' cgroups are made below it."""
    parents = _cgroup_parents()
    for parent in parents.values():
        _join_cgroup(parent / f"{_CGROUP_PREFIX}{owner}")
    clone_newcgroup = 0x02000000
    if ctypes.CDLL(None, use_errno=True).unshare(clone_newcgroup):
        raise OSError(ctypes.get_errno(), "cannot make a cgroup namespace")
    _shell(f"umount --recursive {_CGROUPS}; mount -t sysfs -o ro sysfs /sys")
    if "" in parents:
        _shell(f"mount -t cgroup2 cgroup {_CGROUPS}")
        _join_cgroup(_CGROUPS / "init")
        _shell(f"cd {_CGROUPS}; sed 's/[^ ]*/+&/g' cgroup.controllers > cgroup.subtree_control")
        return
    _shell(f"mount -t tmpfs cgroups {_CGROUPS}")
    for names in parents:
        folder = _CGROUPS / names.removeprefix("name=")
        _shell(f"mkdir {folder}; mount -t cgroup -o {'none,' if '=' in names else ''}{names} cgroup {folder}")


def _cover(path, text):
    """Puts a private file in the place of `path`."""
    private = _MARK / Path(path).name
    private.write_text(text)
    _shell(f"mount --bind {private} {path}")


def _isolate_files():
    _shell("for folder in /run /var/lib /var/log /dev/shm; do mount -t tmpfs private $folder; done")
    _MARK.mkdir()
    resolver = Path("/etc/resolv.conf").resolve()
    if resolver.is_relative_to("/run"):
        resolver.parent.mkdir(parents=True, exist_ok=True)
        resolver.touch()
    _cover(resolver, "nameserver 127.0.0.1\n")
    _cover("/etc/hosts", f"127.0.0.1 localhost\n{ADDRESS} {os.uname().nodename}\n")
    _shell("for folder in /proc/sys/vm /proc/sys/kernel; do mount --bind -o ro $folder $folder; done")
    for name, value in _KERNEL_SETTINGS.items():
        _cover(f"/proc/sys/{name}", f"{value}\n")
    _shell("mount --make-rshared /")


def _make_network():
    # A bridge with no address of its own takes a pod's, and changes it when that pod goes.
    _shell(f"""
        ip link set lo up
        ip link add {BRIDGE} address 02:00:00:00:00:01 type bridge
        ip address add {ADDRESS}/16 dev {BRIDGE}
        ip link set {BRIDGE} up
        ip route add {SERVICE_RANGE} dev {BRIDGE}
    """)


def _init(owner, *command):
    """Process 1 of the sandbox. When it ends, the kernel ends everything else there."""
    if os.getpid() != 1:
        sys.exit("Use `python -m testbed.node COMMAND...`")
    _isolate_cgroups(owner)
    _isolate_files()
    _make_network()
    child = subprocess.Popen(command)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_init(*sys.argv[1:]))
