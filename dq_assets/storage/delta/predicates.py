"""Names and conditions in DataFusion SQL, which delta-rs takes."""

from collections.abc import Iterable

import pyarrow as pa


def quoted(column: str) -> str:
    """A column's name in DataFusion SQL."""
    return '"' + column.replace('"', '""') + '"'


def one_of(column: str, texts: Iterable[str]) -> str:
    """A condition in DataFusion SQL."""
    listed = ", ".join("'" + text.replace("'", "''") + "'" for text in texts)
    return f"{quoted(column)} IN ({listed})" if listed else "false"


def has_one_of(column: str, values: pa.Array) -> str:
    """As `one_of`, for values of any type that a partition may have, and NULL."""
    given, name = values.drop_null().to_pylist(), quoted(column)
    if pa.types.is_string(values.type):
        listed = one_of(column, given)
    elif pa.types.is_boolean(values.type):
        listed = " OR ".join(f"{name} = {str(value).lower()}" for value in given)
    else:
        literals = (f"'{value}'" if pa.types.is_date(values.type) else str(value) for value in given)
        listed = f"{name} IN ({', '.join(literals)})"
    return " OR ".join([*[listed] * bool(given), *[f"{name} IS NULL"] * bool(values.null_count)]) or "false"
