"""Ansible runs this once, before it imports an action plugin of ours and before it forks."""

from __future__ import annotations

import gc
import sys

from ..plugin_utils.bytecode import OurFiles

sys.meta_path.insert(0, OurFiles)
# Each garbage collection would otherwise walk all of Ansible, and copy its pages in a worker.
gc.freeze()
