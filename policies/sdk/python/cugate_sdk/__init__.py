"""Write a cugate scheduling policy in Python: subclass `Policy`, act through `host`, and `@export` it.

`wit/scheduler.wit` has the units of every field and the order of the hooks. `print` writes to the policy log.
A policy has no files, so import what it needs at the top of a module, which runs when it is built.
"""

from wit_world.imports import host, residency, sharing
from wit_world.imports.types import (
    Client,
    Device,
    Dim3,
    Launch,
    LaunchKind,
    Mode,
    Placement,
    Queue,
    Setting,
    Verdict,
    Work,
)

from . import parse
from .parse import MICROSECOND, MILLISECOND, SECOND
from .policy import Policy, export
from .records import Job, Setup

__all__ = [
    "MICROSECOND",
    "MILLISECOND",
    "SECOND",
    "Client",
    "Device",
    "Dim3",
    "Job",
    "Launch",
    "LaunchKind",
    "Mode",
    "Placement",
    "Policy",
    "Queue",
    "Setting",
    "Setup",
    "Verdict",
    "Work",
    "export",
    "host",
    "parse",
    "residency",
    "sharing",
]
