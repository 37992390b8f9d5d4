#!/usr/bin/env python3
"""Measures programs that share one real GPU: under time-slicing, MPS, cugate and any other wrapper.

    tests/bench/sharing.py --cugate target/release/cugate --out results
    tests/bench/sharing.py --cugate target/release/cugate 'cugate/*' 'mps/serve-*' 'cugate-trace/trace-*'

Select rows as WRAPPER/CASE, with patterns. A bare CASE stands for it under cugate, mps and every wrapper
that an option adds. The native baselines that the rows need are added. Every wrapper's workers start once
and sleep between windows; repeats are interleaved.
"""

import argparse
import contextlib
import dataclasses
import fnmatch
import json
import os
import re
import shlex
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig.process import Failure

from bench import figures, traces
from bench.cases import CASES, MPS_TARGETS
from bench.wrappers import LEAD, Spec, Wrapper

ON_REQUEST = "cugate-mps", "cugate-trace", "cugate-cupti"


def parser():
    epilog = f"wrappers: cugate mps {' '.join(ON_REQUEST)}\ncases: {' '.join(CASES)}\n\n{figures.__doc__}"
    made = argparse.ArgumentParser(description=__doc__, epilog=epilog, formatter_class=argparse.RawTextHelpFormatter)

    def repeatable(option, *words, help):
        made.add_argument(option, nargs=len(words), metavar=words, action="append", default=[], help=help)

    made.add_argument("rows", nargs="*", metavar="[WRAPPER/]CASE", default=["*"])
    made.add_argument("--cugate", type=Path, required=True, help="the binary to measure")
    made.add_argument("--out", type=Path, help="a folder for sharing.json, sharing.log and traces.tar.gz")
    made.add_argument("--seconds", type=float, default=3, help="the length of a window (default 3)")
    made.add_argument("--repeats", type=int, default=3, help="(default 3)")
    made.add_argument("--budget", type=float, default=float("inf"), help="start no window after this many seconds")
    made.add_argument("--plan", action="store_true", help="list the rows and the time they take, and stop")
    made.add_argument("--stream", action="append", default=[], metavar="WRAPPER", help="move it off the default stream")
    repeatable("--peer", "NAME", "SERVER_PREFIX", "TRAINER_PREFIX", help="add a wrapper: what precedes each command")
    repeatable("--env", "NAME", "'K=V ...'", help="add cugate with these variables")
    repeatable("--binary", "NAME", "PATH", help="add another build of cugate")
    repeatable("--tune", "NAME", "POLICY", "'OTHER --set K=V'", help="add cugate's workers with POLICY replaced")
    return made


def specs(args):
    cugate = Spec(cugate=args.cugate.resolve())
    traced = dataclasses.replace(cugate, traces=True)
    found = {
        "native": Spec(),
        "cugate": cugate,
        "mps": Spec(mps=True),
        "cugate-mps": dataclasses.replace(cugate, mps=True),
        "cugate-trace": traced,
        "cugate-cupti": dataclasses.replace(traced, run_options=("--cupti",)),
        **{name: Spec(server_prefix=server, trainer_prefix=trainer) for name, server, trainer in args.peer},
        **{name: Spec(cugate=Path(path).resolve()) for name, path in args.binary},
    }
    for name, pairs in args.env:
        found[name] = dataclasses.replace(cugate, env=dict(pair.split("=", 1) for pair in shlex.split(pairs)))
    for name in found:
        if not re.fullmatch(r"\w[\w.-]*", name):
            sys.exit(f"{name!r} cannot name a wrapper; use letters, digits, dots and dashes")
    for name in args.stream:
        if name not in found:
            sys.exit(f"--stream: no wrapper is named {name}; choose from {' '.join(found)}")
        found[name] = dataclasses.replace(found[name], own_stream=True)
    return found


@dataclasses.dataclass
class Row:
    label: str
    case_name: str
    wrapper: str
    policy: str
    windows: list = dataclasses.field(default_factory=list)

    @property
    def case(self):
        return CASES[self.case_name]

    @property
    def name(self):
        return f"{self.label}/{self.case_name}"


def select(args, all_specs):
    rows = []
    for name, case in CASES.items():
        able = [wrapper for wrapper, spec in all_specs.items() if wrapper != "native" and spec.can_run(case)]
        rows += [Row(wrapper, name, wrapper, case.policy) for wrapper in able]
        if "cugate" in able:
            rows += [Row(label, name, "cugate", other) for label, policy, other in args.tune if policy == case.policy]

    def chosen(row, pattern):
        if "/" in pattern:
            return fnmatch.fnmatch(row.name, pattern)
        return row.label not in ON_REQUEST and fnmatch.fnmatch(row.case_name, pattern)

    for pattern in args.rows:
        if not any(chosen(row, pattern) for row in rows):
            sys.exit(f"{pattern} selects nothing; --help lists the wrappers and cases")
    return [row for row in rows if any(chosen(row, pattern) for pattern in args.rows)]


