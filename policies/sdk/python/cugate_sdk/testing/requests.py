"""Requests and hints, each of which reaches a policy as the other too."""

from dataclasses import replace

from .. import parse
from .._world import Request
from .base import P
from .work import WithWork


class WithRequests(WithWork[P]):
    def begin(self, job: int, name: str = "", *, waited: int = 0, deadline: int | None = None, thread: int = 1) -> int:
        """Begins a request that arrived `waited` ago, and is due `deadline` after its arrival."""
        client, arrival = self._world.job(job).client, self.now - waited
        if arrival < 0:
            raise ValueError("the request would arrive before time zero; call `advance` first")
        due = None if deadline is None else arrival + deadline
        return self._add(Request(self._world.new_id(), job, client, thread, name, arrival, due))

    def end(self, request: int) -> None:
        if request not in self._world.requests:
            raise LookupError(f"there is no request {request!r}; give an id from `begin`, once")
        job = self._world.requests[request].job
        before = self._summary(job)
        del self._world.requests[request]
        self._tell_as_hints(job, before)
        self.call("request_ended", job, request)

    def hint(self, job: int, key: str, value: str) -> None:
        state = self._world.job(job)
        self._tell("hint", job, key, value)
        if key == "deadline":
            try:
                state.hinted_deadline = self.now + parse.duration(value)
            except ValueError:
                state.hinted_deadline = None
        elif key == "request" and value in ("begin", "end"):
            deadline, state.hinted_deadline = state.hinted_deadline, None
            self._end_requests(job, client=0)
            if value == "begin":
                self._add(Request(self._world.new_id(), job, 0, 0, "", self.now, deadline))
        self._settle()

    def _add(self, request: Request) -> int:
        before = self._summary(request.job)
        self._world.requests[request.id] = request
        self._tell_as_hints(request.job, before)
        self.call("request_began", replace(request))
        return request.id

    def _end_requests(self, job: int, client: int) -> None:
        for request in [it.id for it in self._world.requests.values() if (it.job, it.client) == (job, client)]:
            self.end(request)

    def _summary(self, job: int) -> tuple[bool, int | None]:
        """All that hints can say of a job's marked requests: whether it has any, and the earliest deadline."""
        marked = [it for it in self._world.requests.values() if it.job == job and it.client]
        return bool(marked), min((it.deadline for it in marked if it.deadline is not None), default=None)

    def _tell_as_hints(self, job: int, before: tuple[bool, int | None]) -> None:
        (had_any, old_deadline), (has_any, deadline) = before, self._summary(job)
        if has_any and deadline != old_deadline:
            left = "" if deadline is None else f"{max(deadline - self.now, 0) // parse.MICROSECOND}us"
            self._tell("hint", job, "deadline", left)
        if has_any != had_any:
            self._tell("hint", job, "request", "begin" if has_any else "end")
