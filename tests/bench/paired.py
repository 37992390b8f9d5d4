#!/usr/bin/env python3
"""Measures what cugate costs a trainer, within one process that goes past the hooks for every other few steps.

    tests/bench/paired.py --cugate target/release/cugate --batch 8

Where launching is the bottleneck, two native processes can differ by more than cugate's whole cost; this leaves that
out. open: alone under the arbiter. gated: below an idle job of higher priority. Needs PyTorch, a C compiler and an
idle GPU.
"""

import argparse
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import workload
from rig.arbiter import Arbiter
from rig.process import supervised

from bench.cases import at_least
from bench.figures import summarized

TARGETS = {"open": at_least(0.99), "gated": at_least(0.97)}


def measure(args, scratch, start):
    def build(name, *flags):
        start("cc", ["cc", "-O2", Path(__file__).with_name(f"{name}.c"), "-o", scratch / name, *flags, "-ldl"]).finish()
        return scratch / name

    switch, idler = build("switch", "-shared", "-fPIC"), build("launch", "-pthread")
    arbiter = Arbiter(start, args.cugate.resolve(), scratch)
    ahead = ["sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"', switch]
    trainer = arbiter.join("trainer", [*ahead, *workload("train", f"--batch={args.batch}")])
    arbiter.join("rival", [idler]).reply()
    trainer.reply()
    trainer.ask("prepare")
    results = {mode: [] for mode in TARGETS}
    for _ in range(args.repeats):
        for priority, mode in enumerate(results):
            arbiter.command("set", "rival", f"priority={priority}")
            pairs = trainer.ask("alternate", switch="use_hooks", seconds=args.seconds)["pairs"]
            speed, step = statistics.median(off / on for off, on in pairs), statistics.median(off for off, _ in pairs)
            results[mode].append({"speed": speed, "native_step_ms": step * 1e3})
    for mode, repeats in results.items():
        print(f"batch {args.batch} {mode:6} {summarized(repeats, {'speed': TARGETS[mode]})}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cugate", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--batch", type=int, default=8, help="of ResNet-50 (default 8)")
    parser.add_argument("--seconds", type=float, default=4, help="the length of a repeat (default 4)")
    parser.add_argument("--repeats", type=int, default=5, help="(default 5)")
    args = parser.parse_args()
    with supervised(120 + 3 * args.seconds * args.repeats) as (start, scratch):
        measure(args, scratch, start)


if __name__ == "__main__":
    main()
