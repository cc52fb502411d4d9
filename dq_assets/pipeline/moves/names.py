"""Putting tables' new names in place of their old ones, in labels, in states and in records."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import Location
from dq_assets.pipeline.integrity.expected import own_parts
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage.state import TableState


def parts_of(name: str) -> tuple[str, str, str]:
    return own_parts(Table(name, Kind.STREAMING, None, Location("", 0)))


class NewNames:
    def __init__(self, tables: Mapping[str, str]) -> None:
        """`tables` has the new name of each old one."""
        self.tables = tables
        self.parts = {
            before: after
            for old, new in tables.items()
            for before, after in zip(parts_of(old), parts_of(new), strict=True)
        }
        # A flow is named after its table, or a branch after its source, as in "backfill:bronze.a#2".
        self._pattern = re.compile(rf"(?:^|(?<=:))({'|'.join(map(re.escape, self.parts))})(?=(#\d+)*$)")

    def text(self, text: str) -> str:
        """Of a name or a label. Any other text stays as it is."""
        return self._pattern.sub(lambda found: self.parts[found[1]], text)

    def value(self, value: Any) -> Any:
        """Of anything that JSON can have. A key that is renamed takes the place of one that had its name."""
        if isinstance(value, dict):
            taken = {self.text(key) for key in value if self.text(key) != key}
            return {self.text(key): self.value(item) for key, item in value.items() if key not in taken}
        if isinstance(value, list):
            return list(map(self.value, value))
        return self.text(value) if isinstance(value, str) else value

    def json(self, text: str) -> str:
        if not any(name in text for name in self.parts):
            return text
        return json.dumps(self.value(json.loads(text)), separators=(",", ":"))

    def state(self, state: TableState) -> TableState:
        return TableState.model_validate(self.value(state.model_dump(mode="json")))

    def columns(self, rows: pa.RecordBatch, *names: str) -> pa.RecordBatch:
        """In those of these text columns that the rows have."""
        return with_texts(rows, dict.fromkeys(names, self.text))


def with_texts(rows: pa.RecordBatch, changes: Mapping[str, Callable[[str], str]]) -> pa.RecordBatch:
    for name in changes.keys() & rows.schema.names:
        distinct = pc.unique(rows[name]).drop_null()
        changed = pa.array(map(changes[name], distinct.to_pylist()), distinct.type)
        rows = with_column(rows, name, changed.take(pc.index_in(rows[name], distinct)))
    return rows


def with_column(rows: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    return rows.set_column(rows.schema.get_field_index(name), rows.schema.field(name), values)