class Run:
    def __init__(self, args, rows):
        self.args, self.rows, self.began = args, rows, time.monotonic()
        self.wrappers, self.failed = {}, False
        self.native = {loads: [] for row in rows for loads in row.case.baselines()}
        self.service = None

    def workers(self):
        needed = {"native": {load.worker for loads in self.native for load in loads}}
        for row in self.rows:
            needed.setdefault(row.wrapper, set()).update(row.case.workers())
        return needed

    def schedule(self):
        """Pairs of a row and None, or of None and native loads. A baseline comes just before its first use."""
        for repeat in range(self.args.repeats):
            done = set()
            for row in self.rows:
                for loads in row.case.baselines():
                    if loads not in done:
                        done.add(loads)
                        yield None, loads
                if not repeat or row.case.needs != "traces":
                    yield row, None

    def seconds(self, row):
        return traces.SECONDS + 0.1 if row and row.case.needs == "traces" else self.args.seconds

    def say(self, text):
        print(f"{time.monotonic() - self.began:3.0f}s {text}", flush=True)

    @contextlib.contextmanager
    def isolated(self, name):
        try:
            yield
        except (Failure, OSError, KeyError, ValueError) as error:
            self.failed = True
            self.say(f"FAIL {name}: {error if isinstance(error, Failure) else repr(error)}")

    def start(self, wrapper, workers):
        wrapper.broken = "the wrapper did not start"
        with self.isolated(wrapper.name):
            wrapper.start_workers(sorted(workers))
            for failure in wrapper.await_workers():
                self.failed = True
                self.say(f"FAIL {failure}")
            wrapper.broken = None

    def close(self, wrapper):
        with self.isolated(wrapper.name):
            wrapper.close()

    def windows(self, loads):
        found = {load.worker: dict(load.arguments) for load in loads}
        if "decode" in found:
            native = self.wrappers["native"]
            native.allow(10)
            self.service = self.service or native.workers["decode"].ask("calibrate")
            found["decode"] |= self.service
        return found

    def measure(self, row, loads):
        if row:
            wrapper, case = self.wrappers[row.wrapper], row.case
            attributes = case.attributes if wrapper.arbiter else None
            row.windows.append(wrapper.measure(self.windows(case.loads), self.seconds(row), row.policy, attributes))
            self.say(f"{row.name} {figures.listed(figures.figures(case, row.windows[-1], self.native))}")
        else:
            self.native[loads].append(self.wrappers["native"].measure(self.windows(loads), self.seconds(None)))

    def table(self):
        for loads, windows in self.native.items():
            if len(loads) == 1 and windows:
                (load,) = loads
                repeats = [window["jobs"][load.worker] for window in windows]
                repeats = [{k: v for k, v in job.items() if k.endswith(("_ms", "_s"))} for job in repeats]
                yield f"alone {load.worker} {dict(load.arguments) or ''} {figures.summarized(repeats, {})}"
        sliced = set()
        for row in self.rows:
            case, lines = row.case, []
            if len(case.loads) > 1 and case.loads in self.native and case.loads not in sliced:
                sliced.add(case.loads)
                lines.append(("time-slicing", self.native[case.loads], {}))
            ours = row.wrapper in self.wrappers and self.wrappers[row.wrapper].arbiter
            targets = MPS_TARGETS.get(row.case_name, case.targets) if row.label == "cugate-mps" else case.targets
            lines.append((row.label, row.windows, targets if ours else {}))
            for label, windows, targets in lines if case.needs != "traces" else []:
                repeats = [figures.figures(case, window, self.native) for window in windows]
                yield f"{row.case_name:14} {label:12} n={len(repeats)} {figures.summarized(repeats, targets)}"

    def save(self):
        native = [{"loads": list(map(dataclasses.asdict, loads)), "windows": w} for loads, w in self.native.items()]
        rows = {row.name: row.windows for row in self.rows}
        results = {"version": 1, "command": sys.argv, "table": list(self.table()), "native": native, "rows": rows}
        (self.args.out / "sharing.json").write_text(json.dumps(results))
        logs = (process.log() for wrapper in self.wrappers.values() for process in wrapper.processes)
        (self.args.out / "sharing.log").write_text("".join(logs))

    def short_traces(self):
        for wrapper in self.wrappers.values():
            rows = [row for row in self.rows if row.wrapper == wrapper.name and row.case.needs == "traces"]
            if starts := {row.name: row.windows[0]["start"] for row in rows if row.windows}:
                yield from traces.cut(wrapper.trace, starts)

    def perform(self, all_specs, scratch):
        workers = self.workers()
        self.wrappers = {name: Wrapper(name, all_specs[name], scratch) for name in workers}
        with ThreadPoolExecutor(len(workers)) as pool:
            try:
                list(pool.map(self.start, self.wrappers.values(), workers.values()))
                self.say("started")
                for row, loads in self.schedule():
                    if time.monotonic() - self.began > self.args.budget:
                        self.say("the budget is spent")
                        break
                    with self.isolated(row.name if row else f"native {'+'.join(load.worker for load in loads)}"):
                        self.measure(row, loads)
                    if self.args.out:
                        self.save()
                print("\nmedian(lowest-highest)[target]", *self.table(), sep="\n", flush=True)
            finally:
                list(pool.map(self.close, self.wrappers.values()))
        if self.args.out:
            self.save()
            if any(row.case.needs == "traces" for row in self.rows):
                traces.save(self.args.out / "traces.tar.gz", self.short_traces())


def main():
    args = parser().parse_intermixed_args()
    all_specs = specs(args)
    run = Run(args, select(args, all_specs))
    windows = [run.seconds(row) + LEAD + 0.4 for row, _ in run.schedule()]
    processes = sum(map(len, run.workers().values()))
    print(
        f"{len(run.rows)} rows, {processes} workers, {len(windows)} windows: about {sum(windows):.0f} s after start-up"
    )
    if args.plan:
        print(*(row.name for row in run.rows))
        return 0
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="cugate-", ignore_cleanup_errors=True) as scratch:
        os.environ.setdefault("CUGATE_CACHE", f"{scratch}/cache")
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        run.perform(all_specs, Path(scratch))
    return run.failed


if __name__ == "__main__":
    sys.exit(main())
