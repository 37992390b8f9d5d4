"""Requests and hints, from an application to cugate's scheduling policy.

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
from typing import Any

__all__ = ["Request", "hint", "is_active", "request"]


@functools.cache
def _call(name: str, result: type | None, *arguments: type) -> Callable[..., Any] | None:
    call = getattr(ctypes.CDLL(None), name, None)
    if call is not None:
        call.argtypes = arguments
        call.restype = result
    return call


def _hint_call() -> Callable[[bytes, bytes], None] | None:
    return _call("cugate_hint", None, ctypes.c_char_p, ctypes.c_char_p)


def _encode(text: str) -> bytes:
    if "\0" in text:
        raise ValueError("a hint or a request cannot contain a NUL character; remove or escape it")
    return text.encode(errors="replace")


def _microseconds(time: timedelta) -> str:
    return f"{max(0, time // timedelta(microseconds=1))}us"


def is_active() -> bool:
    """Whether cugate's library is loaded in this process."""
    return _hint_call() is not None


def hint(key: str, value: str) -> None:
    """Pass a key and a value to the policy's `hint` hook."""
    texts = _encode(key), _encode(value)
    if call := _hint_call():
        call(*texts)


class Request:
    """A request that begins now and lasts until `close`, beside any others that are open.

    `name` tells the policy what kind it is. It arrived `waited` ago, and is due `deadline` after its arrival.
    """

    def __init__(self, deadline: str | timedelta | None = None, *, name: str = "", waited: timedelta = timedelta()):
        if isinstance(deadline, timedelta):
            deadline = _microseconds(deadline)
        if not isinstance(deadline, (str, type(None))):
            raise TypeError(f'the deadline {deadline!r} has no unit; pass text such as "20ms", or a timedelta')
        if not isinstance(waited, timedelta):
            raise TypeError(f"the wait {waited!r} has no unit; pass a timedelta")
        texts = _encode(name), _encode(_microseconds(waited)), _encode(deadline or "")
        self._number: int | None = 0
        if begin := _call("cugate_open_request", ctypes.c_uint64, *[ctypes.c_char_p] * 3):
            self._number = begin(*texts)
            return
        # An earlier cugate has only hints.
        if deadline is not None:
            hint("deadline", deadline)
        hint("request", "begin")

    def close(self) -> None:
        """End it, on any thread. Wait for its results first: launches return before the GPU has run them."""
        number, self._number = self._number, None
        if number is None:
            return
        if end := _call("cugate_close_request", None, ctypes.c_uint64):
            end(number)
        else:
            hint("request", "end")


@contextmanager
def request(
    deadline: str | timedelta | None = None, *, name: str = "", waited: timedelta = timedelta()
) -> Iterator[None]:
    """Mark the GPU work inside the block as one `Request`.

    Wait for the result inside the block: launches return before the GPU has run them.
    """
    opened = Request(deadline, name=name, waited=waited)
    try:
        yield
    finally:
        opened.close()
