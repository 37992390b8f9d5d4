"""Hints from an application to cugate's scheduling policy.

Outside `cugate run`, every call does nothing.

    with cugate.request(deadline="20ms"):
        reply = model(batch).cpu()
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

__all__ = ["hint", "is_active", "request"]


@functools.cache
def _hint_call() -> Callable[[bytes, bytes], None] | None:
    call = getattr(ctypes.CDLL(None), "cugate_hint", None)
    if call is not None:
        call.argtypes = [ctypes.c_char_p, ctypes.c_char_p]
        call.restype = None
    return call


def is_active() -> bool:
    """Whether cugate's library is loaded in this process."""
    return _hint_call() is not None


def hint(key: str, value: str) -> None:
    """Pass a key and a value to the policy's `hint` hook."""
    if "\0" in key or "\0" in value:
        raise ValueError("a hint cannot contain a NUL character; remove or escape it")
    if call := _hint_call():
        call(key.encode(errors="replace"), value.encode(errors="replace"))


@contextmanager
def request(deadline: str | timedelta | None = None) -> Iterator[None]:
    """Mark the GPU work inside the block as one request, due `deadline` from now.

    Wait for the result inside the block: launches return before the GPU has run them.
    """
    if isinstance(deadline, timedelta):
        deadline = f"{max(0, deadline // timedelta(microseconds=1))}us"
    if deadline is not None:
        if not isinstance(deadline, str):
            raise TypeError(f'the deadline {deadline!r} has no unit; pass text such as "20ms", or a timedelta')
        hint("deadline", deadline)
    hint("request", "begin")
    try:
        yield
    finally:
        hint("request", "end")
