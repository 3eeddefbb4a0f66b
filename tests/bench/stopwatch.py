"""Runs a command with its output on stderr, then prints its exit code, its seconds and the peak KiB of its
largest process.

This is a process of its own because a child's peak memory starts at its parent's, and the harness holds whole
clusters' objects.
"""

import os
import sys
import time

start = time.perf_counter()
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(pid, 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss)
