#!/usr/bin/env python3
"""Measures the simulator's speed, and each policy's cost per decision at 256 clients against 4. Needs no GPU.

    tests/bench/simulator.py --cugate target/release/cugate

launches/s  simulated launches per real second, on the built-in scenario inference-vs-training
at_4_ns     real time in the scheduler and the policy per event: a server and three other jobs
at_256_ns   the same load, spread over the server and 255 jobs
growth      the second over the first
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.cases import at_least, at_most
from bench.figures import summarized

POLICIES = "passthrough", "priority", "fair", "limit", "deadline", "interactive", "fifo", "fit"
TARGETS = {"launches/s": at_least(500_000), "growth": at_most(2)}
CROWD = """version = 1
duration = "20s"
[[job]]
name = "serve"
priority = 10
labels = {{ deadline = "5ms" }}
[[job.stream]]
rate = 120
work = [{{ kind = "graph", time = "1.6ms" }}]
[[job]]
name = "crowd"
count = {count}
labels = {{ limit = "{limit}%" }}
[[job.stream]]
work = [{{ time = "500us", count = 60 }}]
"""


def simulate(cugate, policy, scenario):
    command = [cugate, "simulate", "--json", "--timing", "--policy", policy, "--scenario", scenario]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["policies"][0]


def measure(cugate, policy, crowds):
    run = simulate(cugate, policy, "inference-vs-training")
    costs = [simulate(cugate, policy, crowd)["cost"] for crowd in crowds]
    few, many = (cost["deciding_ns"] / cost["decisions"] for cost in costs)
    rate = run["launches"] * 1e9 / run["cost"]["elapsed_ns"]
    return {"launches/s": rate, "at_4_ns": few, "at_256_ns": many, "growth": many / few}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cugate", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("policies", nargs="*", default=POLICIES, help="names or files; by default all bundled ones")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        crowds = [Path(scratch, "few.toml"), Path(scratch, "many.toml")]
        for path, count in zip(crowds, (3, 255), strict=True):
            path.write_text(CROWD.format(count=count, limit=75 / count))
        for policy in args.policies:
            repeats = [measure(args.cugate.resolve(), policy, crowds) for _ in range(args.repeats)]
            print(f"{policy:12} simulated: {summarized(repeats, TARGETS)}", flush=True)


if __name__ == "__main__":
    main()
