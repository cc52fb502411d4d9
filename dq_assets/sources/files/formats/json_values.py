"""The keys and values of JSON records, with every digit of their numbers."""

import threading
import uuid
from collections.abc import Sequence
from functools import cache

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sql.duckdb.json_text import FRAGILE_NUMBER, STRING_OR_NUMBER
from dq_assets.sql.duckdb.quoting import json_pointer

_LOCK = threading.Lock()


def keys_of(records: pa.Array) -> pa.Array:
    """Each record's top-level keys, or null if it is not a JSON object."""
    return _computed(r"CASE WHEN regexp_matches(record, '^\s*\{') THEN TRY(json_keys(record)) END", records)


def are_valid(records: pa.Array) -> list[bool]:
    return list(_computed("json_valid(record)", records).to_pylist())


def have_strings(records: pa.Array, keys: Sequence[str]) -> list[bool]:
    """For each key, whether its value is a string in any of the records."""
    types = _computed(f"json_type(record, [{', '.join(map(json_pointer, keys))}])", records)
    return [bool(pc.equal(pc.list_element(types, at), "VARCHAR").true_count) for at in range(len(keys))]


def values_of(records: pa.Array, spellings: Sequence[Sequence[str]]) -> list[pa.Array]:
    """A column of text for each key, under any of its spellings.

    JSON parsers read numbers as doubles. Where that could change one, they pass as marked strings.
    """
    mark = uuid.uuid4().hex
    fragile = pc.match_substring_regex(records, FRAGILE_NUMBER)
    if fragile.true_count:
        wrapped = pc.replace_substring_regex(records.filter(fragile), STRING_OR_NUMBER, "\\1\x01\\2\x02")
        for old, new in (("\x01\x02", ""), ("\x01", f'"{mark}'), ("\x02", '"')):
            wrapped = pc.replace_substring(wrapped, old, new)
        records = pc.replace_with_mask(records, fragile, wrapped)
    keys = [key for group in spellings for key in group]
    found = _computed(f"json_extract_string(record, [{', '.join(map(json_pointer, keys))}])", records)
    places = iter(range(len(keys)))
    columns = [pc.coalesce(*(pc.list_element(found, next(places)) for _ in group)) for group in spellings]
    return [_unmarked(column, mark) for column in columns] if fragile.true_count else columns


def _unmarked(values: pa.Array, mark: str) -> pa.Array:
    marked = pc.fill_null(pc.match_substring(values, mark), False)
    restored = pc.replace_substring_regex(values.filter(marked), f'^{mark}|"{mark}([^"]*)"', "\\1")
    return pc.replace_with_mask(values, marked, restored)


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Kept, since starting one takes longer than reading a small file."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    return database


def _computed(expression: str, records: pa.Array) -> pa.Array:
    rows = pa.table({"record": records}).to_reader(8192).__arrow_c_stream__()
    with _LOCK:
        return _database().from_arrow(rows).project(expression).to_arrow_table().column(0).combine_chunks()
