"""The jobs of a class that wait for a turn, and the clock that says what each is owed.

All positions are GPU time over weight. The clock is where a job would be that had had exactly its share. One that is
not past it is *due*, and of those the one whose turn would end first goes next. So a heavy job's turns come evenly
among those of a crowd.
"""

import math
from dataclasses import dataclass

from ..parse import MILLISECOND

# The most GPU time that a job is owed for having been idle, and that any other is put behind by.
_CREDIT = 50 * MILLISECOND
# So many jobs can have it whole at a time. Each further one gets less, or a crowd's would add up to many seconds.
_WHOLE_CREDITS = 8


@dataclass
class Standing:
    """How one job stands to the clock."""

    weight: float = 1
    served: float = 0
    # How far behind it was when its work ran out. A pause does not take that away.
    owed: float = 0
    # The credit that it came in with, until it has `served` the clock's reading of that moment.
    credit: float = 0
    came_at: float = 0


class Line:
    """A standing must not change while its job is in the line."""

    def __init__(self, turn: int) -> None:
        self.clock = 0.0
        self.jobs: dict[int, Standing] = {}
        self._turn = turn
        # The furthest that any job has got, or would have without its credit. The clock stops there, so that the
        # others catch up with it and a sleeper's credit keeps its worth.
        self._frontier = 0.0
        # The line's whole weight and its least `served`, kept until it changes, since every report needs them.
        self._totals: tuple[float, float] | None = None

    def insert(self, job: int, standing: Standing) -> None:
        self.jobs[job], self._totals = standing, None

    def remove(self, job: int) -> bool:
        """Says whether it was waiting."""
        waited = self.jobs.pop(job, None) is not None
        if waited:
            self._totals = None
        return waited

    def first(self) -> int:
        """Who goes next. If nobody is due, it is whoever will be first."""
        clock, turn, jobs = self.clock, self._turn, self.jobs.items()
        due = [(it.served + turn / it.weight, job) for job, it in jobs if it.served <= clock]
        return min(due or [(it.served, job) for job, it in jobs])[1]

    def wake(self, standing: Standing, holder: Standing | None) -> None:
        """Limits what a job is owed as its work begins."""
        heaviest = max(it.weight for it in (standing, holder or standing, *self.jobs.values()))
        part = min(_WHOLE_CREDITS / (sum(it.credit > 0 for it in self.jobs.values()) + 1), 1)
        credit, standing.owed = min(max(part * _CREDIT / heaviest, standing.owed), self.clock), 0
        if standing.served <= self.clock - credit:
            standing.served, standing.credit, standing.came_at = self.clock - credit, credit, self.clock

    def rest(self, standing: Standing) -> None:
        """Notes what a job is owed as its work ends."""
        standing.owed = min(self.clock - standing.served, _CREDIT / standing.weight)

    def charge(self, standing: Standing, gpu_time: int, beside: Standing | None) -> None:
        """Charges a job that is not in the line, and moves the clock on. `beside` is the holder, if that is another."""
        standing.served += gpu_time / standing.weight
        if standing.served >= standing.came_at:
            standing.credit = 0
        self._frontier = max(self._frontier, standing.served + standing.credit)
        if self._totals is None:
            waiting = self.jobs.values()
            self._totals = sum(it.weight for it in waiting), min((it.served for it in waiting), default=math.inf)
        weight, least = self._totals
        if beside:
            weight, least = weight + beside.weight, min(least, beside.served)
        # The least served alone would hold the clock back for as long as newcomers kept coming.
        shared = min(self.clock + gpu_time / (weight + standing.weight), self._frontier)
        self.clock = max(self.clock, shared, min(least, standing.served))
