#!/usr/bin/env python3
"""Runs the scenario of the gallery's `slack` with real programs, and sets the simulator's predictions beside it.

    tests/bench/deadlines.py --cugate target/release/cugate --slack examples/gallery/slack/policy.wasm

misses     requests that ended late, of all three services, in one window of the scenario's length
KIND:p50   a round of such a request, in ms; the mean of the services' medians
KIND:reply the same for the whole request, from its arrival
share      the GPU time of the services, or of the trainer: the work that they did, at its length when alone
error      the simulated figure over the measured one, less 1

`ordered` is `priority` with a different priority for each service. Needs PyTorch and an idle GPU.
"""

import argparse
import json
import statistics
import sys
import time
import tomllib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import ROOT, workload
from rig.arbiter import Arbiter
from rig.process import supervised

from bench.figures import summarized

SCENARIO = ROOT / "examples/gallery/slack/scenarios/mixed-deadlines.toml"
WITHIN = (-0.15, 0.15)


def seconds(text):
    return float(text[:-2]) / 1e3 if text.endswith("ms") else float(text.removesuffix("s"))


def kind_of(stream):
    times = {key: seconds(stream[key]) for key in ("period", "deadline")}
    return {"name": stream["name"], "rounds": stream["rounds"], **times}


class Mix:
    """The scenario's jobs, as processes under one arbiter."""

    def __init__(self, arbiter, options):
        scenario = tomllib.loads(SCENARIO.read_text())
        self.arbiter, self.length, self.jobs = arbiter, seconds(scenario["duration"]), scenario["job"][:-1]
        python = {"PYTHONPATH": ROOT / "host/python"}
        service = workload("periodic", "--kinds=2")
        self.services = [arbiter.join(job["name"], service, *options, env=python) for job in self.jobs]
        self.trainer = arbiter.join("train", workload("train", "--model=matmul"), *options)
        for process in *self.services, self.trainer:
            process.reply()
        self.trainer.ask("prepare")
        alone = {"name": "alone", "period": 0.01, "deadline": 1, "rounds": 4}
        replies = [service.ask("window", start=time.monotonic(), seconds=1, kinds=[alone]) for service in self.services]
        self.round = statistics.median(reply["alone"]["p50_ms"] for reply in replies) / 1e3
        self.steps = self.trainer.ask("window", start=time.monotonic() + 0.5, seconds=2)["steps_per_s"]

    def window(self, length):
        start = time.monotonic() + 0.3
        self.trainer.tell("window", start=start, seconds=length)
        for job, service in zip(self.jobs, self.services, strict=True):
            kinds = [kind_of(stream) for stream in job["stream"]]
            service.tell("window", start=start + seconds(job.get("start", "0s")), seconds=length, kinds=kinds)
        streams = [{"name": name, **figures} for each in self.services for name, figures in each.reply().items()]
        for stream in streams:
            stream["share"] = stream["rounds"] * self.round / length
        return figures_of(streams, self.trainer.reply()["steps_per_s"] / self.steps)

    def measure(self, policy, priorities):
        for job, priority in zip(self.jobs, priorities, strict=True):
            self.arbiter.command("set", job["name"], f"priority={priority}")
        self.arbiter.command("policy", "use", policy)
        # In this the policy learns what requests cost.
        self.window(0.6)
        return self.window(self.length)

    def predict(self, policy, priorities):
        ranks = [f"--job={job['name']}.priority={rank}" for job, rank in zip(self.jobs, priorities, strict=True)]
        result = self.arbiter.command("simulate", "--json", "--scenario", SCENARIO, "--policy", policy, *ranks)
        *services, trainer = json.loads(result)["policies"][0]["streams"]
        streams = [
            {
                "name": stream["stream"],
                "misses": stream["deadline_misses"],
                "p50_ms": stream["p50_ns"] / 1e6,
                "response_p50_ms": stream["response_p50_ns"] / 1e6,
                "share": stream["gpu_share"],
            }
            for stream in services
        ]
        return figures_of(streams, trainer["gpu_share"])


def figures_of(streams, training):
    found = {"misses": sum(stream["misses"] for stream in streams)}
    for kind in dict.fromkeys(stream["name"] for stream in streams):
        for label, key in ("p50", "p50_ms"), ("reply", "response_p50_ms"):
            found[f"{kind}:{label}"] = statistics.mean(stream[key] for stream in streams if stream["name"] == kind)
    return found | {"services:share": sum(stream["share"] for stream in streams), "train:share": training}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cugate", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--slack", type=Path, required=True, help="the gallery's policy, built")
    parser.add_argument("--repeats", type=int, default=3, help="(default 3)")
    parser.add_argument("--serve", action="append", default=[], help="an arbiter's option, as in --serve=--trace=t")
    parser.add_argument("--run", action="append", default=[], help="an option of each job, as in --run=--cupti")
    args = parser.parse_args()
    rows = {
        "priority": ("priority", (1, 1, 1)),
        "ordered": ("priority", (3, 2, 1)),
        "deadline": ("deadline", (1, 1, 1)),
        "slack": (args.slack.resolve(), (1, 1, 1)),
    }
    with supervised(150 + 40 * args.repeats) as (start, scratch):
        mix = Mix(Arbiter(start, args.cugate.resolve(), scratch, args.serve), args.run)
        print(f"alone, a round takes {mix.round * 1e3:.2f} ms, and a step of the trainer {1e3 / mix.steps:.1f} ms")
        repeats = [{name: mix.measure(*row) for name, row in rows.items()} for _ in range(args.repeats)]
        for name, row in rows.items():
            measured, predicted = [repeat[name] for repeat in repeats], mix.predict(*row)
            medians = {key: statistics.median(each[key] for each in measured) for key in predicted if key != "misses"}
            errors = {key: predicted[key] / median - 1 for key, median in medians.items()}
            print(f"{name}\n  measured  {summarized(measured, {})}\n  simulated {summarized([predicted], {})}")
            print(f"  error     {summarized([errors], dict.fromkeys(errors, WITHIN))}")


if __name__ == "__main__":
    main()
