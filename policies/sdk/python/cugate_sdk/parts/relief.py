"""The minimum share of starved classes. It comes in one piece a period, so that few of a server's replies feel it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..parse import MILLISECOND

# How long a class keeps its piece without work: enough for the pause between a trainer's steps.
_IDLE_GRACE = 2 * MILLISECOND


@dataclass
class Account:
    """What one class has had in this period."""

    # A new class gives the present time, and so joins the back of the line. A stream of them would take every piece.
    relieved_at: int
    used: int = 0
    kept: int = 0
    kept_since: int | None = None

    def set_kept(self, kept: bool, now: int) -> None:
        """Says whether the class now has work that is kept back."""
        if self.kept_since is not None:
            self.kept += now - self.kept_since
        self.kept_since = now if kept else None


class Relief:
    """It watches for a period, chooses a starved class, and gives that its piece when higher work next ends."""

    def __init__(self, share: float, period: int) -> None:
        # The class that has the GPU now, whatever its rank, and the one that is about to.
        self.relieved: float | None = None
        self._chosen: float | None = None
        self._piece = int(period * share)
        self._watch = period - self._piece
        self._owed = 0
        # The end of the present step, if one is under way.
        self._until: int | None = None
        self._idle_since: int | None = None

    def due(self, now: int, busy: Collection[float]) -> int | None:
        """Returns when to call `timer`. `busy` are the ranks of the classes with work."""
        if self._until is None:
            if self._piece > 0 and len(busy) > 1:
                self._until = now + self._watch
        elif self.relieved is None:
            if self._chosen is None and len(busy) <= 1:
                return None  # With nobody kept back the period runs on without a timer.
        elif self.relieved in busy:
            self._idle_since = None
        else:
            self._idle_since = now if self._idle_since is None else self._idle_since
            return min(self._idle_since + _IDLE_GRACE, self._until)
        return self._until

    def redirect(self, old: float, new: float) -> None:
        """A piece that was meant for one class goes to another."""
        if self._chosen == old:
            self._chosen = new
        if self.relieved == old:
            self.relieved = new

    def boundary(self, idle: float, now: int) -> None:
        """A job of this rank has gone idle. A piece that begins now delays one reply and not two."""
        if self._chosen is not None and self._chosen <= idle:
            self.relieved, self._chosen, self._until, self._idle_since = self._chosen, None, now + self._owed, None

    def timer(self, now: int, accounts: Mapping[float, Account]) -> None:
        """Ends a piece, or ends a period and gives a piece to the starved class that has gone longest without one."""
        if self._chosen is not None:
            self.boundary(self._chosen, now)
            return
        watched, self.relieved, self._until = self.relieved is None, None, None
        starved = []
        for rank, account in accounts.items():
            kept, owed = account.kept_since is not None, self._piece - account.used
            account.set_kept(kept, now)
            if watched and kept and account.kept > self._watch / 2 and owed > self._piece / 10:
                starved.append((-account.relieved_at, rank, owed))
            account.used = account.kept = 0
        if starved:
            _, self._chosen, self._owed = max(starved)
            accounts[self._chosen].relieved_at, self._until = now, now + self._owed
