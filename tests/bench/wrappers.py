"""The ways of sharing a GPU that are compared, each with long-lived workers of its own."""

import contextlib
import os
import shlex
import time
from dataclasses import dataclass, field
from pathlib import Path

from rig.arbiter import Arbiter
from rig.process import Failure, Process, require

from bench.cases import ORDINARY, SERVERS, WORKERS

# Workers run this long before a window opens.
LEAD = 0.3
ANSWER_SECONDS = 15


@dataclass
class Spec:
    """How to start a wrapper's workers."""

    cugate: Path | None = None
    server_prefix: str = ""
    trainer_prefix: str = ""
    env: dict = field(default_factory=dict)
    run_options: tuple = ()
    mps: bool = False
    traces: bool = False
    own_stream: bool = False

    def can_run(self, case):
        return {"any": True, "cugate": self.cugate, "traces": self.traces}[case.needs]


class Wrapper:
    def __init__(self, name, spec, scratch):
        self.name, self.spec, self.folder = name, spec, scratch / name
        self.folder.mkdir()
        self.trace = self.folder / "trace.json"
        self.processes, self.workers, self.attributes = [], {}, {}
        self.arbiter, self.policy, self.broken = None, "priority", None
        self.env = dict(spec.env)
        self.allow(120)

    def allow(self, seconds):
        self.deadline = time.monotonic() + seconds

    def start(self, name, command, env):
        self.processes.append(Process(f"{self.name} {name}", command, env, lambda: self.deadline))
        return self.processes[-1]

    def start_workers(self, names):
        if self.spec.mps:
            self.env |= {"CUDA_MPS_PIPE_DIRECTORY": self.folder, "CUDA_MPS_LOG_DIRECTORY": self.folder}
            self.start("mps", ["nvidia-cuda-mps-control", "-d"], self.env).finish()
        if self.spec.cugate:
            options = ["--trace", self.trace] if self.spec.traces else []
            self.arbiter = Arbiter(self.start, self.spec.cugate, self.folder, options, self.env)
        for name in names:
            prefix = shlex.split(self.spec.server_prefix if name in SERVERS else self.spec.trainer_prefix)
            command = [*prefix, *WORKERS[name], *["--stream"] * self.spec.own_stream]
            # Under MPS, 0 is the normal priority and 1 is below it.
            env = self.env | ({"CUDA_MPS_CLIENT_PRIORITY": int(name not in SERVERS)} if self.spec.mps else {})
            if self.arbiter:
                self.workers[name] = self.arbiter.join(name, command, *self.spec.run_options, env=env)
            else:
                self.workers[name] = self.start(name, command, env)
            self.attributes[name] = dict(ORDINARY)

    def ask_mps(self, command):
        control = self.start("mps", ["nvidia-cuda-mps-control"], self.env)
        control.send(command)
        return control.finish()

    def await_workers(self):
        """Yields the failure of each worker that did not start."""
        for name, worker in list(self.workers.items()):
            try:
                worker.reply()
            except Failure as failure:
                self.drop(name)
                yield failure
        if self.spec.mps:
            self.allow(ANSWER_SECONDS)
            require(self.ask_mps("get_server_list").strip(), "no MPS server started, so the workers are not under MPS")

    def drop(self, name):
        worker = self.workers.pop(name)
        worker.close_input()
        if not self.spec.mps:
            worker.stop()

    def arrange(self, policy, attributes):
        """Idle jobs count too: one of a higher priority makes `priority` gate the rest."""
        for name in self.workers:
            wanted = ORDINARY | attributes.get(name, {})
            if changes := [f"{key}={value}" for key, value in wanted.items() if self.attributes[name][key] != value]:
                self.arbiter.command("set", name, *changes)
                self.attributes[name] = wanted
        if policy != self.policy:
            self.arbiter.command("policy", "use", *shlex.split(policy))
            self.policy = policy

    def replies(self, names):
        """Every answer is read before a failure is raised, so that the other workers stay in step."""
        answers, failures = {}, []
        for name in names:
            try:
                answers[name] = self.workers[name].reply()
            except Failure as failure:
                failures.append(failure)
                self.drop(name)
                self.allow(5)
        if failures:
            raise failures[0]
        return answers

    def tell_all(self, method, arguments):
        for name in arguments:
            with contextlib.suppress(Failure):  # Its missing reply says so.
                self.workers[name].tell(method, **arguments[name])

    def cpu_use(self):
        """The moment, and the CPU seconds and wake-ups so far of the arbiter and of cugate's threads in the workers."""
        seconds = wakes = 0
        for process in self.arbiter.process, *self.workers.values():
            for thread in process.threads():
                with contextlib.suppress(OSError):
                    if process is self.arbiter.process or (thread / "comm").read_text().startswith("cugate-"):
                        user, system = (thread / "stat").read_text().rpartition(")")[2].split()[11:13]
                        seconds += (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
                        wakes += int(
                            (thread / "status").read_text().partition("voluntary_ctxt_switches:")[2].split()[0]
                        )
        return time.monotonic(), seconds, wakes

    def watch(self, start, seconds):
        """What cugate itself uses and reports over a window."""
        time.sleep(max(0, start - time.monotonic()))
        first_status, first_moment = self.arbiter.status(), time.monotonic()
        time.sleep(0.05)
        first_cpu = self.cpu_use()
        time.sleep(max(0, start + seconds - 0.05 - time.monotonic()))
        span, cpu, wakes = (end - begin for begin, end in zip(first_cpu, self.cpu_use(), strict=True))
        status, moment = self.arbiter.status(), time.monotonic()
        before = {job["name"]: job["usage"]["gpu_time_ns"] for job in first_status["jobs"]}
        shares = {
            job["name"]: (job["usage"]["gpu_time_ns"] - before.get(job["name"], 0)) / 1e9 / (moment - first_moment)
            for job in status["jobs"]
        }
        trouble = {key: status["policy"][key] - first_status["policy"][key] for key in ("faults", "watchdog_hits")}
        return {"cpu": cpu / span, "wakes/s": wakes / span, "shares": shares, **trouble, "status": status}

    def measure(self, windows, seconds, policy=None, attributes=None):
        """Run each worker's window of `windows` over the same span."""
        require(not self.broken, self.broken)
        missing = {*windows, *(attributes or {})} - set(self.workers)
        require(not missing, f"{', '.join(missing)} failed earlier")
        self.allow(ANSWER_SECONDS)
        if self.arbiter:
            self.arrange(policy, attributes)
        nothing = {name: {} for name in windows}
        self.tell_all("prepare", nothing)
        self.replies(windows)

        start = time.monotonic() + LEAD
        self.allow(LEAD + seconds + ANSWER_SECONDS)
        self.tell_all("window", {name: {"start": start, "seconds": seconds, **rest} for name, rest in windows.items()})
        try:
            observed = self.watch(start, seconds) if self.arbiter else {}
        finally:
            jobs = self.replies(windows)
        self.tell_all("rest", nothing)
        self.replies(windows)
        return {"start": start, "jobs": jobs, **observed}

    def close(self):
        """Workers leave by themselves once their input closes. One under MPS that does not is left running."""
        self.allow(ANSWER_SECONDS)
        for worker in self.workers.values():
            worker.close_input()
        for worker in self.workers.values():
            with contextlib.suppress(Failure):
                worker.finish()
        if self.arbiter:
            self.arbiter.process.stop()
        if not self.spec.mps:
            for process in self.processes:
                process.stop()
        elif self.processes:
            self.allow(5)
            self.ask_mps("quit")
