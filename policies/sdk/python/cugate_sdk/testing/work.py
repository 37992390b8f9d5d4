"""Work begins, is launched and finishes, as time passes."""

import zlib

from .._world import Backlog, Dim3, Launch, LaunchKind, Work
from ..parse import MICROSECOND, MILLISECOND
from .base import Base, P
from .imports import unsigned
from .world import LaunchState, QueueState

_UNMEASURED = 100 * MICROSECOND


class WithWork(Base[P]):
    def queue(self, job: int) -> int:
        """The job's first queue."""
        queues = self._world.queues_of(self._world.job(job).job.id)
        if not queues:
            raise LookupError(f"job {job} has closed all its queues; call `open_queue`")
        return queues[0].queue.id

    def busy(self, job: int) -> None:
        """The job's first queue has work."""
        self.queue_busy(self.queue(job))

    def idle(self, job: int) -> None:
        """The work of all its queues has finished."""
        for state in self._world.queues_of(self._world.job(job).job.id):
            self.queue_idle(state.queue.id)

    def queue_busy(self, queue: int) -> None:
        state = self._world.queue(queue)
        if not state.is_busy:
            job, is_first = state.queue.job, not self._is_busy(state.queue.job)
            state.is_busy = True
            self._tell("queue_busy", job, queue)
            if is_first:
                self._tell("job_busy", job)
            self._settle()

    def queue_idle(self, queue: int) -> None:
        if self._world.queue(queue).held:
            raise ValueError(f"queue {queue} cannot go idle while it has a held launch")
        self._drain(self._world.queue(queue))

    def launch(
        self,
        queue: int,
        name: str = "",
        *,
        estimate: int = 0,
        kind: LaunchKind = LaunchKind.KERNEL,
        grid: tuple[int, int, int] = (1, 1, 1),
        block: tuple[int, int, int] = (1, 1, 1),
        shared_memory: int = 0,
        registers: int = 0,
        bytes: int = 0,
    ) -> int:
        """Makes the queue busy, like the next two. The launch is pending whether it runs or is held."""
        self.queue_busy(queue)
        state, launch = self._world.queue(queue), self._world.new_id()
        origin = (launch, state.queue.job, queue, state.queue.thread, kind, zlib.crc32(name.encode()))
        if kind != LaunchKind.KERNEL:
            grid, block, shared_memory, registers = (0, 0, 0), (0, 0, 0), 0, 0
        shape = (Dim3(*grid), Dim3(*block), shared_memory, registers, bytes)
        state.held.append(LaunchState(Launch(*origin, *shape, estimate), name))
        self._review(state)
        self.set_pending(queue, state.pending.launches + 1, state.pending.time + (estimate or _UNMEASURED))
        return launch

    def set_pending(self, queue: int, launches: int, time: int) -> None:
        backlog = Backlog(unsigned("the number of launches", launches), unsigned("the time", time, 64))
        self.queue_busy(queue)
        self._tell_pending(self._world.queue(queue), backlog)
        self._settle()

    def complete(self, queue: int, launches: int, gpu_time: int) -> None:
        """The queue's oldest launches have finished, and are pending no longer. The clock does not move."""
        unsigned("the number of launches", launches)
        unsigned("the GPU time", gpu_time, 64)
        self.queue_busy(queue)
        state = self._world.queue(queue)
        time = max(state.pending.time - gpu_time, 0)
        self._tell_pending(state, Backlog(max(state.pending.launches - launches, int(time > 0)), time))
        self._finish(state, launches, gpu_time)
        self._settle()

    def advance(self, time: int) -> None:
        """Time passes, and timers fall due."""
        world = self._world
        end = world.now + unsigned("the time", time, 64)
        while due := [(at, token) for token, at in world.timers.items() if at <= end]:
            at, token = min(due)
            world.pass_to(at)
            del world.timers[token]
            self.call("timer", token)
        world.pass_to(end)

    def run(self, time: int) -> None:
        """The same, while the busy queues that may run share the GPU equally.

        Each reports a launch every millisecond and at every timer, and none runs out of work.
        """
        world = self._world
        end = world.now + unsigned("the time", time, 64)
        while world.now < end:
            step = min(end, world.now + MILLISECOND, *world.timers.values()) - world.now
            running = [queue for queue, state in world.queues.items() if world.runs(state)]
            world.pass_to(world.now + step)
            for queue in running:
                self.complete(queue, 1, step // len(running))
            self.advance(0)

    def _is_busy(self, job: int) -> bool:
        return any(state.is_busy for state in self._world.queues_of(job))

    def _tell_pending(self, state: QueueState, backlog: Backlog) -> None:
        if backlog != state.pending:
            state.pending = Backlog(backlog.launches, backlog.time)
            self._tell("pending_changed", state.queue.job, state.queue.id, backlog)

    def _finish(self, state: QueueState, launches: int, gpu_time: int) -> None:
        through = max((it.launch.id for it in state.running[:launches] if it.is_told), default=0)
        del state.running[:launches]
        self._world.jobs[state.queue.job].gpu_time += gpu_time
        self._tell("completed", Work(state.queue.job, state.queue.id, launches, gpu_time, through))

    def _drain(self, state: QueueState) -> None:
        job = state.queue.job
        self._release(state)
        self._tell_pending(state, Backlog(0, 0))
        if state.running:
            self._finish(state, len(state.running), 0)
        if state.is_busy:
            state.is_busy = False
            self._tell("queue_idle", job, state.queue.id)
            if not self._is_busy(job):
                self._world.jobs[job].wait = 0
                self._tell("job_idle", job)
        self._settle()
