"""A real sshd on the sandbox's loopback, with one unprivileged user who may use sudo.

The programs, the user and the sudo rule exist only in the server's own mount namespace.
"""

import socket
import subprocess

from ..paths import BUILD
from ..processes import Server, free_port

UNPACKED = BUILD / "sshd"  # By install-packages.sh.
USER = "deploy"

_START = """
cd {folder}
mkdir etc etc.work usr usr.work
mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc.work private /etc
cp -a {unpacked}/usr/. usr
chmod u+s usr/bin/sudo
mount -t overlay -o lowerdir=/usr,upperdir=usr,workdir=usr.work private /usr
cp {unpacked}/etc/pam.d/sudo /etc/pam.d
echo "127.0.0.1 localhost $(hostname)" > /etc/hosts
grep -q ^sshd: /etc/passwd || echo sshd:x:4241:65534::/run/sshd:/bin/false >> /etc/passwd
echo {user}:x:4242:65534::{folder}/home:/bin/sh >> /etc/passwd
echo '{user}:*:20000::::::' >> /etc/shadow
echo '{user} ALL=(root) NOPASSWD: ALL' > /etc/sudoers
install -d -o {user} home
mkdir -p /run/sshd
{mounts}
exec /usr/sbin/sshd -D -e -f {folder}/sshd_config
"""


class Sshd:
    """`folder` must lie in the sandbox's own /var/lib. `mounts` maps a path in its sessions to a folder."""

    def __init__(self, folder, mounts):
        folder.mkdir()
        self.port = free_port()
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/user.pub\nAllowUsers {USER}\nPasswordAuthentication no\n"
            "Subsystem sftp internal-sftp\n"
        )
        binds = "\n".join(f"mkdir -p {path}; mount --bind {source} {path}" for path, source in mounts.items())
        script = _START.format(folder=folder, unpacked=UNPACKED, user=USER, mounts=binds)
        self.log = folder / "sshd.log"
        self._server = Server(["unshare", "--mount", "sh", "-ec", script], self.log)
        self.host_variables = {
            "ansible_connection": "ssh",
            "ansible_host": "127.0.0.1",
            "ansible_port": self.port,
            "ansible_user": USER,
            "ansible_ssh_private_key_file": str(folder / "user"),
            "ansible_ssh_common_args": f"-F none -o UserKnownHostsFile={folder}/known_hosts",
            "ansible_control_path_dir": str(folder),
            "ansible_python_interpreter": "/usr/bin/python3",
        }

    def start(self):
        self._server.start().wait_until(self._listens)

    def stop(self):
        self._server.stop()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
