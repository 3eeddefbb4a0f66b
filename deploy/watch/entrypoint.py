"""A container's first process. It runs its arguments, passes signals on, and ends after the last process.

A container is killed when its first process ends. ansible-playbook ends at once on SIGTERM, while its worker
still has to finish a write and release the Lease. An init such as tini would not wait for that worker.
"""

import os
import signal
import sys
from contextlib import suppress

playbook = os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:])


def pass_on(number: int, _frame: object) -> None:
    with suppress(ProcessLookupError):
        os.kill(playbook, number)


signal.signal(signal.SIGTERM, pass_on)
signal.signal(signal.SIGINT, pass_on)
with suppress(ChildProcessError):
    while True:
        pid, status = os.wait()
        if pid == playbook:
            code = os.waitstatus_to_exitcode(status)
sys.exit(code if code >= 0 else 128 - code)
