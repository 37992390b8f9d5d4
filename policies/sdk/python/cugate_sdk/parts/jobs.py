"""What is known of each job, for a `Ranking`."""

from dataclasses import dataclass, field

from .._world import Backlog, Request, pending
from ..records import Job


@dataclass
class OpenRequest(Request):
    """A request that has begun."""

    served: int = 0
    """The GPU time that it has had. A queue's work counts for the oldest request of the thread that opened the queue,
    or else for the job's oldest."""


@dataclass
class JobState(Job):
    """A job as it is now."""

    tenant: str = ""
    """Whose it is, or empty."""
    busy: bool = False
    """It has work, running or waiting."""
    gpu_time: int = 0
    """All that it has had under this instance of the policy."""
    requests: dict[int, OpenRequest] = field(default_factory=dict)
    """Those that are open, by id, in the order in which they began."""

    @property
    def deadline(self) -> int | None:
        """The earliest among its open requests."""
        return min((it.deadline for it in self.requests.values() if it.deadline is not None), default=None)

    @property
    def pending(self) -> Backlog:
        """Its unfinished work. This asks the host."""
        return pending.of_job(self.id)
