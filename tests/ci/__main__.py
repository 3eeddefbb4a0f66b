"""Runs the stages whose names start with one of the arguments, or all of them."""

import os
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from testbed.paths import BUILD, ROOT

from .stages import STAGES

LANES = 2
LOGS = BUILD / "logs"
STAGE_TIMEOUT = 30 * 60


@dataclass(frozen=True)
class Verdict:
    name: str
    passed: bool
    seconds: float
    output: str

    def __str__(self):
        last_line = self.output.strip().rpartition("\n")[2]
        word = "ok" if self.passed else "FAILED"
        return f"{word:<6} {self.name:<18} {self.seconds:4.0f} s  {last_line[:100]}"


def run_stage(name):
    stage, start, log = STAGES[name], time.monotonic(), LOGS / f"{name}.log"
    with log.open("w") as output:
        try:
            env = {**os.environ, "NO_COLOR": "1", **stage.prepare()}
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            passed = (
                subprocess.run(stage.command, cwd=ROOT, env=env, timeout=STAGE_TIMEOUT, **streams).returncode
                == 0
            )
        except Exception:
            traceback.print_exc(file=output)
            passed = False
    return Verdict(name, passed, time.monotonic() - start, log.read_text(errors="replace"))


def main(prefixes):
    if unknown := [prefix for prefix in prefixes if not any(name.startswith(prefix) for name in STAGES)]:
        sys.exit(f"No stage starts with {unknown[0]}. There are: {' '.join(STAGES)}")
    names = [name for name in STAGES if name.startswith(tuple(prefixes) or "")]
    LOGS.mkdir(parents=True, exist_ok=True)
    print(f"Running {', '.join(names)}. Logs are in {LOGS.relative_to(ROOT)}/.", flush=True)
    start = time.monotonic()
    lanes = ThreadPoolExecutor(LANES)
    running = [lanes.submit(run_stage, name) for name in names]
    try:
        for finished in as_completed(running):
            print(f"\n===== {finished.result().name} =====\n{finished.result().output.rstrip()}", flush=True)
    finally:
        lanes.shutdown(cancel_futures=True)  # After Ctrl-C, start nothing more.
    verdicts = [stage.result() for stage in running]
    failed = sum(not verdict.passed for verdict in verdicts)
    print(f"\n===== Summary, after {time.monotonic() - start:.0f} s =====", *verdicts, sep="\n")
    print(f"stages: {len(verdicts) - failed} passed, {failed} failed")
    return 1 if failed else 0


sys.exit(main(sys.argv[1:]))
