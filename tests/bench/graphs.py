#!/usr/bin/env python3
"""Measures what it costs to instantiate and update graphs all the time, on a real GPU, as ratios to native.

A round makes one change, launches the graph and waits for it. `change` is the time in the calls that make the change.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig.arbiter import Arbiter
from rig.clients import build_client
from rig.process import Process

from bench import figures

KERNELS, MICROSECONDS = 100, 2
# How a round changes the executable, and how many rounds there are.
CHANGES = {"instantiate": 1500, "update": 2000, "set": 2000}
# Under `limit` a cap makes a job gated. These jobs never reach theirs.
LIMITS = {"open": "100%", "gated": "99.9%"}


def start(name, command, env=None):
    deadline = time.monotonic() + 120
    return Process(name, command, env or {}, lambda: deadline)


def times(process):
    process.finish()
    return json.loads(process.expect("err", "^{")[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cugate", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--repeats", type=int, default=3, help="(default 3)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="cugate-") as scratch:
        os.environ.setdefault("CUGATE_CACHE", f"{scratch}/cache")
        program = build_client(args.cugate, "graphs", Path(scratch))
        arbiter = Arbiter(start, args.cugate, scratch, ["--policy", "limit"])
        try:
            for how, rounds in CHANGES.items():
                command, found = [program, "churn", how, rounds, KERNELS, MICROSECONDS], {}
                for _ in range(args.repeats):
                    native = times(start("native", command))
                    found.setdefault("native", []).append(native)
                    for mode, limit in LIMITS.items():
                        ours = times(arbiter.join(mode, command, f"--label=limit={limit}"))
                        found.setdefault(mode, []).append({key[:-3]: ours[key] / native[key] for key in native})
                for mode, repeats in found.items():
                    print(f"{how:12} {mode:7} {figures.summarized(repeats, {})}", flush=True)
        finally:
            arbiter.process.stop()


if __name__ == "__main__":
    main()
