"""The host's functions, over a `World`. An argument on which a component would trap raises an error."""

import math
from dataclasses import dataclass
from typing import TypeVar

from .._world import Backlog, Mode
from ..parse import MICROSECOND, SECOND
from .world import World

T = TypeVar("T")
_YEAR = 365 * 24 * 3600 * SECOND


def typed(what: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{what} is {value!r}; it must be a value of type {kind.__name__}")
    return value


def unsigned(what: str, value: int, bits: int = 32) -> int:
    if not 0 <= typed(what, value, int) < 2**bits:
        raise OverflowError(f"{what} is {value}; it must be from 0 to 2**{bits} - 1")
    return value


@dataclass
class _Interface:
    _world: World

    def _knows(self, what: str, number: int, among: dict[int, T]) -> bool:
        known = unsigned(what, number) in among
        self._world.ignored += not known
        return known


class Host(_Interface):
    def now(self) -> int:
        return self._world.now

    def set_job_mode(self, job: int, mode: Mode) -> None:
        typed("the mode", mode, Mode)
        if self._knows("the job", job, self._world.jobs):
            self._world.jobs[job].mode = mode

    def set_queue_mode(self, queue: int, mode: Mode | None) -> None:
        if mode is not None:
            typed("the mode", mode, Mode)
        if self._knows("the queue", queue, self._world.queues):
            self._world.queues[queue].mode = mode

    def release(self, launch: int) -> None:
        self._world.releases.append(unsigned("the launch", launch, 64))

    def set_timer(self, token: int, delay: int) -> None:
        delay = min(max(unsigned("the delay", delay, 64), MICROSECOND), _YEAR)
        self._world.timers[unsigned("the token", token)] = self._world.now + delay

    def cancel_timer(self, token: int) -> None:
        self._world.timers.pop(unsigned("the token", token), None)

    def launch_name(self) -> str:
        return self._world.launch_name

    def log(self, message: str) -> None:
        self._world.log.append(typed("the message", message, str))

    def set_metric(self, name: str, value: float) -> None:
        if len(typed("the name", name, str).encode()) <= 128 and math.isfinite(value):
            self._world.metrics[name] = float(value)
        else:
            self._world.ignored += 1


class Sharing(_Interface):
    def under_mps(self) -> bool:
        return self._world.mps and self._world.clients > 0


class Residency(_Interface):
    def manage(self) -> None:
        self._world.moves.append("manage")

    def evict(self, job: int) -> None:
        self._move("evict", job)

    def restore(self, job: int) -> None:
        self._move("restore", job)

    def refuse(self, job: int) -> None:
        self._move("refuse", job)

    def _move(self, action: str, job: int) -> None:
        if self._knows("the job", job, self._world.jobs):
            self._world.moves.append(f"{action} {job}")


class Pending(_Interface):
    def of_queue(self, queue: int) -> Backlog:
        state = self._world.queues.get(unsigned("the queue", queue))
        return Backlog(state.pending.launches, state.pending.time) if state else Backlog(0, 0)

    def of_job(self, job: int) -> Backlog:
        backlogs = [state.pending for state in self._world.queues_of(unsigned("the job", job))]
        return Backlog(sum(it.launches for it in backlogs), sum(it.time for it in backlogs))


class Gpus(_Interface):
    def current(self) -> str:
        return self._world.gpu

    def others(self, job: int) -> list[str]:
        state = self._world.jobs.get(unsigned("the job", job))
        return list(state.other_gpus) if state else []


class Tenants(_Interface):
    def of_job(self, job: int) -> str:
        state = self._world.jobs.get(unsigned("the job", job))
        return state.tenant if state else ""


def interfaces(world: World) -> dict[str, object]:
    """Each one, by its name in the WIT."""
    return {kind.__name__.lower(): kind(world) for kind in (Host, Sharing, Residency, Pending, Gpus, Tenants)}
