#!/usr/bin/env python3
"""Measures what cugate adds to a launch, an allocation, start-up and resident memory, interleaved against native.

    tests/bench/overhead.py --cugate target/release/cugate --out results [launch] [allocation] [start-up]

open: under the arbiter, alone. gated: below an idle job of higher priority. embedded: `passthrough`.
ask: embedded, with a policy that is asked at every launch. recorded: the same with --record.
strict: open, under a strict cap.
An allocation is timed with its free, under the arbiter. Needs a C compiler and an idle GPU.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig.arbiter import Arbiter
from rig.process import Failure, Process

from bench.cases import at_least, at_most
from bench.figures import summarized

PARTS = "launch", "allocation", "start-up"
CAPS = {"no cap": [], "cap": ["--memory=4GiB"], "strict": ["--memory=4GiB", "--memory-strict"]}
ALLOCATIONS = {"256 B": "plain 256", "2 MiB": f"plain {2 << 20}", "pool": f"pool {2 << 20}"}
START_UP = {"total_ms": at_most(20), "resident_mb": at_most(10)}
TARGETS = {
    "launch open": {"cost": at_most(1.05), "rate_8_threads": at_least(0.95)},
    "launch gated": {"rate_8_threads": at_least(0.90)},
    "launch ask": {"cost": at_most(1.35)},
    **{f"{size}, {cap}": {"cost": at_most(1.05)} for size in ("256 B", "2 MiB") for cap in CAPS},
    **{f"pool, {cap}": {"added_us": at_most(1)} for cap in CAPS},
    "added start-up open": START_UP,
    "added start-up embedded": START_UP,
    "added without CUDA": {"preloaded_ms": at_most(1)},
}


class Bench:
    def __init__(self, args, scratch):
        self.args, self.scratch, self.cugate = args, scratch, args.cugate.resolve()
        self.processes, self.results, self.failed = [], {}, False
        self.program = self.build("launch")

    def build(self, name):
        source, program = Path(__file__).with_name(f"{name}.c"), self.scratch / name
        self.start("cc", ["cc", "-O2", source, "-o", program, "-pthread", "-ldl"]).finish()
        return program

    def start(self, name, command, env=None):
        self.allow()
        env = {"CUGATE_DIR": self.scratch / "run", **(env or {})}
        self.processes.append(Process(name, command, env, lambda: self.deadline))
        return self.processes[-1]

    def allow(self):
        self.deadline = time.monotonic() + 15

    def starters(self, *names):
        """For each way to run the program, a function that starts it."""

        def joined(*flags, rival=False):
            arbiter = Arbiter(self.start, self.cugate, self.scratch)
            if rival:
                arbiter.join("rival", [self.program], "--priority=10").reply()
            return lambda: arbiter.join("launch", [self.program], *flags)

        def embedded(policy, *flags):
            return lambda: self.start(policy, [self.cugate, "run", "--policy", policy, *flags, "--", self.program])

        ways = {
            "native": lambda: lambda: self.start("native", [self.program]),
            "open": joined,
            "strict": lambda: joined(*CAPS["strict"]),
            "gated": lambda: joined(rival=True),
            "embedded": lambda: embedded("passthrough"),
            "ask": lambda: embedded(self.args.ask_policy),
            "recorded": lambda: embedded(self.args.ask_policy, "--record", self.scratch / "launch.rec"),
        }
        return self.each({name: ways[name] for name in names}, lambda way: way())

    def each(self, subjects, action):
        """`action` of each subject. One that fails is reported and removed."""
        found = {}
        for name, subject in list(subjects.items()):
            self.allow()
            try:
                found[name] = action(subject)
            except Failure as failure:
                if name == "native":
                    raise
                self.failed = True
                print(f"FAIL {name}: {failure}", flush=True)
                del subjects[name]
        return found

    def record(self, name, **figures):
        self.results.setdefault(name, []).append(figures)

    def launch(self):
        def cost(threads, rounds):
            def ask(program):
                program.send(f"{threads} {rounds}")
                return program.reply()["launch_us"]

            return ask

        starters = self.starters("native", "open", "strict", "gated", "embedded", "ask", "recorded")
        programs = self.each(starters, lambda start: start())
        self.each(programs, Process.reply)
        self.each(programs, cost(1, 20))
        # With several streams, the asked policy's own holds would be all that is measured.
        threaded = {name: program for name, program in programs.items() if name not in ("ask", "recorded")}
        for _ in range(3 * self.args.repeats):
            alone, together = self.each(programs, cost(1, 50)), self.each(threaded, cost(8, 8))
            for name, microseconds in alone.items():
                figures = {"us": microseconds, "cost": microseconds / alone["native"]}
                if name in together:
                    figures["rate_8_threads"] = together["native"] / together[name]
                self.record(f"launch {name}", **figures)

    def allocation(self):
        program, arbiter = self.build("allocate"), Arbiter(self.start, self.cugate, self.scratch)
        for cap, flags in CAPS.items():
            job = arbiter.join("allocate", [program], *flags)
            for name, request in [*ALLOCATIONS.items()] * self.args.repeats:
                self.allow()
                job.send(request)
                native, ours = job.reply().values()
                self.record(f"{name}, {cap}", native_us=native, added_us=ours - native, cost=ours / native)
            job.finish()

    def start_up(self):
        def once(start):
            program = start()
            figures = program.reply()
            program.finish()
            figures["total_ms"] = (figures.pop("ready") - program.started) * 1e3
            # Making a context varies by more than all that cugate adds.
            figures["total_less_context_ms"] = figures["total_ms"] - figures["context_ms"]
            return figures

        starters = self.starters("native", "open", "embedded")
        # Fills the caches, and keeps the driver from shutting the GPU down between runs.
        self.each(starters, lambda start: start().reply())
        for _ in range(self.args.repeats):
            runs = self.each(starters, once)
            native = runs.pop("native")
            self.record("start-up native", **native)
            for name, run in runs.items():
                self.record(f"added start-up {name}", **{key: run[key] - native[key] for key in run})
        self.without_cuda()

    def without_cuda(self):
        library = self.start("library", [self.cugate, "library"]).finish()

        def milliseconds(command, **env):
            began = time.perf_counter()
            subprocess.run(command, env=os.environ | env, stderr=subprocess.DEVNULL, check=True)
            return (time.perf_counter() - began) * 1e3

        for _ in range(self.args.repeats):
            wrapped = [self.cugate, "run", "--policy=passthrough", "--", "true"]
            runs = [
                (milliseconds(["true"]), milliseconds(["true"], LD_PRELOAD=library), milliseconds(wrapped))
                for _ in range(15)
            ]
            native, preloaded, run = map(statistics.median, zip(*runs, strict=True))
            self.record("added without CUDA", preloaded_ms=preloaded - native, cugate_run_ms=run - native)

    def perform(self, part):
        known = len(self.results)
        try:
            getattr(self, part.replace("-", "_"))()
        except (Failure, subprocess.CalledProcessError) as failure:
            self.failed = True
            print(f"FAIL {part}: {failure}")
        finally:
            for process in reversed(self.processes):
                process.stop()
        for name, repeats in list(self.results.items())[known:]:
            print(f"{name:24} {summarized(repeats, TARGETS.get(name, {}))}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=" or ".join(PARTS))
    parser.add_argument("--cugate", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--ask-policy", default="fifo", metavar="NAME|FILE", help="(default fifo)")
    parser.add_argument("--repeats", type=int, default=5, help="(default 5)")
    parser.add_argument("--out", type=Path, help="a folder for overhead.json")
    args = parser.parse_args()
    if set(args.parts) - set(PARTS):
        parser.error(f"a part is {' or '.join(PARTS)}")

    with tempfile.TemporaryDirectory(prefix="cugate-") as scratch:
        os.environ.setdefault("CUGATE_CACHE", f"{scratch}/cache")
        bench = Bench(args, Path(scratch))
        for part in args.parts or PARTS:
            bench.perform(part)
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        log = "".join(process.log() for process in bench.processes if process.lines["err"])
        (args.out / "overhead.json").write_text(json.dumps({"version": 1, "results": bench.results, "log": log}))
    return bench.failed


if __name__ == "__main__":
    sys.exit(main())
