"""The twin of ../c/policy.c."""

from cugate_sdk import (
    Backlog,
    Client,
    Job,
    Launch,
    Mode,
    Policy,
    Queue,
    Request,
    Setup,
    Verdict,
    Work,
    export,
    gpus,
    host,
    pending,
    tenants,
)


def hashed(text: str) -> int:
    value = 0
    for letter in text.encode():
        value = (value * 31 + letter) % 1000003
    return value


@export
class Echo(Policy):
    NAME = "echo"
    STATE_VERSION = 7

    def __init__(self, it: Setup) -> None:
        self.sum = self.launches = 0
        self.held: dict[int, int] = {}
        gpu = it.device
        self.mix(gpu.name, gpu.multiprocessors, gpu.threads_per_multiprocessor, gpu.blocks_per_multiprocessor)
        self.mix(gpu.registers_per_multiprocessor, gpu.shared_memory_per_multiprocessor, gpu.memory)
        self.mix(it.placement.value, it.max_hold, gpus.current())

    def mix(self, *values: int | str) -> None:
        for value in values:
            self.sum = (self.sum * 31 + (hashed(value) if isinstance(value, str) else value)) % 1000003

    def job_joined(self, job: Job) -> None:
        self.job_changed(job)
        host.set_job_mode(job.id, Mode.ASK)

    def job_changed(self, it: Job) -> None:
        self.mix(1, it.id, it.name, it.user, it.priority + 1000, it.weight)
        self.mix(it.labels.get("limit", ""), tenants.of_job(it.id))

    def job_left(self, job: int) -> None:
        self.mix(2, job)

    def client_joined(self, it: Client) -> None:
        self.mix(3, it.id, it.job, it.name)

    def client_left(self, job: int, client: int) -> None:
        self.mix(4, job, client)

    def queue_opened(self, it: Queue) -> None:
        self.mix(5, it.id, it.client, it.job, it.thread, it.cuda_priority + 1000)

    def queue_closed(self, job: int, queue: int) -> None:
        self.mix(6, job, queue)

    def queue_busy(self, job: int, queue: int) -> None:
        self.mix(7, job, queue, host.now())

    def queue_idle(self, job: int, queue: int) -> None:
        host.cancel_timer(queue)
        host.set_queue_mode(queue, None if self.sum % 4 else Mode.GATED)
        host.set_metric("sum", float(self.sum))

    def queue_waits(self, job: int, queue: int, other: int) -> None:
        self.mix(8, job, queue, other)

    def synchronized(self, job: int, client: int, thread: int) -> None:
        self.mix(9, job, client, thread)

    def completed(self, it: Work) -> None:
        self.mix(it.job, it.queue, it.launches, it.gpu_time, it.through)

    def hint(self, job: int, key: str, value: str) -> None:
        self.mix(job, key, value)

    def memory_changed(self, job: int, size: int) -> None:
        self.mix(10, job, size)

    def allow_allocation(self, job: int, size: int) -> bool:
        self.mix(11, job, size)
        return True

    def request_began(self, it: Request) -> None:
        deadline = 1 if it.deadline is None else it.deadline
        self.mix(12, it.id, it.job, it.client, it.thread, it.name, it.arrival, deadline)

    def request_ended(self, job: int, request: int) -> None:
        self.mix(13, job, request)

    def pending_changed(self, job: int, queue: int, it: Backlog) -> None:
        self.mix(14, job, queue)
        for backlog in it, pending.of_queue(queue), pending.of_job(job):
            self.mix(backlog.launches, backlog.time)

    def gpus_changed(self, job: int) -> None:
        for gpu in gpus.others(job):
            self.mix(15, job, gpu)

    def launch_started(self, it: Launch) -> None:
        self.mix(it.id, it.job, it.queue, it.thread, it.kind.value, it.name_hash, it.grid.x, it.grid.y, it.grid.z)
        self.mix(it.block.x, it.block.y, it.block.z, it.shared_memory, it.registers, it.bytes, it.estimate)
        self.mix(host.launch_name())

    def launch(self, it: Launch) -> Verdict:
        self.launches += 1
        self.launch_started(it)
        if self.sum % 8:
            return Verdict.RUN
        self.held[it.queue] = it.id
        host.set_timer(it.queue, self.sum)
        return Verdict.HOLD

    def timer(self, queue: int) -> None:
        host.release(self.held[queue])

    def save(self) -> bytes:
        return self.launches.to_bytes(8, "little")

    def restore(self, version: int, saved: bytes) -> None:
        self.launches = int.from_bytes(saved, "little")
        host.log(f"Python takes over after {self.launches} launches, in {len(saved)} bytes of version {version}")
