from cugate_sdk import MICROSECOND, Job, Launch, Mode, Policy, Setting, Setup, Verdict, export, host

# What a launch costs until its duration is known.
LEAST_COST = 5 * MICROSECOND


@export
class Pace(Policy):
    NAME = "pace"
    ABOUT = "No stream gets far ahead of the slowest busy one"
    SETTINGS = (
        Setting("lead", "2ms", "How much GPU time a stream may get ahead"),
        Setting("patience", "50ms", "The longest hold"),
    )
    STATE_VERSION = 1

    def __init__(self, setup: Setup) -> None:
        self.lead = setup.duration("lead")
        self.patience = setup.duration("patience")
        self.weights: dict[int, int] = {}
        # The GPU time that each busy queue has asked for, scaled by its job's weight.
        self.clocks: dict[int, int] = {}
        # The lowest of those clocks. A queue that wakes starts here.
        self.floor = 0
        # The newest held launch of each queue.
        self.held: dict[int, int] = {}
        self.launches = 0

    def job_joined(self, job: Job) -> None:
        self.job_changed(job)
        host.set_job_mode(job.id, Mode.ASK)

    def job_changed(self, job: Job) -> None:
        self.weights[job.id] = job.weight

    def job_left(self, job: int) -> None:
        del self.weights[job]

    def queue_busy(self, job: int, queue: int) -> None:
        self.clocks[queue] = self.floor

    def queue_idle(self, job: int, queue: int) -> None:
        self.clocks.pop(queue, None)
        self.held.pop(queue, None)
        self.catch_up()
        host.set_metric("launches", float(self.launches))

    def launch(self, launch: Launch) -> Verdict:
        self.launches += 1
        cost = max(launch.estimate, LEAST_COST) * 100 // self.weights[launch.job]
        self.clocks[launch.queue] = self.clocks.get(launch.queue, self.floor) + cost
        self.catch_up()
        if not self.is_ahead(launch.queue):
            return Verdict.RUN
        if launch.queue not in self.held:
            host.set_timer(launch.queue, self.patience)
        self.held[launch.queue] = launch.id
        return Verdict.HOLD

    def timer(self, queue: int) -> None:
        self.release(queue)

    def save(self) -> bytes:
        return self.launches.to_bytes(8, "little")

    def restore(self, version: int, saved: bytes) -> None:
        if version == 1 and len(saved) == 8:
            self.launches = int.from_bytes(saved, "little")
            host.log(f"Python takes over after {self.launches} launches")

    def release(self, queue: int) -> None:
        if queue in self.held:
            host.release(self.held.pop(queue))
            host.cancel_timer(queue)

    def is_ahead(self, queue: int) -> bool:
        return self.clocks[queue] - self.floor > self.lead

    def catch_up(self) -> None:
        self.floor = min(self.clocks.values(), default=self.floor)
        for queue in sorted(self.held):
            if not self.is_ahead(queue):
                self.release(queue)
