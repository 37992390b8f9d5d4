"""One class of jobs, which share the GPU by weight.

One job *holds* the turn, and the others wait closed in a `Line`. One that leaves the GPU idle in its turns *rides*
instead: it runs beside the holder.
"""

from dataclasses import dataclass

from .._world import Mode, host
from ..parse import MILLISECOND
from .line import Line, Standing
from .modes import Modes

# How long an idle holder is waited for, where one launch of the next in line would keep the GPU for longer. One that
# has used little of its turn is waited for only if that launch is longer than a turn.
_ANTICIPATION = MILLISECOND
# A launch that outlasts its turn is time-sliced with the next holder's work, and then neither is measured well. So a
# turn is stretched to hold this many of the holder's launches, up to this length.
_LAUNCHES_IN_A_TURN = 8
_LONGEST_STRETCH = 40 * MILLISECOND
# A rider that uses this much may be short of time, and takes turns again.
_HUNGRY = 0.25
# A ride doubles, up to this many turns, each time that the turns between rides are wasted.
_LONGEST_RIDE = 64


@dataclass
class Member(Standing):
    job: int = 0
    busy: bool = False
    # For a rider, when the span being judged began.
    riding: int | None = None
    # The length of its last ride, in turns.
    ride: int = 0
    # Since it was last judged: how long it has held the turn; its own GPU time if it rides, or else the class's.
    held: int = 0
    used: int = 0
    # About its longest recent launch.
    launch: int = 0


class Turns:
    def __init__(self, modes: Modes, turn: int, well_used: float) -> None:
        """A turn of zero makes everyone ride."""
        self.members: dict[int, Member] = {}
        self.busy = 0
        # The mode of all, except that in a gated class only the holder and the riders are not closed.
        self.pace = Mode.CLOSED
        self._modes, self._turn, self._well_used = modes, turn, well_used
        # Nobody knows how far a newcomer's turn will stretch. If a crowd's were underrated, they would all go first.
        self._line = Line(max(turn, _LONGEST_STRETCH))
        # The holder and the riders. An idle one stays until it is in the way, so that it can start without asking.
        self._running: set[int] = set()
        self._holder: Member | None = None
        # When the holder went idle.
        self._vacated: int | None = None
        # How much of the present turn had passed at `_since`.
        self._spent = self._since = 0
        # About the longest recent report. A graph is reported only at its end, so shorter spans cannot be judged.
        self._grain = 0

    def due(self) -> int | None:
        """When to call `pass_on`."""
        if self.pace is not Mode.GATED or not self._line.jobs:
            return None
        if self._vacated is not None:
            return self._vacated + _ANTICIPATION
        stretch = min(self._holder.launch * _LAUNCHES_IN_A_TURN, _LONGEST_STRETCH) if self._holder else 0
        return self._since + max(max(self._turn, stretch) - self._spent, 0)

    def put(self, job: int, weight: float) -> None:
        """Adds an idle job, with a sleeper's credit, or changes a job's weight."""
        if job not in self.members:
            self.members[job] = Member(job=job, riding=None if self._turn else 0)
        self.members[job].weight = weight
        if self._line.remove(job):
            self._line.insert(job, self.members[job])
        self._apply(job)

    def remove(self, job: int) -> None:
        self.set_busy(job, False)
        if self._holder is self.members[job]:
            self.pass_on()
        self._running.discard(job)
        del self.members[job]

    def set_pace(self, pace: Mode) -> None:
        self._account()
        before, self.pace = self.pace, pace
        for job in self.members if Mode.OPEN in (before, pace) else self._running:
            self._apply(job)
        if pace is Mode.CLOSED:
            self._running = {it for it in self._running if self.members[it].busy or self.members[it] is self._holder}

    def set_busy(self, job: int, busy: bool) -> None:
        member = self.members[job]
        if member.busy == busy:
            return
        self._account()
        member.busy = busy
        self.busy += 1 if busy else -1
        if member is self._holder:
            self._vacated = None if busy else host.now()
        if busy:
            self._enter(member)
        else:
            self._line.remove(job)
            if member.riding is None:
                self._line.rest(member)
            self._fill_vacancy()

    def charge(self, job: int, gpu_time: int, launches: int) -> None:
        if self.pace is Mode.OPEN or not self._turn:
            return
        member, holder = self.members[job], self._holder
        self._grain = max(self._grain, gpu_time)
        if holder:
            holder.used += gpu_time
        member.launch = max(gpu_time // max(launches, 1), member.launch - member.launch // 8)
        if member.riding is None:
            waits = self._line.remove(job)
            self._line.charge(member, gpu_time, None if holder is member else holder)
            if waits:
                self._line.insert(job, member)
        else:
            self._charge_rider(member, gpu_time, host.now() - member.riding)

    def pass_on(self) -> None:
        """Takes the turn from the holder, and gives it to the first in line."""
        self._account()
        if holder := self._holder:
            if holder.held >= self._span():
                wasted = holder.used < holder.held * self._well_used
                holder.ride = min(max(holder.ride * 2, 1), _LONGEST_RIDE) if wasted else 0
                holder.riding, holder.held, holder.used = host.now() if wasted else None, 0, 0
                self._grain //= 2
            if holder.riding is None:
                if holder.busy:
                    self._line.insert(holder.job, holder)
                self._running.discard(holder.job)
                self._apply(holder.job)
        self._holder, self._spent, self._vacated = None, 0, None
        if self._line.jobs:
            job = self._line.first()
            self._line.remove(job)
            self._holder = self.members[job]
            self._running.add(job)
            self._apply(job)

    def _charge_rider(self, member: Member, gpu_time: int, ridden: int) -> None:
        member.served += gpu_time / member.weight
        member.used += gpu_time
        over = ridden >= self._span() * member.ride
        hungry = over and member.used >= ridden * _HUNGRY
        if hungry or member.served > self._line.clock + self._span() / member.weight:
            member.riding, member.used = None, 0
            self._running.discard(member.job)
            if member.busy:
                self._enter(member)
            self._apply(member.job)
        elif over:
            member.riding, member.used = host.now(), 0

    def _enter(self, member: Member) -> None:
        """Finds a place for a job with work."""
        self._account()
        holder = self._holder
        self._line.wake(member, holder)
        if member.riding is not None:
            self._running.add(member.job)
        elif member is not holder:
            self._line.insert(member.job, member)
            # One that is well behind does not wait out the turn, or each pause between its steps would cost it one.
            if holder is None or member.served + self._turn / 2 / member.weight < holder.served:
                self.pass_on()
            self._fill_vacancy()
        self._apply(member.job)

    def _fill_vacancy(self) -> None:
        """Passes on the turn of an idle holder, unless a long launch would slip into each pause between its steps."""
        if self._holder is None or self._vacated is None or not self._line.jobs:
            return
        first = self.members[self._line.first()]
        long = _ANTICIPATION if self._spent >= 4 * _ANTICIPATION else self._turn
        if first.launch <= long or first.served <= self._holder.served or host.now() - self._vacated >= _ANTICIPATION:
            self.pass_on()

    def _span(self) -> int:
        """The shortest span over which use of the GPU can be judged."""
        return max(self._turn, self._grain * 4)

    def _account(self) -> None:
        before, self._since = self._since, host.now()
        if self._holder and self._holder.busy and self.pace is Mode.GATED:
            self._holder.held += self._since - before
            self._spent += self._since - before

    def _apply(self, job: int) -> None:
        self._modes.want(job, Mode.CLOSED if self.pace is Mode.GATED and job not in self._running else self.pace)
