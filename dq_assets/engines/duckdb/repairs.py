"""Held rows with their repairs laid over them.

A row's `_repairs` is a JSON object from column names, in lower case, to plain text or null. It is cast like any text,
but never by the conventions of the row's file: a repair of 1.234 has a decimal point, whatever the file has.
"""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.unconverted import key_of
from dq_assets.rules.casts import as_text, exact_cast, is_missing, is_readable, rounding_cast
from dq_assets.spec import columns as c
from dq_assets.spec.sensitive import MASK, Sensitive
from dq_assets.spec.types import TIMESTAMP, has_scale
from dq_assets.spec.value_formats import Forms
from dq_assets.spec.values import convert
from dq_assets.sql.duckdb.quoting import duckdb_type, json_pointer, text
from dq_assets.sql.parse.parser import Subject

HELD_VALUES = Subject("Reading the held rows", None)


def own_columns(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if not c.is_reserved(name)]


def keys_in(session: Session, objects: pa.ChunkedArray) -> dict[str, str]:
    """The keys that any of these JSON objects has, by their lower case."""
    if objects.null_count == len(objects):
        return {}
    with session.lent(pa.table({"objects": objects.drop_null()})) as name:
        keys = session.read(f"SELECT DISTINCT unnest(TRY(json_keys(c0))) FROM {name}", HELD_VALUES)[0]
    return {key.lower(): key for key in sorted(keys.to_pylist())}


def with_repairs(session: Session, rows: pa.Table, forms: Forms) -> pa.Table:
    """A repair that does not cast goes into `_raw`, as a value from a file would."""
    repaired = keys_in(session, rows[c.REPAIRS])
    fields = [rows.field(name) for name in own_columns(rows.schema) if name.lower() in repaired]
    if not fields:
        return rows
    # Each JSON function parses the whole object again, so the values are taken out once, for all columns.
    pointers = f"[{', '.join(json_pointer(field.name.lower()) for field in fields)}]"
    parts = {"has": f"json_exists(c0, {pointers})", "texts": f"json_extract_string(c0, {pointers})"}
    parsed = session.mapped(rows.select([c.REPAIRS]), parts, HELD_VALUES)
    given = rows.select([c.RAW, *(field.name for field in fields)])
    given = pa.Table.from_arrays([*parsed.columns, *given.columns], ["has", "texts", *given.column_names])
    uncast = keys_in(session, rows[c.RAW])
    columns, raw, changes_raw = {}, "coalesce(TRY_CAST(c2 AS JSON), '{}')", ["c2 IS NOT NULL"]
    for at, field in enumerate(fields, start=1):
        is_repaired, value = f"c0[{at}]", f"c1[{at}]"
        cast = from_text(value, field.type, session.timezone, forms.of(field.name).rounds)
        columns[field.name] = f"CASE WHEN {is_repaired} THEN {cast} ELSE c{at + 2} END"
        is_lost = f"({cast} IS NULL AND NOT {is_missing(value, pa.string(), field.type)})"
        patch = f"{text(uncast.get(field.name.lower(), field.name))}, CASE WHEN {is_lost} THEN {value} END"
        patch = f"json_object({patch}, {text(key_of(field.name))}, NULL)"
        raw += f", CASE WHEN {is_repaired} THEN {patch} ELSE '{{}}' END"
        changes_raw.append(is_lost)
    patched = f"nullif(CAST(json_merge_patch({raw}) AS VARCHAR), '{{}}')"
    columns[c.RAW] = f"CASE WHEN c0 IS NOT NULL AND ({' OR '.join(changes_raw)}) THEN {patched} ELSE c2 END"
    return replacing(rows, session.mapped(given, columns, HELD_VALUES))


def with_line_repairs(session: Session, rows: pa.Table) -> pa.Table:
    """As `with_repairs`, for a bronze table's held lines, where `_raw` is the line and can itself be repaired."""
    repaired = keys_in(session, rows[c.REPAIRS])
    names = [name for name in (*own_columns(rows.schema), c.RAW) if name.lower() in repaired]
    columns = {
        name: f"CASE WHEN json_exists(c0, {(key := json_pointer(name.lower()))}) THEN json_extract_string(c0, {key}) "
        f"ELSE CAST(c{at} AS VARCHAR) END"
        for at, name in enumerate(names, start=1)
    }
    texts = session.mapped(rows.select([c.REPAIRS, *names]), columns, HELD_VALUES) if names else {}
    for name in names:
        rows = rows.set_column(rows.column_names.index(name), name, texts[name])
    return rows


def from_text(value: str, dtype: pa.DataType, timezone: str, rounds: bool = False) -> str:
    cast = exact_cast(value, pa.string(), dtype, timezone) or f"CAST(NULL AS {duckdb_type(dtype)})"
    cast = rounding_cast(value, dtype, timezone) if rounds and has_scale(dtype) else cast
    return f"CASE WHEN {is_readable(cast, dtype)} THEN {cast} END" if dtype == TIMESTAMP else cast


def as_texts(session: Session, rows: pa.Table, names: Iterable[str], are_lines: bool = False) -> pa.Table:
    """These columns as text: a value that did not cast is what was written. With `are_lines`, `_raw` is no JSON."""
    names = list(names)
    uncast = {} if are_lines else keys_in(session, rows[c.RAW])
    columns = {}
    for at, name in enumerate(names, start=1):
        columns[name] = as_text(f"c{at}", rows.field(name).type)
        if name.lower() in uncast:
            columns[name] = f"coalesce({columns[name]}, json_extract_string(c0, {json_pointer(uncast[name.lower()])}))"
    given = pa.Table.from_arrays([rows[c.RAW], *(rows[name] for name in names)], ["raw", *map(str, range(len(names)))])
    return session.mapped(given, columns, HELD_VALUES) if names else rows.select([])


def as_objects(session: Session, texts: pa.Table, sensitive: Sensitive) -> pa.ChunkedArray:
    """Each row as a JSON object, with its sensitive values masked."""
    pairs = [
        f"{text(name)}, {f'CASE WHEN c{at} IS NOT NULL THEN {text(MASK)} END' if name in sensitive else f'c{at}'}"
        for at, name in enumerate(texts.column_names)
    ]
    return session.mapped(texts, {"row": f"CAST(json_object({', '.join(pairs)}) AS VARCHAR)"}, HELD_VALUES)[0]


def has_key(session: Session, objects: pa.ChunkedArray, key: str) -> pa.ChunkedArray:
    test = {"has": f"coalesce(json_exists(c0, {json_pointer(key)}), false)"}
    return session.mapped(pa.table({"objects": objects}), test, HELD_VALUES)[0]


def replacing(rows: pa.Table, columns: pa.Table | Mapping[str, pa.ChunkedArray]) -> pa.Table:
    """The rows with these columns in place of their own, in the types that they had."""
    for name in columns.column_names if isinstance(columns, pa.Table) else columns:
        field = rows.field(name)
        values = pa.chunked_array([convert(chunk, field.type) for chunk in columns[name].chunks], field.type)
        rows = rows.set_column(rows.column_names.index(name), field, values)
    return rows


def is_true(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.fill_null(values, False)
