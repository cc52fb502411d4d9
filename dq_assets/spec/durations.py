"""Lengths of time, as users write and read them."""

import re
from datetime import UTC, datetime, timedelta

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def read_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if not isinstance(value, str) or not (parts := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", value)):
        raise ValueError('should be a number and a unit (s, m, h, d or w), such as "24h"')
    return timedelta(**{_UNITS[parts[2]]: float(parts[1])})


def spoken(length: timedelta) -> str:
    """In its two largest units, such as "2 h 5 min"."""
    seconds = max(length.total_seconds(), 0)
    if seconds < 60:
        return f"{round(seconds, 1):g} s"
    left, parts = int(seconds), list[tuple[int, str]]()
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        count, left = divmod(left, size)
        parts += [(count, unit)] * bool(count or parts)
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count)


def age(since: datetime | None) -> str:
    """The time from then to now in its largest unit, such as "2 h"."""
    seconds = (datetime.now(UTC) - since).total_seconds() if since else 0
    unit, size = next(((u, s) for u, s in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= s), ("s", 1))
    return f"{int(seconds // size)} {unit}"
