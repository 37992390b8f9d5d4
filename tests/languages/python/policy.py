"""Prints its settings, and raises when a job joins. With `switch` off it moves jobs instead."""

from cugate_sdk import Job, Policy, Setting, Setup, export, residency, sharing

FALLBACKS = {"duration": " 1.5 MS", "fraction": "25 %", "count": "4", "switch": "On"}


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
        residency.manage()

    def job_joined(self, job: Job) -> None:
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
