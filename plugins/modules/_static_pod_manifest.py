#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _static_pod_manifest
short_description: Keep, replace and restore a static pod's manifest on its node (private)
version_added: 0.2.0
description:
  - Private to the role C(reconcile.kube.static_pod_rollout), and may change in any release.
  - The kubelet runs every file in its manifests folder, so old manifests are kept in the folder
    C(reconcile-kube) beside that one.
author: The reconcile.kube maintainers (!UNKNOWN)
options:
  step:
    description:
      - V(read) returns the manifest, and V(log) the end of the pod's newest log file.
      - V(install) keeps the manifest and replaces it.
      - V(confirm) accepts the new one, and V(restore) undoes it.
    type: str
    choices: [read, install, confirm, restore, log]
    required: true
  dest:
    description: The manifest's path.
    type: str
    required: true
  digest:
    description: The digest that the manifest must still have for a step to change anything.
    type: str
  content:
    description: The manifest to install.
    type: str
  pod:
    description: The pod whose log to read, as C(NAMESPACE_NAME).
    type: str
  container:
    description: The container whose log to read. By default the one that wrote last.
    type: str
"""

EXAMPLES = r"""
- name: Read the manifest
  reconcile.kube._static_pod_manifest:
    step: read
    dest: /etc/kubernetes/manifests/etcd.yaml
"""

RETURN = r"""
text:
  description: The manifest, or null if there is none.
  returned: from V(read)
  type: str
digest:
  description: The manifest's SHA-256.
  returned: from V(read) and V(install)
  type: str
kept:
  description: The manifest that V(restore) would put back, or null once this one is confirmed.
  returned: from V(read)
  type: str
lines:
  description: The last lines of the log.
  returned: from V(log)
  type: list
  elements: str
restarts:
  description: How often the container had been restarted before it wrote that log.
  returned: from V(log)
  type: int
"""

import hashlib
import os
from collections import deque
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

MAX_BYTES = 4 << 20
LOG_LINES, MAX_LOG_LINE = 20, 400
POD_LOGS = Path("/var/log/pods")


class ManifestError(Exception):
    pass


class Manifest:
    """Each step leaves the files in a state that the next run can go on from, wherever it is killed.

    The old manifest is kept under a name that has the new one's digest. So it counts only while that very
    manifest is in place, and never undoes a later edit by someone else.
    """

    def __init__(self, dest: str) -> None:
        self._path = Path(dest)
        self._backups = self._path.parent.resolve().parent / "reconcile-kube"
        if not self._path.parent.is_dir():
            raise ManifestError(f"{self._path.parent} is not a folder.")
        self._content = _read(self._path)
        self.digest = _digest(self._content)
        self._kept = _read(self._kept_for(self.digest))

    def describe(self) -> dict[str, str | None]:
        text, kept = (
            None if data is None else data.decode(errors="replace") for data in (self._content, self._kept)
        )
        return {"text": text, "digest": self.digest, "kept": kept}

    def install(self, content: bytes) -> str:
        self._backups.mkdir(mode=0o700, exist_ok=True)
        # If the present manifest was never confirmed, the one to go back to is still the one before it.
        _write(self._kept_for(_digest(content)), self._content or b"" if self._kept is None else self._kept)
        _write(self._path, content)
        return _digest(content)

    def confirm(self) -> None:
        if self._kept is not None:
            self._kept_for(self.digest).replace(self._backups / f"{self._path.name}.previous")
        self._remove_kept()

    def restore(self) -> None:
        if self._kept is None:
            raise ManifestError(f"{self._backups} has no manifest to go back to.")
        if self._kept:
            _write(self._path, self._kept)
        else:
            self._path.unlink()
        self._remove_kept()

    def _kept_for(self, digest: str) -> Path:
        return self._backups / f"{self._path.name}.before-{digest}"

    def _remove_kept(self) -> None:
        for path in self._backups.glob("*.before-*"):
            if path.name.rpartition(".before-")[0] == self._path.name:
                path.unlink()


def _digest(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()


def _read(path: Path) -> bytes | None:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ManifestError(f"{path} is larger than {MAX_BYTES >> 20} MiB, so it is no pod's manifest.")
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _write(path: Path, content: bytes) -> None:
    # A rename is atomic only within one file system. The kubelet ignores a name that starts with a dot.
    temporary = path.with_name(f".{path.name}.new")
    temporary.unlink(missing_ok=True)
    with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    temporary.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def read_log(dest: str, pod: str, container: str) -> dict[str, object]:
    """The end of the newest log of a container that was started after the manifest was written."""
    installed_at = Path(dest).stat().st_mtime
    logs = [
        path
        for path in POD_LOGS.glob(f"{pod}_*/{container or '*'}/[0-9]*.log")
        if path.parent.stat().st_mtime >= installed_at and path.stat().st_size
    ]
    if not logs:
        return {"lines": [], "restarts": 0}
    newest = max(logs, key=lambda path: path.stat().st_mtime)
    with newest.open(errors="replace") as stream:
        # The container runtime puts a time, a stream and a flag before each line.
        texts = (line.rstrip("\n").split(" ", 3)[-1][:MAX_LOG_LINE] for line in stream)
        return {"lines": list(deque(filter(str.strip, texts), LOG_LINES)), "restarts": int(newest.stem)}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "step": {
                "type": "str",
                "required": True,
                "choices": ["read", "install", "confirm", "restore", "log"],
            },
            "dest": {"type": "str", "required": True},
            "digest": {"type": "str"},
            "content": {"type": "str", "no_log": True},
            "pod": {"type": "str"},
            "container": {"type": "str"},
        },
        supports_check_mode=True,
    )
    step, dest = module.params["step"], module.params["dest"]
    try:
        if step == "log":
            module.exit_json(**read_log(dest, module.params["pod"], module.params["container"]))
        manifest = Manifest(dest)
        if step == "read":
            module.exit_json(**manifest.describe())
        if manifest.digest != module.params["digest"]:
            raise ManifestError(f"Someone else has changed {dest} during this run, so it is left as it is.")
        if module.check_mode:
            module.exit_json(changed=True)
        if step == "install":
            module.exit_json(changed=True, digest=manifest.install(module.params["content"].encode()))
        (manifest.confirm if step == "confirm" else manifest.restore)()
        module.exit_json(changed=True)
    except (ManifestError, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
