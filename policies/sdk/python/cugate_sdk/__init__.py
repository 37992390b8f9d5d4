"""Write a cugate scheduling policy in Python: subclass `Policy`, act through `host`, and `@export` it.

`wit/scheduler.wit` has the units of every field and the order of the hooks. `print` writes to the policy log.
A policy has no files, so import what it needs at the top of a module, which runs when it is built.
"""

from . import parse
from ._world import (
    Backlog,
    Client,
    Device,
    Dim3,
    Launch,
    LaunchKind,
    Mode,
    Placement,
    Queue,
    Request,
    Setting,
    Verdict,
    Work,
    gpus,
    host,
    pending,
    residency,
    sharing,
    tenants,
)
from .parse import MICROSECOND, MILLISECOND, SECOND
from .policy import Policy, export
from .records import Job, Setup

__all__ = [
    "MICROSECOND",
    "MILLISECOND",
    "SECOND",
    "Backlog",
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
    "Request",
    "Setting",
    "Setup",
    "Verdict",
    "Work",
    "export",
    "gpus",
    "host",
    "parse",
    "pending",
    "residency",
    "sharing",
    "tenants",
]
