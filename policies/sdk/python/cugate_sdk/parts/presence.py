"""Decides how long a job keeps its claim on the GPU after its work ends."""

from dataclasses import dataclass

from ..parse import MILLISECOND

# The longest gap inside a request for which lower classes are kept back.
_REQUEST_GAP = 20 * MILLISECOND


@dataclass
class Presence:
    linger: int
    busy: bool = False
    in_request: bool = False
    _idle_since: int | None = None
    # A bit for each of the last eight gaps, set if lingering would have bridged it.
    _short_gaps: int = 0

    def set_busy(self, busy: bool, now: int) -> None:
        if busy and self._idle_since is not None:
            self._short_gaps = (self._short_gaps << 1 | (now - self._idle_since <= self.linger)) & 0xFF
        self.busy, self._idle_since = busy, None if busy else now

    def grace(self) -> int:
        """How long to wait for more work. Lingering after every request would only take time from the others."""
        if self.in_request:
            return max(_REQUEST_GAP, self.linger)
        return self.linger if self._short_gaps.bit_count() >= 5 else 0
