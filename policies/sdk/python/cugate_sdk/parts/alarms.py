"""Timers that need no token, and any number of alarms on one of them."""

import itertools

from .._world import host

FIRST_TOKEN = 0xF000_0000
"""The parts take their timers' tokens from here up. Any lower one is free for `host.set_timer`."""

_tokens = itertools.count(FIRST_TOKEN)


class Timer:
    """One of the host's timers, set by the time at which it is due."""

    def __init__(self) -> None:
        self.token = next(_tokens)
        self.due: int | None = None

    def set(self, due: int | None) -> None:
        """Sets, moves or clears it. The host is called only for a change."""
        if due != self.due:
            self.due = due
            if due is None:
                host.cancel_timer(self.token)
            else:
                host.set_timer(self.token, min(max(due - host.now(), 0), 2**63))

    def fired(self, token: int) -> bool:
        """In the `timer` hook, says whether the token is this one's. It is then no longer set."""
        if token != self.token or self.due is None:
            return False
        self.due = None
        return True


class Alarms:
    """At most one alarm for each id, all on one `Timer`, since the host limits how many a policy has."""

    def __init__(self) -> None:
        self._timer = Timer()
        self._due: dict[int, int] = {}

    def set(self, key: int, due: int | None) -> None:
        """Sets, moves or clears the alarm of `key`."""
        # A timer that comes early is set again then, which saves moving it for every alarm that is cleared.
        if due is not None:
            self._due[key] = due
            if self._timer.due is None or due < self._timer.due:
                self._timer.set(due)
        elif self._due.pop(key, None) is not None and not self._due:
            self._timer.set(None)

    def take(self, token: int) -> list[int]:
        """In the `timer` hook, takes the alarms that are due, earliest first."""
        if not self._timer.fired(token):
            return []
        now = host.now()
        rung = [key for _, key in sorted((due, key) for key, due in self._due.items() if due <= now)]
        for key in rung:
            del self._due[key]
        self._timer.set(min(self._due.values(), default=None))
        return rung
