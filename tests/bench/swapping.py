#!/usr/bin/env python3
"""Measures swapping, on a card that an idle program fills so that two jobs do not fit together.

    tests/bench/swapping.py --cugate target/release/cugate [exchange] [unmoved] [trainers] [servers]

exchange: from a launch of an 8 GiB job that is out, while another is in, to its end; and the driver's checkpoint calls.
unmoved: a swappable ResNet-50 trainer's speed over a native one's, with each of PyTorch's allocators.
trainers: the speed of two together over that of one alone, and whether each ends with the native weights.
servers: two llama.cpp servers asked in turn: the time to the first token, and whether the tokens are the native ones.
Needs a C compiler and an idle GPU; the middle two need PyTorch, and the last llama-server and its gguf module.
"""

import argparse
import ctypes
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import workload
from rig.arbiter import Arbiter
from rig.clients import build_client
from rig.process import Failure, Process, require

from bench.cases import at_least, at_most
from bench.figures import summarized

MIB = 1 << 20
ALLOCATORS = {"default": "", "segments": "expandable_segments:True", "async": "backend:cudaMallocAsync"}
# Longer than the policy takes to find a job idle.
PAUSE = 0.3


class Bench:
    def __init__(self, args, scratch):
        self.args, self.processes, self.deadline = args, [], time.monotonic() + 300
        self.script = build_client(args.cugate, "workload", scratch)
        self.arbiter = Arbiter(self.start, args.cugate, scratch, ["--policy=swap"])

    def start(self, name, command, env=None):
        self.processes.append(Process(name, command, env or {}, lambda: self.deadline))
        return self.processes[-1]

    def swappable(self, name, command, env=None):
        return self.arbiter.join(name, command, "--swappable", env=env)

    def free(self):
        """In MiB, beside one more context."""
        return int(self.start("look", [self.script, "gpu 0 memory-info"]).finish().split()[1])

    def leave_room(self, mebibytes):
        script = f"gpu 0 allocate plain {self.free() - mebibytes} say full await-line"
        self.start("ballast", [self.script, script]).expect("out", "^full")

    def await_warmth(self, *names):
        def is_warm(swap):
            return swap["host_bytes"] >= swap["on_card_bytes"] + swap["off_card_bytes"]

        while not all(is_warm(self.arbiter.job(name)["swap"]) for name in names):
            require(time.monotonic() < self.deadline, "host memory was not set up")
            time.sleep(0.1)

    def moves(self, name, least=1):
        require(not self.arbiter.status()["policy"]["watchdog_hits"], "the watchdog overruled the policy")
        swap = self.arbiter.job(name)["swap"]
        require(swap["evictions"] >= least, f"{name} was evicted {swap['evictions']} times, and not {least}")
        size = (swap["on_card_bytes"] + swap["off_card_bytes"]) // MIB
        return f"{name}: {size} MiB, {swap['fixed_bytes'] // MIB} fixed, evicted {swap['evictions']} times"


def checkpoint_seconds(pid):
    driver = ctypes.CDLL("libcuda.so.1")
    require(driver.cuInit(0) == 0, "cuInit failed")
    began = time.monotonic()
    for step in "Lock", "Checkpoint", "Restore", "Unlock":
        status = getattr(driver, f"cuCheckpointProcess{step}")(pid, ctypes.create_string_buffer(64))
        require(status == 0, f"cuCheckpointProcess{step} gave {status}")
    return time.monotonic() - began


def exchange(bench):
    command = [bench.script, "gpu 0 allocate plain 8192 fill sync say ready repeat 99 [await-line spin 1 sync say done]"]
    bench.leave_room(12 << 10)
    jobs, results = [], []
    for name in "first", "second":
        jobs.append(bench.swappable(name, command))
        cold = jobs[-1].expect("out", "^ready")[0] - jobs[-1].started
    bench.await_warmth("first", "second")
    for turn in range(2 * bench.args.repeats):
        time.sleep(PAUSE)
        began = time.monotonic()
        jobs[turn % 2].send("")
        results.append({"seconds": jobs[turn % 2].expect("out", "^done")[0] - began})
    print(f"exchange {summarized(results, {'seconds': at_most(0.6)})}; {bench.moves('first')}")
    print(f"exchange the second job's start, with the first eviction, {cold:.2f} s")
    for job in jobs:
        job.finish()
    native = bench.start("native", command)
    native.expect("out", "^ready")
    print(f"exchange the driver's checkpoint calls, out and back, {checkpoint_seconds(native.child.pid):.2f} s")


