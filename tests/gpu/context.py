"""What a check is given: processes that are cleaned up after it, built programs, and its turn on the GPU."""

import contextlib
import enum
import json
import signal
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig.arbiter import Arbiter
from rig.process import Failure, Process

from gpu import building

SET_UP_SECONDS = 90
TURN_SECONDS = 40

CHECKS = {}


class Stage(enum.IntEnum):
    """Every check starts at once, and then waits for the earlier stages to end. Those of the last go one by one."""

    LIGHT = 0
    HEAVY = 1
    QUIET = 2
    ALONE = 3


class Skipped(Exception):
    pass


def check(name, *arguments, stage=Stage.LIGHT):
    """Register a function of a Context and `arguments`. It notes its figures, or raises Failure."""

    def register(function):
        CHECKS[name] = stage, lambda context: function(context, *arguments)
        return function

    return register


class Suite:
    def __init__(self, args, scratch):
        self.args, self.scratch, self.began = args, scratch, time.monotonic()
        self.contexts = []
        self.shared = Context(self, "shared")
        self.shared.allow(10 * SET_UP_SECONDS)
        self._made, self._lock, self._pool = {}, threading.Lock(), ThreadPoolExecutor(64)

    def once(self, key, make):
        """The future of `make(context)`, which runs once however many checks ask."""
        with self._lock:
            if key not in self._made:
                self._made[key] = self._pool.submit(make, self.shared)
            return self._made[key]


class Context:
    def __init__(self, suite, name):
        self.suite, self.args, self.name = suite, suite.args, name
        self.stage = CHECKS[name][0] if name in CHECKS else None
        self.folder = Path(tempfile.mkdtemp(dir=suite.scratch))
        self.processes, self.arbiters, self.remarks, self.figures = [], [], [], {}
        self.done = threading.Event()
        self.allow(SET_UP_SECONDS)

    def allow(self, seconds):
        self.deadline = time.monotonic() + seconds * self.args.patience

    def wait_for_turn(self):
        contexts = self.suite.contexts
        for place, other in enumerate(contexts):
            if other.stage < self.stage or (other.stage == self.stage == Stage.ALONE and place < contexts.index(self)):
                other.done.wait()
        self.allow(TURN_SECONDS)

    def given(self, option):
        if value := getattr(self.args, option.replace("-", "_")):
            return value
        raise Skipped(f"needs --{option}")

    def note(self, **figures):
        self.figures.update(figures)

    def shared(self, key, make):
        return self.suite.once(key, make).result(max(0, self.deadline - time.monotonic()))

    def built(self, name):
        return self.shared(name, lambda context: building.build(context, name))

    def start(self, name, command, env=None):
        process = Process(name, command, {"CUGATE_DIR": self.folder / "run", **(env or {})}, lambda: self.deadline)
        self.processes.append(process)
        return process

    def embedded(self, policy, command, *options, env=None):
        wrapped = [self.args.cugate, "run", "--policy", policy, *self.summarizing("embedded"), *options, "--", *command]
        return self.start("embedded", wrapped, env)

    def arbiter(self, *options):
        self.arbiters.append(Arbiter(self.start, self.args.cugate, self.folder, options))
        return self.arbiters[-1]

    def rival(self, arbiter, priority=10):
        """A job that uses the GPU in short bursts, about a hundred a second."""
        rival = arbiter.join("rival", [self.built("puppet")], f"--priority={priority}")
        rival.reply()
        return rival

    def summarizing(self, name):
        return "--summary", self.folder / f"{name}.json"

    def summary(self, name):
        summary = json.loads((self.folder / f"{name}.json").read_text())
        self.remarks.append(f"{name} summary: {summary}")
        if summary["policy_faults"]:
            raise Failure(f"the policy faulted in the {name} run")
        return summary

    def perform(self):
        """The verdict, and its text."""
        try:
            CHECKS[self.name][1](self)
            verdict, text = "ok", ""
        except Skipped as reason:
            verdict, text = "skip", str(reason)
        except Failure as failure:
            verdict, text = "FAIL", str(failure)
        except Exception as error:  # noqa: BLE001
            verdict, text = "FAIL", f"{error!r}\n{traceback.format_exc(-2)}"
        try:
            if verdict == "FAIL":
                self.examine()
            self.stop_all()
        finally:
            self.done.set()
        figures = " ".join(f"{key}={value}" for key, value in self.figures.items())
        headline, newline, details = text.partition("\n")
        return verdict, ("; ".join(filter(None, [headline, figures])) or "-") + newline + details

    def examine(self):
        """Log where each thread that is still there sleeps, what the arbiters think, and Python's stacks."""
        hung = time.monotonic() > self.deadline
        running = [process for process in self.processes if process.child.poll() is None]
        for process in running if hung else []:
            for thread in process.threads():
                with contextlib.suppress(OSError):
                    where = [(thread / name).read_text().strip() for name in ("comm", "wchan", "syscall")]
                    self.remarks.append(f"{process.name} thread {thread.name}: {' '.join(where)[:100]}")
        self.allow(2)
        for arbiter in self.arbiters:
            with contextlib.suppress(Failure, ValueError):
                self.remarks.append(f"status: {arbiter.status()}")
        if hung:
            for process in running:
                process.signal(signal.SIGABRT)
            time.sleep(0.5)

    def stop_all(self):
        for process in reversed(self.processes):
            process.stop()

    def log(self):
        return "\n".join([*(process.log() for process in self.processes), *self.remarks])
