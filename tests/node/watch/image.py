"""The image of deploy/watch/Dockerfile, put together without a container engine.

This machine's Python stands in for the base image, and its installed packages for `pip install`.
"""

import importlib.metadata
import importlib.util
import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from packaging.requirements import Requirement

from testbed.node import images
from testbed.paths import ROOT

PYTHON = os.path.realpath(sys.executable)
# Large, and never loaded.
UNUSED = re.compile(r"/python3[.\d]+/(test|idlelib|config-[^/]+)/|/ansible_test/|\.opt-\d\.pyc$")


def build():
    files, config, requirements = {}, {}, []
    home, packages = map(images.in_image, (sys.base_prefix, sysconfig.get_path("purelib")))
    env = [f"PYTHONHOME={home}", f"PYTHONPATH={packages}", "PATH=/bin"]
    for line in (ROOT / "deploy/watch/Dockerfile").read_text().splitlines():
        match line.split():
            case ["COPY", source, destination]:
                files |= {
                    str(destination / path.relative_to(ROOT / source)): path for path in _files(ROOT / source)
                }
            case ["RUN", "pip", "install", "--no-cache-dir", "--requirement", path, *names]:
                requirements = [*names, *re.findall(r"^[^#\s]+", files[path].read_text(), re.MULTILINE)]
            case ["ENV", *pairs]:
                env += pairs
            case ["USER", user]:
                config["User"] = user
            case ["WORKDIR", folder]:
                config["WorkingDir"] = folder
            case ["ENTRYPOINT", *words]:
                config["Entrypoint"] = json.loads(" ".join(words))
    base = images.Image((*images.busybox().layers, _python_with(requirements)), {})
    return base.plus(files, Env=env, **config)


def _python_with(requirements):
    stdlib = [
        path for path in _files(Path(sysconfig.get_path("stdlib"))) if "site-packages" not in path.parts
    ]
    paths = {Path(PYTHON), *stdlib, *_files(Path("/usr/lib/locale/C.utf8")), *_installed(requirements)}
    paths = {path for path in paths if not UNUSED.search(str(path)) and path.is_file()}
    linked = subprocess.run(
        ["ldd", PYTHON, *(path for path in paths if path.suffix == ".so")], capture_output=True, text=True
    )
    paths.update(map(Path, re.findall(r"(/\S+) \(0x", linked.stdout)))
    script = Path(sys.executable).with_name("ansible-playbook").read_text().partition("\n")[2]
    files = {images.in_image(os.path.normpath(path)): path for path in sorted(paths)}
    python = images.in_image(PYTHON)
    return images.layer({**files, "/bin/ansible-playbook": f"#!{python}\n{script}"}, {"/bin/python3": python})


def _files(path):
    return [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]


def _installed(requirements):
    """The files of these packages and of all that they require."""
    waiting, seen = list(map(Requirement, requirements)), set()
    while waiting:
        wanted = waiting.pop()
        if wanted.name in seen or (wanted.marker and not wanted.marker.evaluate({"extra": ""})):
            continue
        seen.add(wanted.name)
        package = importlib.metadata.distribution(wanted.name)
        assert package.version in wanted.specifier, f"the tests have {package.version}, and not {wanted}"
        waiting += map(Requirement, package.requires or ())
        for file in package.files:
            yield file.locate()
            if file.suffix == ".py":
                yield Path(importlib.util.cache_from_source(file.locate()))