def rate(trainers, seconds):
    start = time.monotonic() + 0.2
    for trainer in trainers:
        trainer.tell("window", start=start, seconds=seconds)
    return sum(trainer.reply()["steps_per_s"] for trainer in trainers)


def prepared(*workers):
    for worker in workers:
        worker.reply()
        worker.ask("prepare")
    return workers


def unmoved(bench):
    pairs = {}
    for name, setting in ALLOCATORS.items():
        env = {"PYTORCH_CUDA_ALLOC_CONF": setting}
        pairs[name] = bench.start("native", workload("train"), env), bench.swappable(name, workload("train"), env)
    for pair in pairs.values():
        prepared(*pair)
    for name, (native, ours) in pairs.items():
        results = [{"speed": rate([ours], 1) / rate([native], 1)} for _ in range(bench.args.repeats)]
        print(f"unmoved  {summarized(results, {'speed': at_least(0.98)})}; {bench.moves(name, least=0)}")


def alone(bench, command, measure):
    """What `measure` gives for a native process. The card is then left with room for one and a half of those."""
    before = bench.free()
    (native,) = prepared(bench.start("native", command))
    figures, taken = measure(native), before - bench.free()
    native.finish()
    bench.leave_room(taken * 3 // 2)
    return figures


def trainers(bench):
    command, steps = workload("train", "--deterministic", "--batch=160"), 150
    weights, speed = alone(bench, command, lambda native: (native.ask("outcome", steps=steps), rate([native], 3)))
    both = prepared(*(bench.swappable(name, command) for name in ("first", "second")))
    for trainer in both:
        trainer.tell("outcome", steps=steps)
    require(all(trainer.reply() == weights for trainer in both), "the weights are not the native ones")
    print(f"trainers have the native weights; {bench.moves('first')}; {bench.moves('second')}")
    results = [{"speed": rate(both, 25) / speed}]
    print(f"trainers {summarized(results, {'speed': at_least(0.85)})}; {bench.moves('first')}")


def servers(bench):
    command, prompts = workload("llama", "--fit"), range(bench.args.repeats)
    native = alone(bench, command, lambda native: [native.ask("chat", seed=seed) for seed in prompts])
    both = [prepared(bench.swappable(name, command))[0] for name in ("first", "second")]
    bench.await_warmth("first", "second")
    results = []
    for seed in prompts:
        for server in both:
            time.sleep(PAUSE)
            reply = server.ask("chat", seed=seed)
            require(reply["tokens"] == native[seed]["tokens"], "the tokens are not the native ones")
            results.append({"first_token_s": reply["first_token_s"], "native_s": native[seed]["first_token_s"]})
    print(f"servers  {summarized(results, {'first_token_s': at_most(1)})}; native tokens; {bench.moves('first')}")
    for server in both:
        server.finish()


PARTS = {part.__name__: part for part in (exchange, unmoved, trainers, servers)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="the default is all of them")
    parser.add_argument("--cugate", type=lambda path: Path(path).resolve(), required=True, help="the binary to measure")
    parser.add_argument("--repeats", type=int, default=5, help="(default 5)")
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"there is no part {unknown.pop()}; choose from {' '.join(PARTS)}")
    failed = False
    with tempfile.TemporaryDirectory(prefix="cugate-") as scratch:
        os.environ.setdefault("CUGATE_CACHE", f"{scratch}/cache")
        for part in args.parts or PARTS:
            bench = Bench(args, Path(scratch))
            try:
                PARTS[part](bench)
            except Failure as failure:
                failed = True
                print(f"{part} FAILED: {failure}")
            finally:
                for process in reversed(bench.processes):
                    process.stop()
    return failed


if __name__ == "__main__":
    sys.exit(main())
