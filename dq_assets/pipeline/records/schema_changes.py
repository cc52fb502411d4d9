"""How a batch changes a table's columns, in words."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from dq_assets.spec.columns import PROVENANCE, RESCUED
from dq_assets.spec.types import sql_name

NEW_COLUMNS = {"add": "added", "warn": "left out", "rescue": "rescued", "fail": "refused"}
"""What becomes of one, by `on_new_columns`."""


def column_types(schema: pa.Schema) -> dict[str, str]:
    return {field.name: sql_name(field.type) for field in schema if field.name not in (*PROVENANCE, RESCUED)}


def describe_changes(before: Mapping[str, str], after: Mapping[str, str], unused: frozenset[str]) -> Iterator[str]:
    """A column that is `unused` has had no value, so its type was only a stand-in."""
    was, now = ({name.lower(): dtype for name, dtype in types.items()} for types in (before, after))
    for name, dtype in after.items():
        if name.lower() not in was:
            yield f'The column "{name}" was added, as {dtype}.'
        elif was[name.lower()] != dtype and name.lower() not in unused:
            yield f'The column "{name}" went from {was[name.lower()]} to {dtype}.'
    yield from (f'The column "{name}" was removed.' for name in before if name.lower() not in now)
