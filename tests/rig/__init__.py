"""What the GPU checks and the benchmarks share: driving processes, and driving cugate."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def workload(name, *options):
    """The command for one of tests/workloads, taking commands from standard input."""
    return [sys.executable, ROOT / "tests/workloads" / f"{name}.py", "--wait", *options]
