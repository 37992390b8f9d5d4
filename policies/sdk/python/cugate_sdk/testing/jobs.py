"""Jobs and queues come, change and go."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

from .._world import Client, Queue
from ..records import Job
from .base import P
from .requests import WithRequests
from .world import JobState, QueueState


class FakeHost(WithRequests[P]):
    """One instance of a policy, which is `policy`, and the machine that it sees."""

    def join(
        self,
        name: str = "",
        *,
        priority: int = 0,
        weight: int = 100,
        user: int = 0,
        tenant: str = "",
        labels: Mapping[str, str] | None = None,
    ) -> int:
        """A job joins, with one client and one idle queue."""
        world = self._world
        job, client = Job(world.new_id(), name, user, priority, weight, dict(labels or {})), world.new_id()
        world.jobs[job.id] = JobState(job, client, tenant)
        self.call("job_joined", deepcopy(job))
        world.clients += 1
        self.call("client_joined", Client(client, job.id, name))
        self.open_queue(job.id)
        return job.id

    def change(self, job: int, **to: Any) -> None:
        """Takes the keywords of `join`. What is left out stays as it is."""
        state = self._world.job(job)
        state.tenant = to.pop("tenant", state.tenant)
        state.job = replace(state.job, **to)
        self.call("job_changed", deepcopy(state.job))

    def leave(self, job: int) -> None:
        """Its queues close, its requests end, and it leaves."""
        client = self._world.job(job).client
        for state in self._world.queues_of(job):
            self.close_queue(state.queue.id)
        self._end_requests(job, client)
        self._world.clients -= 1
        self.call("client_left", job, client)
        self._end_requests(job, client=0)
        self.call("job_left", job)
        del self._world.jobs[job]

    def set_other_gpus(self, job: int, gpus: Iterable[str]) -> None:
        self._world.job(job).other_gpus = sorted(gpus)
        self.call("gpus_changed", job)

    def open_queue(self, job: int, cuda_priority: int = 0, *, thread: int = 1) -> int:
        queue = Queue(self._world.new_id(), self._world.job(job).client, job, thread, cuda_priority)
        self._world.queues[queue.id] = QueueState(queue)
        self.call("queue_opened", replace(queue))
        return queue.id

    def close_queue(self, queue: int) -> None:
        state = self._world.queue(queue)
        self._drain(state)
        self.call("queue_closed", state.queue.job, queue)
        del self._world.queues[queue]
