"""NOT NULL in a Delta schema.

A writer that merges its schema into the table's makes a column nullable without a word, and can then write NULL to it.
So each such column is an invariant too, which outlasts that and, unlike a CHECK, needs no newer protocol.
"""

import json
from collections.abc import Collection

import pyarrow as pa
from deltalake import Field

_INVARIANT = "delta.invariants"


def not_null_text(column: str) -> str:
    return f"`{column}` IS NOT NULL"


def is_required(field: Field) -> bool:
    return not field.nullable or field.metadata.get(_INVARIANT) == _invariant(field.name)


def requiring(schema: pa.Schema, required: Collection[str]) -> pa.Schema:
    names = {name.lower() for name in required}
    return pa.schema(
        pa.field(one.name, one.type, False, {_INVARIANT: _invariant(one.name)}) if one.name.lower() in names else one
        for one in schema
    )


def _invariant(column: str) -> str:
    return json.dumps({"expression": {"expression": not_null_text(column)}})
