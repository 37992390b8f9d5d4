"""A whole policy, made of what its subclass says about jobs."""

from .._world import Backlog, Client, Queue, Request, Work, host, sharing, tenants
from ..parse import MICROSECOND
from ..policy import Policy
from ..records import Job, Setup
from .alarms import FIRST_TOKEN, Timer
from .jobs import JobState, OpenRequest
from .ranks import Ranks
from .tuning import Tuning

# Ticks that came faster would use up the policy's processor time.
_SHORTEST_TICK = 100 * MICROSECOND


class Ranking(Policy):
    """A policy that says which rank and weight each job has now, and leaves the modes to `Ranks`.

    Its settings are its own and those of `Tuning`. To change the fallback of one of those, put it in `SETTINGS` too.
    A subclass that has `__init__` or a hook of its own calls `super()` there, and sets no modes.

    | after | it is asked about |
    | --- | --- |
    | a job joins, changes, leaves, wakes or rests, or a request begins or ends | that job; all if `survey` says so |
    | `completed`, `pending_changed`, `hint`, `memory_changed`, `gpus_changed` | that job |
    | a timer from `host.set_timer`, or a `tick` | all, after `survey` |
    """

    def rank(self, job: JobState, /) -> float:
        """The highest rank with work runs. Jobs of one rank take turns."""
        return 0

    def weight(self, job: JobState, /) -> float:
        """Its share among the jobs of its rank: any number above 0. Idle jobs are asked about too."""
        return job.weight

    def survey(self) -> bool:
        """A look at all `jobs` before it is asked about any. Return True to be asked about them all."""
        return False

    def tick(self) -> int | None:
        """How often to be asked about all jobs while two or more have work, where time alone changes their order."""
        return None

    def request_served(self, request: OpenRequest, /) -> None:
        """A request has ended, with all the GPU time that it was served."""

    def gate_top(self) -> bool:
        """Whether the highest rank is gated too. An open job runs a little faster, but takes no turns."""
        return len(self.jobs) > 1

    def __init_subclass__(cls) -> None:
        own = {setting.key for setting in cls.SETTINGS}
        cls.SETTINGS = (*cls.SETTINGS, *(setting for setting in Tuning.SETTINGS if setting.key not in own))

    def __init__(self, setup: Setup) -> None:
        self.jobs: dict[int, JobState] = {}
        """All jobs on this GPU, by id."""
        self.__ranks, self.__tick = Ranks(setup, Tuning.read(setup)), Timer()
        self.__threads: dict[int, tuple[int, int]] = {}
        self.__busy = 0

    def job_joined(self, job: Job, /) -> None:
        self.jobs[job.id] = JobState(**vars(job))
        self.__put(self.jobs[job.id])

    def job_changed(self, job: Job, /) -> None:
        vars(self.jobs[job.id]).update(vars(job))
        self.__put(self.jobs[job.id])

    def job_left(self, job: int, /) -> None:
        del self.jobs[job]
        self.__ranks.remove(job)
        self.__review(job)

    def client_joined(self, client: Client, /) -> None:
        self.__ranks.set_under_mps(sharing.under_mps())

    def client_left(self, job: int, client: int, /) -> None:
        self.__ranks.set_under_mps(sharing.under_mps())

    def queue_opened(self, queue: Queue, /) -> None:
        self.__threads[queue.id] = (queue.client, queue.thread)

    def queue_closed(self, job: int, queue: int, /) -> None:
        del self.__threads[queue]

    # A job wakes into its new class, and rests in its old one.
    def job_busy(self, job: int, /) -> None:
        self.jobs[job].busy = True
        self.__busy += 1
        self.__review(job)
        self.__ranks.set_busy(job, True)

    def job_idle(self, job: int, /) -> None:
        self.jobs[job].busy = False
        self.__busy -= 1
        self.__ranks.set_busy(job, False)
        self.__review(job)

    def completed(self, work: Work, /) -> None:
        state = self.jobs[work.job]
        state.gpu_time += work.gpu_time
        if requests := state.requests.values():
            own = (it for it in requests if (it.client, it.thread) == self.__threads.get(work.queue))
            next(own, next(iter(requests))).served += work.gpu_time
        self.__ranks.charge(work.job, work.gpu_time, work.launches)
        self.__ask(work.job)

    def request_began(self, request: Request, /) -> None:
        self.jobs[request.job].requests[request.id] = OpenRequest(**vars(request))
        self.__review_requests(request.job)

    def request_ended(self, job: int, request: int, /) -> None:
        self.request_served(self.jobs[job].requests.pop(request))
        self.__review_requests(job)

    def hint(self, job: int, key: str, value: str, /) -> None:
        self.__ask(job)

    def pending_changed(self, job: int, queue: int, backlog: Backlog, /) -> None:
        self.__ask(job)

    def memory_changed(self, job: int, size: int, /) -> None:
        self.__ask(job)

    def gpus_changed(self, job: int, /) -> None:
        self.__ask(job)

    def timer(self, token: int, /) -> None:
        if token < FIRST_TOKEN or self.__tick.fired(token):
            self.__review(None)
        else:
            self.__ranks.timer(token)

    def __put(self, job: JobState) -> None:
        job.tenant = tenants.of_job(job.id)
        everyone = self.survey()
        self.__ranks.put(job.id, self.rank(job), self.weight(job))
        self.__end_review(everyone)

    def __ask(self, job: int) -> None:
        if state := self.jobs.get(job):
            self.__ranks.shift([(job, self.rank(state), self.weight(state))])

    def __review(self, job: int | None) -> None:
        """Follows a change to `job`, or with None a timer."""
        everyone = self.survey() or job is None
        if not everyone and job is not None:
            self.__ask(job)
        self.__end_review(everyone)

    def __end_review(self, everyone: bool) -> None:
        if everyone:
            self.__ranks.shift([(job.id, self.rank(job), self.weight(job)) for job in self.jobs.values()])
        self.__ranks.gate_top(self.gate_top())
        period = self.tick() if self.__busy > 1 else None
        due = None if period is None else host.now() + max(int(period), _SHORTEST_TICK)
        self.__tick.set(due and min(due, self.__tick.due or due))

    def __review_requests(self, job: int) -> None:
        self.__review(job)
        self.__ranks.set_in_request(job, bool(self.jobs[job].requests))
