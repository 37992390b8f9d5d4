"""Values as people type them, in settings, labels and hints. A `ValueError` says what to type instead."""

import re

MICROSECOND = 1_000
MILLISECOND = 1_000_000
SECOND = 1_000_000_000

_UNITS = {
    **dict.fromkeys(["ns", "nsec"], 1),
    **dict.fromkeys(["us", "usec", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"], MICROSECOND),
    **dict.fromkeys(["ms", "msec"], MILLISECOND),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], SECOND),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60 * SECOND),
    **dict.fromkeys(["h", "hour", "hours"], 3600 * SECOND),
}
_QUANTITY = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)\s*(.*)")


def _not(text: str, expected: str) -> ValueError:
    return ValueError(f"`{text[:80]}` is not {expected}")


def _quantity(text: str) -> tuple[float, str | None]:
    found = _QUANTITY.fullmatch(text.strip().lower())
    return (float(found[1]), found[2]) if found else (0.0, None)


def duration(text: str) -> int:
    """`20ms` or `1.5 s`, in nanoseconds. A bare number other than 0 is ambiguous."""
    number, unit = _quantity(text)
    if unit == "" and number == 0:
        return 0
    if unit in _UNITS and number * _UNITS[unit] < 2**64:
        return round(number * _UNITS[unit])
    raise _not(text, "a duration; give a number and a unit, such as 20ms or 1.5s")


def fraction(text: str) -> float:
    """`25%` or `0.25`, as a number from 0 to 1. A bare 1 or more is ambiguous."""
    number, unit = _quantity(text)
    if unit == "%" and number <= 100:
        return number / 100
    if unit == "" and number < 1:
        return number
    raise _not(text, "a percentage; give one from 0% to 100%, with the % sign")


def count(text: str) -> int:
    """`0`, `4`, `1000`."""
    if text.strip().isdecimal():
        return int(text)
    raise _not(text, "a whole number; give 0 or more, in digits")


def switch(text: str) -> bool:
    """`on`, `true`, `yes` or `1`; `off`, `false`, `no` or `0`."""
    word = text.strip().lower()
    if word in ("on", "true", "yes", "1"):
        return True
    if word in ("off", "false", "no", "0"):
        return False
    raise _not(text, "a switch; give on or off")
