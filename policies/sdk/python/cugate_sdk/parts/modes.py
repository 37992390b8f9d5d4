"""Sets modes, and lets a job through before the watchdog would."""

from dataclasses import dataclass

from .._world import Mode, host
from ..parse import MICROSECOND
from ..records import Setup
from .alarms import Alarms

# The watchdog counts no opening under 200 µs as progress.
_SHORTEST_OPENING = 300 * MICROSECOND
# The least opening in each half `max-hold`, as a fraction of that time and of an equal share. Any two `max-hold`s
# contain three such spans, which clears the watchdog's default floor of 1%.
_FLOOR = 0.015
_KEEPING_BACK = (Mode.CLOSED, Mode.ASK)


@dataclass
class _Job:
    free_since: int
    wanted: Mode = Mode.OPEN
    applied: Mode = Mode.OPEN
    waiting: bool = False
    blocked: bool = False
    # It is overdue, and let through against the policy's wish until its alarm.
    forced: bool = False
    # It has run out of work since it was last blocked.
    rested: bool = True
    # By `due` it must have had enough of either: time free that the watchdog is sure to count, or GPU time.
    due: int | None = None
    progress: int = 0
    gpu_time: int = 0


class Modes:
    """Sets the modes of jobs, and stays clear of the watchdog at its default `--min-progress`.

    In each half of `--max-hold`, a job that waits is due 1.5% of that time, divided among those that wait. One that has
    had less is gated for that long, whatever the policy wants.

    It collects changes, and `flush` applies what is left of them. A job that was not added is ignored.
    """

    def __init__(self, setup: Setup) -> None:
        self._longest_block = setup.max_hold // 2
        self._jobs: dict[int, _Job] = {}
        self._blocked = 0
        self._changed: list[int] = []
        self._alarms = Alarms()

    def add(self, job: int) -> None:
        """A new job is open, and has no work."""
        self._jobs.setdefault(job, _Job(host.now()))

    def remove(self, job: int) -> None:
        """Call it when the job has left."""
        if state := self._jobs.pop(job, None):
            self._blocked -= state.blocked
            self._alarms.set(job, None)

    def want(self, job: int, mode: Mode) -> None:
        """The mode that the job is to have, unless it is overdue."""
        if (state := self._jobs.get(job)) and state.wanted is not mode:
            state.wanted = mode
            self._changed.append(job)

    def set_waiting(self, job: int, waiting: bool) -> None:
        """Says whether the job has work that its mode may be keeping back."""
        if (state := self._jobs.get(job)) and state.waiting != waiting:
            state.waiting = waiting
            self._changed.append(job)

    def charge(self, job: int, gpu_time: int) -> None:
        """Call it in `completed`. Without it, only long openings put off a forced one."""
        if state := self._jobs.get(job):
            state.gpu_time += gpu_time

    def timer(self, token: int) -> None:
        """Call it in the `timer` hook with every token, and then flush."""
        now, opening = host.now(), self._opening()
        for job in self._alarms.take(token):
            state = self._jobs[job]
            if state.blocked:
                state.blocked, state.forced = False, True
                self._blocked -= 1
                self._alarms.set(job, now + opening)
            else:
                state.forced, state.free_since, state.due = False, now, None
            self._changed.append(job)

    def flush(self) -> None:
        """Tells the host of the modes that have changed. Call it at the end of each hook that changed anything."""
        if not self._changed:
            return
        now, opening = host.now(), self._opening()
        for job in self._changed:
            if state := self._jobs.get(job):
                self._apply(job, state, now, opening)
        self._changed.clear()

    def _opening(self) -> int:
        # The watchdog's equal share is among all jobs, which are at least as many.
        return max(_SHORTEST_OPENING, int(self._longest_block * _FLOOR) // max(self._blocked, 1))

    def _apply(self, job: int, state: _Job, now: int, opening: int) -> None:
        mode = Mode.GATED if state.forced and state.wanted in _KEEPING_BACK else state.wanted
        blocked = state.waiting and mode in _KEEPING_BACK
        state.rested |= not state.waiting
        if blocked and not state.blocked:
            if now - state.free_since >= (_SHORTEST_OPENING if state.rested else opening):
                state.progress += now - state.free_since
            if state.due is None or max(state.progress, state.gpu_time) >= opening:
                state.due, state.progress, state.gpu_time = now + self._longest_block, 0, 0
            state.rested = False
            self._alarms.set(job, state.due)
        elif state.blocked and not blocked:
            state.free_since = now
            self._alarms.set(job, None)
        self._blocked += blocked - state.blocked
        state.blocked = blocked
        if mode is not state.applied:
            state.applied = mode
            host.set_job_mode(job, mode)
