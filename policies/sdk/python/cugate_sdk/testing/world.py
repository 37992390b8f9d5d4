"""The state of the fake machine."""

from dataclasses import dataclass, field

from .._world import Backlog, Launch, Mode, Queue, Request
from ..records import Job


@dataclass
class JobState:
    job: Job
    client: int
    tenant: str
    mode: Mode = Mode.OPEN
    other_gpus: list[str] = field(default_factory=list)
    hinted_deadline: int | None = None
    gpu_time: int = 0
    wait: int = 0
    longest_wait: int = 0


@dataclass
class LaunchState:
    launch: Launch
    name: str
    is_told: bool = False


@dataclass
class QueueState:
    queue: Queue
    mode: Mode | None = None
    is_busy: bool = False
    pending: Backlog = field(default_factory=lambda: Backlog(0, 0))
    held: list[LaunchState] = field(default_factory=list)
    running: list[LaunchState] = field(default_factory=list)


@dataclass
class World:
    gpu: str
    mps: bool
    now: int = 0
    last_id: int = 0
    clients: int = 0
    jobs: dict[int, JobState] = field(default_factory=dict)
    queues: dict[int, QueueState] = field(default_factory=dict)
    requests: dict[int, Request] = field(default_factory=dict)
    timers: dict[int, int] = field(default_factory=dict)
    releases: list[int] = field(default_factory=list)
    launch_name: str = ""
    log: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    moves: list[str] = field(default_factory=list)
    ignored: int = 0

    def new_id(self) -> int:
        """All kinds share one series, so that an id of the wrong kind names nothing."""
        self.last_id += 1
        return self.last_id

    def job(self, job: int) -> JobState:
        if job not in self.jobs:
            raise LookupError(f"there is no job {job!r}; give an id from `join`")
        return self.jobs[job]

    def queue(self, queue: int) -> QueueState:
        if queue not in self.queues:
            raise LookupError(f"there is no queue {queue!r}; `queue(job)` gives that of a job")
        return self.queues[queue]

    def queues_of(self, job: int) -> list[QueueState]:
        return [state for state in self.queues.values() if state.queue.job == job]

    def mode_of(self, state: QueueState) -> Mode:
        return state.mode or self.jobs[state.queue.job].mode

    def holder_of(self, launch: int) -> QueueState | None:
        return next((it for it in self.queues.values() if any(held.launch.id == launch for held in it.held)), None)

    def runs(self, state: QueueState) -> bool:
        return state.is_busy and not state.held and self.mode_of(state) != Mode.CLOSED

    def pass_to(self, time: int) -> None:
        elapsed, self.now = time - self.now, time
        busy = {it.queue.job for it in self.queues.values() if it.is_busy}
        waiting = busy - {it.queue.job for it in self.queues.values() if self.runs(it)}
        for job, state in self.jobs.items():
            state.wait = state.wait + elapsed if job in waiting else 0
            state.longest_wait = max(state.longest_wait, state.wait)
