"""Prints its settings, and raises when a job joins. With `switch` off it moves jobs instead.

With `watch` on it prints what it sees: each job's tenant and GPUs, the first requests, and the first changes of
pending work.
"""

from cugate_sdk import Backlog, Job, Policy, Request, Setting, Setup, export, gpus, pending, residency, sharing, tenants

FALLBACKS = {"duration": " 1.5 MS", "fraction": "25 %", "count": "4", "switch": "On", "watch": "off"}


def explode() -> None:
    raise RuntimeError("on purpose")


@export
class Faulty(Policy):
    NAME = "faulty"
    SETTINGS = tuple(Setting(key, fallback, "") for key, fallback in FALLBACKS.items())

    def __init__(self, setup: Setup) -> None:
        switch = int(setup.switch("switch"))
        self.values = (setup.duration("duration"), setup.fraction("fraction"), setup.count("count"), switch)
        self.explodes, self.is_out = switch, False
        self.holder = self.waiter = self.free = 0
        self.watches = setup.switch("watch")
        self.beginnings = self.ends = self.changes = 3 if self.watches else 0  # How many more of each to print.
        residency.manage()

    def job_joined(self, job: Job) -> None:
        if self.watches:
            print(f"job {job.id} tenant [{tenants.of_job(job.id)}] gpu [{gpus.current()}]")
        else:
            print("read", *self.values, "mps", int(sharing.under_mps()))
        if self.explodes:
            explode()

    def card_changed(self, free: int) -> None:
        self.free = free

    def residency_changed(self, job: int, on_card: int, off_card: int, fixed: int) -> None:
        if on_card > off_card + fixed:
            self.holder = job

    def room_wanted(self, job: int, size: int) -> None:
        if size > 0 and job > 2:
            residency.refuse(job)
        elif size > 0:
            self.waiter = job
            residency.evict(self.holder)

    def move_began(self, job: int, out: bool) -> None:
        self.is_out = out and job == self.holder

    def move_ended(self, job: int, done: bool, took: int) -> None:
        print("moved", job, int(done), took, "free", self.free)
        if self.is_out:
            residency.restore(self.waiter)

    def gpus_changed(self, job: int) -> None:
        if self.watches:
            print(f"job {job} others [{' '.join(gpus.others(job))}]")

    def request_began(self, request: Request) -> None:
        if self.beginnings > 0:
            self.beginnings -= 1
            due = "never" if request.deadline is None else request.deadline
            who = f"job {request.job} client {request.client} thread {request.thread}"
            print(f"began {request.id} {who} [{request.name}] arrival {request.arrival} due {due}")

    def request_ended(self, job: int, request: int) -> None:
        if self.ends > 0:
            self.ends -= 1
            print("ended", request, "job", job)

    def pending_changed(self, job: int, queue: int, backlog: Backlog) -> None:
        if self.changes > 0:
            self.changes -= 1
            told, of_queue, of_job = (
                f"{it.launches} {it.time}" for it in (backlog, pending.of_queue(queue), pending.of_job(job))
            )
            print(f"pending {told} queue {queue} has {of_queue} job {job} has {of_job}")
