"""The class that a policy extends."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from ._world import Backlog, Client, Launch, Queue, Request, Setting, Verdict, Work
from .records import Job, Setup


class Policy:
    """A scheduling policy for one GPU. Only `NAME` is required; a hook left out does nothing."""

    NAME: ClassVar[str]
    """Saved state passes only between policies of the same name."""
    ABOUT: ClassVar[str] = ""
    SETTINGS: ClassVar[Sequence[Setting]] = ()
    """What `--set` may name."""
    STATE_VERSION: ClassVar[int] = 0
    """Handed to a successor's `restore` with the bytes from `save`."""

    def __init__(self, setup: Setup) -> None:
        """A `ValueError` rejects the settings: the user sees it, and the previous policy stays."""

    def job_joined(self, job: Job, /) -> None:
        """The job starts in `Mode.OPEN`."""

    def job_changed(self, job: Job, /) -> None:
        """Its name, priority, weight, labels or tenant changed."""

    def job_left(self, job: int, /) -> None:
        """Its last client has left."""

    def client_joined(self, client: Client, /) -> None:
        """A process of a job began to use the GPU."""

    def client_left(self, job: int, client: int, /) -> None:
        """Its queues have closed."""

    def queue_opened(self, queue: Queue, /) -> None:
        """The queue starts in its job's mode."""

    def queue_closed(self, job: int, queue: int, /) -> None:
        """Its held and running launches are gone with it."""

    def job_busy(self, job: int, /) -> None:
        """The job has work, running or waiting, and had none."""

    def job_idle(self, job: int, /) -> None:
        """Its last busy queue went idle."""

    def queue_busy(self, job: int, queue: int, /) -> None:
        """The queue has work, running or waiting, and had none."""

    def queue_idle(self, job: int, queue: int, /) -> None:
        """All work of the queue has finished."""

    def queue_waits(self, job: int, queue: int, other: int, /) -> None:
        """Later work of `queue` waits, through an event, for unfinished work of `other`."""

    def synchronized(self, job: int, client: int, thread: int, /) -> None:
        """A thread returned from waiting for the GPU."""

    def launch(self, launch: Launch, /) -> Verdict:
        """A launch on a queue in `Mode.ASK`. One that is held waits for `host.release`."""
        return Verdict.RUN

    def launch_started(self, launch: Launch, /) -> None:
        """A launch is running that this instance did not release by its id."""

    def completed(self, work: Work, /) -> None:
        """Comes in every mode, every 1 to 8 ms for a busy queue."""

    def timer(self, token: int, /) -> None:
        """A timer from `host.set_timer` is due."""

    def hint(self, job: int, key: str, value: str, /) -> None:
        """A key and value from the application or the operator."""

    def save(self) -> bytes:
        """The state for a successor of the same name."""
        return b""

    def restore(self, version: int, saved: bytes, /) -> None:
        """The predecessor's `STATE_VERSION` and saved state; comes before the live state."""

    def memory_changed(self, job: int, size: int, /) -> None:
        """The job now holds this many bytes on this GPU."""

    def allow_allocation(self, job: int, size: int, /) -> bool:
        """False fails the allocation. Asked only under `--refuse-allocations`."""
        return True

    def card_changed(self, free: int, /) -> None:
        """The card has this many bytes free."""

    def residency_changed(self, job: int, on_card: int, off_card: int, fixed: int, /) -> None:
        """A swappable job's memory: what could leave the card, what has left it, and what cannot."""

    def room_wanted(self, job: int, size: int, /) -> None:
        """The job waits until this much is free, or with zero no longer waits. Comes after `residency.manage`."""

    def move_began(self, job: int, out: bool, /) -> None:
        """Whoever asked for it."""

    def move_ended(self, job: int, done: bool, took: int, /) -> None:
        """It held the job's threads for `took`. Unless it is `done`, some or all of the memory is where it was."""

    def request_began(self, request: Request, /) -> None:
        """A job can have several at once. Its `deadline` is a time on the clock of `host.now`, or None."""

    def request_ended(self, job: int, request: int, /) -> None:
        """Comes for every request that began, at the latest before its client or job leaves."""

    def pending_changed(self, job: int, queue: int, backlog: Backlog, /) -> None:
        """The queue now has this much pending. Comes before the `completed` and `queue_idle` of the same report."""

    def gpus_changed(self, job: int, /) -> None:
        """`gpus.others` has a new answer for the job."""


P = TypeVar("P", bound=type[Policy])

exported: list[type[Policy]] = []


def export(policy: P) -> P:
    """Makes a policy the one that this component exports."""
    exported.append(policy)
    return policy
