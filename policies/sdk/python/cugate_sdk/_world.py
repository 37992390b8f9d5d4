"""The interface's records and imports: the bindings in a component, and their stand-ins in a native interpreter."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.platform == "wasi":
    from wit_world.exports.request_hooks import Request
    from wit_world.imports import gpus, host, pending, residency, sharing, tenants
    from wit_world.imports.pending import Backlog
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
else:
    from ._native.imports import gpus, host, pending, residency, sharing, tenants
    from ._native.records import (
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
    )

__all__ = [
    "Backlog",
    "Client",
    "Device",
    "Dim3",
    "Launch",
    "LaunchKind",
    "Mode",
    "Placement",
    "Queue",
    "Request",
    "Setting",
    "Verdict",
    "Work",
    "gpus",
    "host",
    "pending",
    "residency",
    "sharing",
    "tenants",
]
