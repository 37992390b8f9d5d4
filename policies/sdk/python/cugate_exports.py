"""The component's entry: turns its exports into calls on one instance of the class that policy.py exports."""

import functools
import importlib
import linecache
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from componentize_py_types import Err
from wit_world.imports import host, types

from cugate_sdk import Job, Policy, Setup, Verdict
from cugate_sdk.policy import exported

_project = os.path.dirname(importlib.import_module("policy").__file__ or "") + "/"
if len(exported) != 1:
    raise TypeError(f"policy.py exports {len(exported)} policies; put @export above exactly one subclass of Policy")
_class = exported[0]
_description = types.Description(_class.NAME, _class.ABOUT, list(_class.SETTINGS), _class.STATE_VERSION)
_policy: Policy


def _keep_sources() -> None:
    """A running policy has no files, so read now what a traceback will quote, and what it imports."""
    for module in list(sys.modules.values()):
        path = getattr(module, "__file__", None) or ""
        if path.startswith(_project):
            # Without a time of change, an entry never expires.
            linecache.cache[path] = (0, None, linecache.getlines(path), path)
    for name in ("ast", "difflib", "unicodedata"):
        importlib.import_module(name)


_keep_sources()


def _guarded(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Logs the traceback of an exception, and then traps."""

    def call(_: object, *arguments: object) -> object:
        try:
            return hook(*arguments)
        except Err:
            raise
        except BaseException as error:  # noqa: BLE001 (whatever it is, the policy traps)
            report = traceback.TracebackException.from_exception(error)
            report.stack[:] = [frame for frame in report.stack if frame.filename != __file__]
            host.log("".join(report.format()).replace(f'File "{_project}', 'File "').rstrip())
            os.abort()

    return call


def _configure(setup: types.Setup) -> None:
    global _policy
    sys.stdout = sys.stderr
    settings = {pair.key: pair.value for pair in setup.settings}
    try:
        _policy = _class(Setup(settings, setup.device, setup.placement, setup.max_hold))
    except ValueError as error:
        raise Err(str(error)) from None


def _job(job: types.Job) -> Job:
    return Job(job.id, job.name, job.user, job.priority, job.weight, {pair.key: pair.value for pair in job.labels})


def _forward(hook: str, *arguments: object) -> object:
    return getattr(_policy, hook)(*arguments)


def _returning(kind: type, hook: str, *arguments: object) -> object:
    result = _forward(hook, *arguments)
    if not isinstance(result, kind):
        raise TypeError(f"{hook} returned {result!r}; it must return a value of type {kind.__name__}")
    return result


_exports: dict[str, Callable[..., object]] = {
    **{hook: functools.partial(_forward, hook) for hook in vars(Policy) if hook.islower() and hook[0] != "_"},
    "describe": lambda: _description,
    "configure": _configure,
    "job_joined": lambda job: _policy.job_joined(_job(job)),
    "job_changed": lambda job: _policy.job_changed(_job(job)),
    "launch": functools.partial(_returning, Verdict, "launch"),
    "save": functools.partial(_returning, bytes, "save"),
    "allow_allocation": functools.partial(_returning, bool, "allow_allocation"),
}

# componentize-py looks for a class named after each exported interface.
Hooks = type("Exports", (), {name: _guarded(hook) for name, hook in _exports.items()})
State = Memory = ResidencyHooks = RequestHooks = PendingHooks = GpuHooks = Hooks
