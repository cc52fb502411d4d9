"""A job's schedule as a cron line."""

import re

from croniter import croniter

_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_LAST = (59, 23, 31, 12)


def from_quartz(expression: str) -> str | None:
    """None if no cron line means the same, the second of the minute aside."""
    fields = expression.upper().replace("?", "*").split()
    if (
        len(fields) < 6
        or not fields[0].isdecimal()
        or fields[6:] not in ([], ["*"])
        or re.search(r"\d[WL]|L[W-]", fields[3])
    ):
        return None
    # In Quartz, 5/15 goes on from 5 to the end.
    parts = [re.sub(r"(?<![\d-])(\d+)/", rf"\1-{last}/", one) for one, last in zip(fields[1:5], _LAST, strict=True)]
    days = _weekdays(fields[5])
    line = " ".join([*parts, days or ""])
    return line if days and croniter.is_valid(line) else None


def from_period(interval: str, unit: str) -> str | None:
    """None if it does not fit a day or a week."""
    count = int(interval) if interval.isdecimal() else 0
    hours = count * {"HOURS": 1, "DAYS": 24, "WEEKS": 168}.get(unit.upper(), 0)
    if 1 < hours < 24 and not 24 % hours:
        return f"0 */{hours} * * *"
    return {1: "0 * * * *", 24: "0 0 * * *", 168: "0 0 * * 0"}.get(hours)


def _weekdays(field: str) -> str | None:
    """Quartz counts them from 1, and cron from 0."""
    if field == "*":
        return field
    for number, name in enumerate(_DAYS, 1):
        field = field.replace(name, str(number))
    days = set[int]()
    for part in field.split(","):
        if not (found := re.fullmatch(r"([1-7])(?:-([1-7]))?(?:/([1-7]))?", part.replace("*", "1-7"))):
            return None
        first, last = int(found[1]), int(found[2] or (7 if found[3] else found[1]))
        days.update((day - 1) % 7 for day in range(first, last + 7 * (last < first) + 1, int(found[3] or 1)))
    return ",".join(map(str, sorted(days)))
