"""Strict priority between classes of jobs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .._world import Mode, host
from ..records import Setup
from .alarms import Alarms, Timer
from .modes import Modes
from .presence import Presence
from .relief import Account, Relief
from .tuning import Tuning
from .turns import Turns


@dataclass
class _Member:
    rank: float
    weight: float
    presence: Presence
    # It is busy, or expected to be again in a moment.
    claims: bool = False


class Ranks:
    """Classes, turns by weight with credit, and the minimum share, on `Modes`.

    Jobs of one rank are a class. The highest class with work runs, and the rest are closed. The top class is open,
    since nothing can take the GPU from it; a lower one is gated, and its jobs take turns. For turns alone, give all one
    rank and gate the top.

    Each method applies its modes before it returns, and ignores a job that was not `put`. `Ranking` makes all these
    calls for a policy.
    """

    def __init__(self, setup: Setup, tuning: Tuning) -> None:
        self._tuning, self._turn = tuning, tuning.turn
        self._modes = Modes(setup)
        self._members: dict[int, _Member] = {}
        self._classes: dict[float, Turns] = {}
        self._accounts: dict[float, Account] = {}
        self._busy: set[float] = set()
        # The classes that are open and gated. Every other is closed.
        self._free: float | None = None
        self._running: float | None = None
        self._gate_top = False
        self._relief = Relief(tuning.min_share, tuning.period)
        self._lingering, self._turn_timer, self._relief_timer = Alarms(), Timer(), Timer()

    def rank(self, job: int) -> float | None:
        """None if it was not `put`."""
        return self._members[job].rank if job in self._members else None

    def gate_top(self, gated: bool) -> None:
        """Treats the top class as any other, for a policy that must be able to stop everyone."""
        if gated != self._gate_top:
            self._gate_top = gated
            self._settle()

    def set_under_mps(self, under_mps: bool) -> None:
        """Call it with `sharing.under_mps()` whenever a client joins or leaves."""
        turn = self._tuning.mps_turn if under_mps else self._tuning.turn
        if turn != self._turn:
            self._turn = turn
            self._classes.clear()
            for job, member in self._members.items():
                self._place(job, member.rank, member.weight, self._accounts[member.rank])
            self._settle()

    def put(self, job: int, rank: float, weight: float) -> None:
        """Adds a job, or changes its rank and weight. A higher rank goes first, and a weight is any number above 0."""
        _check(job, rank, weight)
        self._modes.add(job)
        self._members.setdefault(job, _Member(rank, weight, Presence(self._tuning.linger)))
        self._place(job, rank, weight, Account(host.now()))
        self._settle()

    def shift(self, changes: Iterable[tuple[int, float, float]]) -> None:
        """Gives jobs new ranks and weights in one step, for those that change as the work goes on.

        Unlike with `put`, a job that founds a class brings along its claim to the minimum share. So it gets that share
        even if no rank of its lasts for a period.
        """
        changed = False
        for job, rank, weight in changes:
            member = self._members.get(job)
            if member is None or (member.rank == rank and member.weight == weight):
                continue
            _check(job, rank, weight)
            old, changed = member.rank, True
            self._place(job, rank, weight, self._accounts[old])
            if old not in self._classes:
                if member.claims:
                    self._relief.redirect(old, rank)
                if self._running == old:
                    self._running = rank
        if changed:
            self._settle()

    def remove(self, job: int) -> None:
        """Call it when the job has left."""
        if member := self._members.pop(job, None):
            self._classes[member.rank].remove(job)
            self._note(member.rank)
            self._modes.remove(job)
            self._lingering.set(job, None)
            self._settle()

    def set_busy(self, job: int, busy: bool) -> None:
        """Call it when the job gets work, and when that runs out."""
        if member := self._members.get(job):
            self._modes.set_waiting(job, busy)
            if not busy:
                self._relief.boundary(member.rank, host.now())
            member.presence.set_busy(busy, host.now())
            self._review_claim(job, member)

    def set_in_request(self, job: int, in_request: bool) -> None:
        """While a job is in a request, gaps of up to 20 ms in its work keep lower classes closed."""
        if member := self._members.get(job):
            member.presence.in_request = in_request
            self._review_claim(job, member)

    def charge(self, job: int, gpu_time: int, launches: int) -> None:
        """Call it in `completed`."""
        if member := self._members.get(job):
            self._accounts[member.rank].used += gpu_time
            self._modes.charge(job, gpu_time)
            self._classes[member.rank].charge(job, gpu_time, launches)
            self._finish()

    def timer(self, token: int) -> None:
        """Call it in the `timer` hook with every token."""
        self._modes.timer(token)
        for job in self._lingering.take(token):
            self._claim(job, False)
        if self._turn_timer.fired(token) and self._running in self._classes:
            self._classes[self._running].pass_on()
        if self._relief_timer.fired(token):
            self._relief.timer(host.now(), self._accounts)
        self._settle()

    def _review_claim(self, job: int, member: _Member) -> None:
        presence = member.presence
        grace = 0 if presence.busy else presence.grace()
        lingers = grace > 0 and (member.claims or presence.in_request) and min(self._classes) < member.rank
        self._lingering.set(job, host.now() + grace if lingers else None)
        self._claim(job, presence.busy or lingers)
        self._settle()

    def _claim(self, job: int, claims: bool) -> None:
        member = self._members[job]
        member.claims = claims
        self._classes[member.rank].set_busy(job, claims)
        self._note(member.rank)

    def _place(self, job: int, rank: float, weight: float, account: Account) -> None:
        """Moves a job to its class, which starts with a copy of `account` if it is new."""
        member = self._members[job]
        if rank not in self._classes:
            self._classes[rank] = Turns(self._modes, self._turn, self._tuning.well_used)
            self._accounts[rank] = replace(account)
        if member.rank != rank:
            self._classes[member.rank].remove(job)
            self._note(member.rank)
        member.rank, member.weight = rank, weight
        self._classes[rank].put(job, weight)
        self._claim(job, member.claims)

    def _note(self, rank: float) -> None:
        """Keeps what is derived from a class in step with it."""
        turns = self._classes[rank]
        self._accounts[rank].set_kept(turns.busy > 0 and turns.pace is Mode.CLOSED, host.now())
        if turns.busy:
            self._busy.add(rank)
        else:
            self._busy.discard(rank)
        if not turns.members:
            del self._classes[rank], self._accounts[rank]

    def _settle(self) -> None:
        """Picks the classes that may run. With no work anywhere the last one stays, so it can start without asking."""
        top, relieved = None if self._gate_top else max(self._classes, default=None), self._relief.relieved
        chosen = max(self._busy, default=self._running) if relieved is None else relieved
        before = (self._running, self._free)
        self._free = top if relieved is None or chosen == top else None
        self._running = None if chosen == top else chosen
        for rank in (*before, self._running, self._free):
            pace = Mode.OPEN if rank == self._free else Mode.GATED if rank == self._running else Mode.CLOSED
            if rank in self._classes and self._classes[rank].pace is not pace:
                self._classes[rank].set_pace(pace)
                self._note(rank)
        self._relief_timer.set(self._relief.due(host.now(), self._busy))
        self._finish()

    def _finish(self) -> None:
        self._modes.flush()
        self._turn_timer.set(self._classes[self._running].due() if self._running in self._classes else None)


def _check(job: int, rank: float, weight: float) -> None:
    if not isinstance(rank, int | float) or math.isnan(rank):
        raise TypeError(f"the rank of job {job} is {rank!r}; it must be a number")
    if not isinstance(weight, int | float) or not 0 < weight < math.inf:
        raise ValueError(f"the weight of job {job} is {weight!r}; it must be a finite number above 0")
