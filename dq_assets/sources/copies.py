"""Copying a table of the project whenever an update finds it changed."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa
from pydantic import BaseModel

from dq_assets.engines.catalog import Rows
from dq_assets.sources.base import Context, Deliveries, Delivery, Listed, Source, Waiting
from dq_assets.sources.files.layout.column_names import column_names
from dq_assets.sources.history import History
from dq_assets.sources.rows import Reader
from dq_assets.sources.typed_rows import typed_chunks
from dq_assets.spec.columns import PROVENANCE
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.types import TIMESTAMP


class Copied(BaseModel):
    fingerprint: str = ""
    """Of the table's rows."""
    number: int = 0
    at: datetime = datetime.min.replace(tzinfo=UTC)

    def next(self, fingerprint: str) -> "Copied":
        """Its time is later even if the clock was set back."""
        at = max(datetime.now(UTC), self.at + timedelta(milliseconds=1))
        return Copied(fingerprint=fingerprint, number=self.number + 1, at=at)


@dataclass(frozen=True)
class Copy(Source[Copied]):
    table: str

    @property
    def checkpoint_address(self) -> str:
        """Each copy is compared with the one before, whatever the table was then called."""
        return type(self).__name__

    def checkpoint(self, history: History) -> Copied:
        return history.last_checkpoint(Copied) or Copied()

    def waiting(self, context: Context, refused: Collection[str]) -> Waiting:
        """It is updated with the table that it copies."""
        return Waiting([])

    def deliveries(self, since: Copied, context: Context) -> Deliveries:
        found, original = Deliveries(), context.original
        if original and original.fingerprint != since.fingerprint:
            now = since.next(original.fingerprint)
            with found.refusing(place := Listed(f"{self.table}/{now.number}")):
                reader = self._reader(_as_ingested(original.rows), now, context)
                found.new.append(self._delivery(Delivery(place, reader, digest(place.name), checkpoint=now), now))
        return found

    @abstractmethod
    def _reader(self, rows: Rows, now: Copied, context: Context) -> Reader: ...

    def _delivery(self, delivery: Delivery, now: Copied) -> Delivery:
        return delivery


class SnapshotCopy(Copy):
    def _reader(self, rows: Rows, now: Copied, context: Context) -> Reader:
        return Reader(rows.schema, lambda: typed_chunks(rows.scan(rows.schema.names), rows.schema, "UTC"))

    def _delivery(self, delivery: Delivery, now: Copied) -> Delivery:
        return delivery.as_snapshot(pa.scalar(now.at, TIMESTAMP))


def _as_ingested(rows: Rows) -> Rows:
    """Without the columns that say where they came from, and under names that an ingested table can have."""
    own = [field for field in rows.schema if field.name not in PROVENANCE]
    names = dict(zip(column_names([field.name for field in own]), own, strict=True))

    def scan(columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return (one.rename_columns(list(columns)) for one in rows.scan([names[name].name for name in columns]))

    return Rows(pa.schema([field.with_name(name) for name, field in names.items()]), scan)
