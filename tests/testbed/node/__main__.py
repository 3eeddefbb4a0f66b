"""`python -m testbed.node COMMAND...` runs a command where it can start a Node."""

import sys

from . import sandbox

if not sys.argv[1:]:
    sys.exit(__doc__)
if reason := sandbox.obstacle():
    print(f"Running without a node: {reason}", file=sys.stderr, flush=True)
sys.exit(sandbox.run(sys.argv[1:]))
