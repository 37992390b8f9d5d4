from collections import deque

from cugate_sdk import Mode, Policy, Setting, Setup, export, host


@export
class Turns(Policy):
    NAME = "my-policy"
    ABOUT = "Busy jobs take turns, and one that has just woken goes first"
    SETTINGS = (Setting("slice", "10ms", "The length of a turn"),)

    def __init__(self, setup: Setup) -> None:
        self.slice = setup.duration("slice")
        self.line: deque[int] = deque()  # The busy jobs. The one in front has the GPU.

    def job_busy(self, job: int) -> None:
        self.line.appendleft(job)
        self.schedule()

    def job_idle(self, job: int) -> None:
        self.line.remove(job)
        self.schedule()

    def timer(self, token: int) -> None:
        self.line.rotate()
        self.schedule()

    def schedule(self) -> None:
        for place, job in enumerate(self.line):
            host.set_job_mode(job, Mode.GATED if place == 0 else Mode.CLOSED)
        if len(self.line) > 1:
            host.set_timer(0, self.slice)
