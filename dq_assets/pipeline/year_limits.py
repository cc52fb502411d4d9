"""Keeping out of a table a date that its readers could not open."""

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import DataError
from dq_assets.spec.columns import is_reserved
from dq_assets.spec.tables import Table


def refuse_unreadable_years(table: Table, rows: pa.RecordBatch) -> None:
    """Where a column has a declared type, that type's rule has held such a row already."""
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        try:
            if pa.types.is_temporal(column.type) and not is_reserved(name):
                pc.min_max(column).as_py()
        except (OverflowError, ValueError):
            raise DataError(
                f'{table.name} gets a value of "{name}" outside the years 1 to 9999, which readers cannot open.',
                table.location,
                fix="Declare the column's type in schema=, so that such a row is held.",
            ) from None
