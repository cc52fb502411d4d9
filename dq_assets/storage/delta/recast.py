"""Reading a table with fewer columns or narrower types than it stores."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.spec.columns import lineage_in
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.values import conform, convert_back
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet


class Recast(Snapshot):
    """It is only to be read. A `where` still sees the stored types."""

    def __init__(self, stored: Snapshot, schema: pa.Schema, misfits: IdSet) -> None:
        """The rows whose origins are `misfits` have NULL in each column that has another type."""
        super().__init__(stored.handle, stored.unindexed)
        self._stored, self._schema, self._misfits, self._loan = stored, schema, misfits, stored._loan
        self._retyped = {field.name: field.type for field in schema if field != stored.schema.field(field.name)}

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @property
    def has_stored_types(self) -> bool:
        return not self._retyped

    @property
    def fingerprint(self) -> str:
        return digest(self._stored.fingerprint, str(self._schema))

    def _scan(self, schema: pa.Schema, where: str | None) -> Iterator[pa.RecordBatch]:
        if not (retyped := self._retyped.keys() & schema.names):
            yield from super()._scan(schema, where)
            return
        row, _, origin = lineage_in(self._schema.names)
        for rows in self._stored.scan(list(dict.fromkeys([*schema.names, row, origin])), where):
            is_misfit = pa.array(self._misfits.has(pc.coalesce(rows[origin], rows[row], 0).to_numpy()))
            columns = {name: rows[name] for name in schema.names}
            for name in retyped:
                values = pc.if_else(is_misfit, pa.scalar(None, rows[name].type), rows[name])
                columns[name] = convert_back(values, self._retyped[name])
            yield conform(pa.record_batch(columns), schema)
