"""The snapshots that a function gives, each with a higher version than the last."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from numbers import Integral
from typing import Any, Literal
from zoneinfo import ZoneInfo

import pyarrow as pa
from pydantic import BaseModel

from dq_assets.errors import DataError
from dq_assets.sources.base import Context, Deliveries, Delivery, Listed, Source
from dq_assets.sources.history import History
from dq_assets.spec.copies import SnapshotFunction
from dq_assets.spec.types import TIMESTAMP

_READERS = {"number": int, "time": datetime.fromisoformat, "date": date.fromisoformat, "text": str}


class Version(BaseModel):
    kind: Literal["number", "time", "date", "text"] | None = None
    """None before the first."""
    text: str = ""

    @classmethod
    def of(cls, value: object) -> "Version":
        """It has no kind if the value cannot be a version."""
        if isinstance(value, date):
            return cls(kind="time" if isinstance(value, datetime) else "date", text=value.isoformat())
        if isinstance(value, Integral) and not isinstance(value, bool):
            return cls(kind="number", text=str(int(value)))
        return cls(kind="text", text=value) if isinstance(value, str) else cls()

    @property
    def value(self) -> Any:
        """As the function gave it."""
        return _READERS[self.kind](self.text) if self.kind else None  # type: ignore[operator]

    def stored(self, timezone: str) -> pa.Scalar:
        if not isinstance(value := self.value, datetime):
            return pa.scalar(value)
        return pa.scalar(value if value.tzinfo else value.replace(tzinfo=ZoneInfo(timezone)), TIMESTAMP)


@dataclass(frozen=True)
class FunctionSource(Source[Version]):
    function: SnapshotFunction

    def checkpoint(self, history: History) -> Version:
        return history.last_checkpoint(Version) or Version()

    def deliveries(self, since: Version, context: Context) -> Deliveries:
        """One at a time, so that only one is in memory."""
        if (given := self.function.call(since.value)) is None:
            return Deliveries()
        rows, version = _verified(given, since, context)
        name, timezone, found = f"version {version.text}", context.project.timezone, Deliveries()
        with found.refusing(Listed(name)):
            delivery = Delivery.of(name, rows, version, timezone).as_snapshot(version.stored(timezone))
            return replace(found, new=[delivery], rest=self.poll)
        return found


def _verified(given: object, since: Version, context: Context) -> tuple[pa.Table, Version]:
    def error(problem: str, fix: str) -> DataError:
        table = context.table
        return DataError(f"The function of {table.name} {problem}.", table.location, fix=fix, code="source_failed")

    if not (isinstance(given, tuple) and len(given) == 2 and hasattr(given[0], "__arrow_c_stream__")):
        fix = "Return an Arrow, pandas or Polars frame and its version, or None if there is no further snapshot."
        raise error(f"returned a {type(given).__name__} that is no snapshot", fix)
    version, timezone = Version.of(given[1]), context.project.timezone
    if version.kind is None or since.kind not in (None, version.kind):
        fix = "Give every snapshot a whole number, or else every one a time, a date or a text."
        raise error(f"gave a version of the type {type(given[1]).__name__}", fix)
    if since.kind and version.stored(timezone).as_py() <= since.stored(timezone).as_py():
        fix = "Return a higher version than the one that it is given, or None if there is none yet."
        raise error(f"gave the version {version.text} after {since.text}", fix)
    rows = pa.table(given[0])
    return rows.drop_columns([name for name in rows.column_names if name.startswith("__index_level_")]), version
