"""Prints its settings, and raises when a job joins."""

from cugate_sdk import Job, Policy, Setting, Setup, export, sharing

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

    def job_joined(self, job: Job) -> None:
        print("read", *self.values, "mps", int(sharing.under_mps()))
        explode()
