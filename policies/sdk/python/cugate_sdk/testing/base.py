"""A policy starts, its hooks are called, and its actions are applied."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from .._native.imports import connected
from .._world import Device, Mode, Placement, Verdict
from ..parse import SECOND
from ..policy import Policy
from ..records import Setup
from .imports import interfaces, typed
from .world import LaunchState, QueueState, World

P = TypeVar("P", bound=Policy)
_HOOKS = [name for name in vars(Policy) if name.islower() and name[0] != "_"]
_RESULTS: dict[str, type] = {"launch": Verdict, "save": bytes, "allow_allocation": bool}


class Base(Generic[P]):
    def __init__(
        self,
        policy: type[P],
        settings: Mapping[str, str] | None = None,
        *,
        max_hold: int = 5 * SECOND,
        gpu: str = "GPU-0",
        embedded: bool = False,
        mps: bool = False,
    ) -> None:
        """Configures the policy on an H100 at time zero. A `ValueError` says why the settings were rejected."""
        values = {setting.key: setting.fallback for setting in policy.SETTINGS}
        for key, value in (settings or {}).items():
            if key not in values:
                raise ValueError(f"`{key}` is missing from SETTINGS; declare it")
            values[key] = typed(f"the setting `{key}`", value, str)
        self._world = World(gpu, mps)
        self._interfaces = interfaces(self._world)
        connected.update(self._interfaces)
        device = Device("fake H100", 132, 2048, 32, 64 << 10, 228 << 10, 80 << 30)
        self.policy: P = policy(Setup(values, device, Placement.EMBEDDED if embedded else Placement.SHARED, max_hold))

    def call(self, hook: str, *arguments: object) -> Any:
        """Calls any hook, such as `room_wanted` or `save`, applies its actions, and returns its result."""
        if hook not in _HOOKS:
            raise AttributeError(f"there is no hook `{hook}`; give one of {', '.join(_HOOKS)}")
        result = self._tell(hook, *arguments)
        self._settle()
        return result

    @property
    def now(self) -> int:
        return self._world.now

    def mode(self, job: int) -> Mode:
        return self._world.job(job).mode

    def queue_mode(self, queue: int) -> Mode:
        """Its own mode, or else its job's."""
        return self._world.mode_of(self._world.queue(queue))

    def is_held(self, launch: int) -> bool:
        return self._world.holder_of(launch) is not None

    def gpu_time(self, job: int) -> int:
        return self._world.job(job).gpu_time

    def longest_wait(self, job: int) -> int:
        """The longest that the job has had work of which none could run."""
        return self._world.job(job).longest_wait

    @property
    def timers(self) -> int:
        """How many are set."""
        return len(self._world.timers)

    @property
    def log(self) -> list[str]:
        """The lines from `host.log`. `print` goes to the terminal."""
        return self._world.log

    @property
    def metrics(self) -> dict[str, float]:
        return self._world.metrics

    @property
    def moves(self) -> list[str]:
        """The actions of `residency` so far, as in `["manage", "evict 1"]`."""
        return self._world.moves

    @property
    def ignored_actions(self) -> int:
        """How many named an id that is not there, or gave a metric that the real host would drop."""
        return self._world.ignored

    def _tell(self, hook: str, *arguments: object) -> Any:
        connected.update(self._interfaces)
        return typed(f"the result of `{hook}`", getattr(self.policy, hook)(*arguments), _RESULTS.get(hook, object))

    def _tell_of_launch(self, hook: str, state: LaunchState) -> Any:
        self._world.launch_name = state.name
        result = self._tell(hook, state.launch)
        self._world.launch_name = ""
        return result

    def _release(self, queue: QueueState, through: int | None = None) -> None:
        """Lets a queue's held launches run, up to `through`. The policy hears of each but that one."""
        while queue.held and (through is None or queue.held[0].launch.id <= through):
            state = queue.held.pop(0)
            queue.running.append(state)
            if state.is_told and state.launch.id != through:
                self._tell_of_launch("launch_started", state)

    def _review(self, queue: QueueState) -> bool:
        """Releases held launches or puts one to the policy, if the queue's mode calls for that. Says whether it did."""
        mode = self._world.mode_of(queue)
        if queue.held and mode in (Mode.OPEN, Mode.GATED):
            self._release(queue)
            return True
        untold = next((state for state in queue.held if not state.is_told), None)
        if mode != Mode.ASK or untold is None:
            return False
        untold.is_told = True
        if self._tell_of_launch("launch", untold) == Verdict.RUN:
            self._release(queue, untold.launch.id)
        return True

    def _settle(self) -> None:
        world = self._world
        while world.releases or any(self._review(queue) for queue in world.queues.values()):
            releases, world.releases = world.releases, []
            for launch in releases:
                if queue := world.holder_of(launch):
                    self._release(queue, launch)
                else:
                    world.ignored += 1
