"""Values and counts as text and as JSON. It imports no library, so that `dq --help` can use it."""

import json
import math
from datetime import UTC, date, datetime, time, timedelta
from typing import Any


def plain(value: object) -> Any:
    """A value as JSON can hold it: decimals as strings, times in ISO 8601 and UTC."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return format(value, "f") if hasattr(value, "as_tuple") else str(value)


def some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def to_json(value: object) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def describe_values(values: dict[str, str | None]) -> str:
    """Columns with their values, in a few words."""
    return ", ".join(f"{name} = {'NULL' if text is None else text or repr(text)}" for name, text in values.items())
