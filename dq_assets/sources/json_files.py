"""JSON Lines, read as text: one column a top-level key, with nested values as JSON."""

import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.reading import BadLine, Chunk, Reader, Refused, column_names
from dq_assets.sources.text_lines import encoding_of, read_lines
from dq_assets.sparksql.quoting import json_pointer
from dq_assets.spec.tables import Files

_MOST_KEYS = 2000
_STRING_OR_NUMBER = r'("(?:[^"\\]|\\.)*")|(-?[0-9][0-9.eE+-]*)'
# A double prints back as it was written unless it is long or tiny, or has an exponent or a zero that adds nothing.
_FRAGILE_NUMBER = r"[:,\[]\s*(-0\b|-?([0-9.]{16}|[0-9.]+[eE]|[0-9]+\.[0-9]*0\b|0\.000))"
_PROBLEMS = """
    SELECT keys, CASE
        WHEN keys IS NULL THEN CASE WHEN json_valid(line) THEN 'it is not a JSON object' ELSE 'it is not valid JSON' END
        WHEN len(keys) > len(list_distinct(list_transform(keys, lambda key: lower(trim(key)))))
            THEN 'it has a key twice, letter case aside'
    END AS problem
    FROM (SELECT line, CASE WHEN regexp_matches(line, '^\\s*\\{') THEN TRY(json_keys(line)) END AS keys FROM lines)
"""


def open_jsonl(path: Path, options: Files) -> Reader:
    encoding = encoding_of(path, options.encoding)
    spellings: dict[str, list[str]] = {}
    objects = 0
    first: str | None = None
    for lines, _, judged in _judged_lines(path, encoding):
        first = first or (lines[0].as_py().strip() if len(lines) else None)
        keys = judged.filter(pc.is_null(judged["problem"]))["keys"]
        objects += len(keys)
        for key in pc.unique(pc.list_flatten(keys)).to_pylist():
            known = spellings.setdefault(key.strip().lower(), [])
            known += [key] * (key not in known)
        if len(spellings) > _MOST_KEYS:
            raise Refused(f"it has over {_MOST_KEYS} different keys. Nest those that are data under one key.")
    if (
        first
        and (first.startswith("[") or first == "{")
        and (not objects or first in ("[", "{") or first.startswith("[{"))
    ):
        raise Refused("it is one JSON document, not JSON Lines. Write one object on each line.")
    names = column_names([keys[0] for keys in spellings.values()])
    schema = pa.schema([(name, pa.string()) for name in names])
    return Reader(schema, partial(_chunks, path, encoding, list(spellings.values()), schema), {"encoding": encoding})


def _judged_lines(path: Path, encoding: str) -> Iterator[tuple[pa.Array, np.ndarray, pa.Table]]:
    """Each block's lines that are not blank, their numbers, and the keys and the problem of each."""
    number = 1
    for block in read_lines(path, encoding):
        filled = pc.match_substring_regex(block, r"[^\s\x1a]")
        lines = block.filter(filled)
        yield lines, np.flatnonzero(filled.to_numpy(zero_copy_only=False)) + number, _query(_PROBLEMS, lines)
        number += len(block)


def _chunks(path: Path, encoding: str, spellings: list[list[str]], schema: pa.Schema) -> Iterator[Chunk]:
    for lines, numbers, judged in _judged_lines(path, encoding):
        problems = judged["problem"] if spellings else pc.fill_null(judged["problem"], "it has no keys")
        good = pc.is_null(problems).to_numpy()
        bad_lines = [
            BadLine(int(numbers[at]), lines[at].as_py().rstrip("\r\n"), problems[at].as_py())
            for at in map(int, np.flatnonzero(~good))
        ]
        yield Chunk(_values(lines.filter(good), spellings, schema), pa.array(numbers[good]), bad_lines)


def _values(lines: pa.Array, spellings: list[list[str]], schema: pa.Schema) -> pa.RecordBatch:
    """JSON parsers read numbers as doubles. Where that could change one, they pass as marked strings."""
    if not len(lines):
        return pa.RecordBatch.from_pylist([], schema)
    mark = uuid.uuid4().hex
    fragile = pc.match_substring_regex(lines, _FRAGILE_NUMBER)
    wrapped = pc.replace_substring_regex(lines.filter(fragile), _STRING_OR_NUMBER, "\\1\x01\\2\x02")
    for old, new in (("\x01\x02", ""), ("\x01", f'"{mark}'), ("\x02", '"')):
        wrapped = pc.replace_substring(wrapped, old, new)
    wrapped = pc.replace_with_mask(lines, fragile, wrapped)
    keys = [key for group in spellings for key in group]
    pointers = ", ".join(map(json_pointer, keys))
    position = {key: at for at, key in enumerate(keys, start=1)}
    picks = ", ".join(f"coalesce({', '.join(f'found[{position[key]}]' for key in group)})" for group in spellings)
    table = _query(f"SELECT {picks} FROM (SELECT json_extract_string(line, [{pointers}]) AS found FROM lines)", wrapped)
    return pa.RecordBatch.from_arrays([_unmarked(c.combine_chunks(), mark) for c in table.columns], schema=schema)


def _unmarked(values: pa.Array, mark: str) -> pa.Array:
    marked = pc.fill_null(pc.match_substring(values, mark), False)
    restored = pc.replace_substring_regex(values.filter(marked), f'^{mark}|"{mark}([^"]*)"', "\\1")
    return pc.replace_with_mask(values, marked, restored)


def _query(sql: str, lines: pa.Array) -> pa.Table:
    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as database:
        database.execute("SET enable_progress_bar = false")
        database.register("lines", pa.table({"line": lines}))
        return database.sql(sql).to_arrow_table()
