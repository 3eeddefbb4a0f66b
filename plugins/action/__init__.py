from __future__ import annotations

import sys

from ..plugin_utils.bytecode import OurFiles

sys.meta_path.insert(0, OurFiles)
