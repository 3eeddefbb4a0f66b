"""Container images, assembled as tar files from this machine's busybox and Python, since a node can download
none.
"""

import functools
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

BEHAVIOURS = ("serve", "crash", "never-listen", "not-serving", "out-of-memory")

_STAND_IN = Path(__file__).with_name("stand_in_catalog.py")
_PYTHON = os.path.realpath(sys.executable)
# gRPC imports much of itself on first use, so this makes a call before it looks.
_LIST_MODULES = """
import json, runpy, sys, encodings.idna, locale, shutil
program = runpy.run_path(sys.argv[1])
server, port = program["start_server"]("127.0.0.1:0", [])
program["is_serving"](port)
modules = list(sys.modules.values())
files = [getattr(module, name, None) for module in modules for name in ("__file__", "__cached__")]
print(json.dumps({"files": [*filter(None, files)], "path": sys.path}))
"""
_COPY_CONTENT = """#!/bin/sh -e
for argument; do
    case $argument in
        --*.from=*) from=${argument#*=} ;;
        --*.to=*) rm -rf "${argument#*=}"; cp -r "$from" "${argument#*=}" ;;
    esac
done
"""


@dataclass(frozen=True)
class Blob:
    data: bytes

    @functools.cached_property
    def digest(self):
        return f"sha256:{hashlib.sha256(self.data).hexdigest()}"


@dataclass(frozen=True)
class Image:
    layers: tuple
    config: dict

    def plus(self, files, **config):
        return Image((*self.layers, layer(files)), {**self.config, **config})


def layer(files=None, links=None, writable=()):
    """`files` maps a path in the image to its text, or to the Path of a file to copy.

    `writable` lists empty folders.
    """
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:

        def add(path, data=b"", **attributes):
            entry = tarfile.TarInfo(path.lstrip("/"))
            for name, value in {"mode": 0o755, "size": len(data), **attributes}.items():
                setattr(entry, name, value)
            archive.addfile(entry, io.BytesIO(data))

        for path, content in (files or {}).items():
            if isinstance(content, Path):
                add(
                    path, content.read_bytes(), mtime=int(content.stat().st_mtime)
                )  # Python's bytecode is valid for one mtime.
            else:
                add(path, content.encode())
        for path, target in (links or {}).items():
            add(path, type=tarfile.SYMTYPE, linkname=target)
        for path in writable:
            add(path, type=tarfile.DIRTYPE, mode=0o1777)
    return Blob(buffer.getvalue())


def _output(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


@functools.cache
def busybox():
    applets = set(_output("busybox", "--list").split()) - {"busybox"}
    files = {"/bin/busybox": Path(shutil.which("busybox"))}
    links = {f"/bin/{name}": "busybox" for name in sorted(applets)}
    return Image((layer(files, links, writable=["/tmp", "/work"]),), {"Env": ["PATH=/bin"], "Cmd": ["sh"]})


def pause():
    script = "trap exit TERM INT; sleep 2147483647 & wait"
    return Image(busybox().layers, {"Entrypoint": ["/bin/sh", "-c", script], "User": "65535"})


def in_image(path):
    """Our pods mount a volume on /tmp, which would hide the packages of a checkout there."""
    return f"/opt{path}" if path.startswith("/tmp/") else path


@functools.cache
def stand_in():
    """Has opm, configmap-server, grpc_health_probe and copy-content, and only the part of Python that they
    load.
    """
    used = json.loads(_output(sys.executable, "-I", "-c", _LIST_MODULES, _STAND_IN))
    paths = {path for path in [_PYTHON, *used["files"]] if os.path.isfile(path)}
    libraries = _output("ldd", _PYTHON, *(path for path in paths if path.endswith(".so")))
    paths.update(re.findall(r"(/\S+) \(0x", libraries))
    files = {in_image(os.path.normpath(path)): Path(path) for path in sorted(paths)}
    script = f"#!{in_image(_PYTHON)} -SB\n{_STAND_IN.read_text()}"
    files.update({f"/bin/{name}": script for name in ("opm", "configmap-server", "grpc_health_probe")})
    environment = [
        "PATH=/bin",
        f"PYTHONHOME={in_image(sys.base_prefix)}",
        f"PYTHONPATH={':'.join(map(in_image, used['path']))}",
        "PYTHONUTF8=1",
    ]
    config = {
        "Env": environment,
        "User": "1001",
        "WorkingDir": "/work",
        "Entrypoint": ["/bin/opm"],
        "Cmd": [],
    }
    return busybox().plus({**files, "/bin/copy-content": _COPY_CONTENT}, **config)


def configmap_server():
    real = os.environ.get("RECONCILE_KUBE_CONFIGMAP_SERVER")
    return stand_in().plus({"/bin/configmap-server": Path(real)}) if real else stand_in()


def opm():
    real = os.environ.get("RECONCILE_KUBE_OPM")
    return stand_in().plus({"/bin/opm": Path(real)}) if real else stand_in()


def catalog(packages, behaviour="serve", delay=0):
    """A catalog image with its content in /configs and its cache in /tmp/cache, as is usual."""
    assert behaviour in BEHAVIOURS, behaviour
    content = json.dumps({"packages": list(packages), "behaviour": behaviour, "delay": delay})
    files = {"/configs/stand-in.json": content, "/tmp/cache/digest": ""}
    return stand_in().plus(files, Cmd=["serve", "/configs", "--cache-dir=/tmp/cache"])
