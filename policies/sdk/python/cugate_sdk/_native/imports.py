"""The imported interfaces, which pass each call on to the fake host that was used last."""

from collections.abc import Callable
from typing import Any

connected: dict[str, object] = {}
"""What answers for each interface, by its name."""


class _Interface:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, function: str) -> Callable[..., Any]:
        if function.startswith("_"):
            raise AttributeError(function)

        def call(*arguments: object, **named: object) -> Any:
            if not connected:
                remedy = "call it in a hook, under cugate or cugate_sdk.testing.FakeHost"
                raise RuntimeError(f"{self._name}.{function} has no host; {remedy}")
            return getattr(connected[self._name], function)(*arguments, **named)

        return call


gpus = _Interface("gpus")
host = _Interface("host")
pending = _Interface("pending")
residency = _Interface("residency")
sharing = _Interface("sharing")
tenants = _Interface("tenants")
