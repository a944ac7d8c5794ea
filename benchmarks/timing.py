"""Times a command in a process of its own, so that its peak memory is its own."""

import os
import subprocess
import sys
import time
from pathlib import Path

RCA = str(Path(sys.executable).with_name("rca"))


def timed(*command, fresh=None, quiet=True):
    """Wall seconds and peak GB. `fresh` is a folder whose stores are removed first."""
    for store in fresh.glob("*.duckdb*") if fresh else ():
        store.unlink()
    output = subprocess.DEVNULL if quiet else None
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=output, stderr=output)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return time.perf_counter() - began, usage.ru_maxrss / 1e6
