"""The records whose lists of pairs are dictionaries here. The others come straight from the bindings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from . import parse
from ._world import Device, Placement

T = TypeVar("T")


@dataclass
class Job:
    """One `cugate run`, however many processes it starts."""

    id: int
    name: str
    user: int
    priority: int
    weight: int
    labels: dict[str, str]


@dataclass
class Setup:
    """What a policy starts with."""

    settings: dict[str, str]
    device: Device
    placement: Placement
    max_hold: int

    def get(self, key: str, read: Callable[[str], T]) -> T:
        """A setting, read by any function. A `ValueError` names the key."""
        if key not in self.settings:
            raise ValueError(f"`{key}` is missing from SETTINGS; declare it")
        try:
            return read(self.settings[key])
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from error

    def duration(self, key: str) -> int:
        """A setting such as `20ms`, in nanoseconds."""
        return self.get(key, parse.duration)

    def fraction(self, key: str) -> float:
        """A setting such as `25%`, as a number from 0 to 1."""
        return self.get(key, parse.fraction)

    def count(self, key: str) -> int:
        """A setting such as `4`."""
        return self.get(key, parse.count)

    def switch(self, key: str) -> bool:
        """A setting such as `on` or `off`."""
        return self.get(key, parse.switch)
