"""The columns that folders such as country=DE stand for."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from urllib.parse import unquote

import pyarrow as pa

from dq_assets.sources.files.layout.column_names import column_names
from dq_assets.sources.files.reader import FROM_FOLDERS
from dq_assets.sources.rows import Chunk, Reader

_FOLDER = re.compile(r"([^\W\d][\w%. -]*)=(.*)")
_NULL = ("", "__HIVE_DEFAULT_PARTITION__")


def folder_values(file_name: str) -> dict[str, str | None]:
    return dict(_of_folder(file_name.rpartition("/")[0]))


def are_of_one_partition(first: str, second: str) -> bool:
    """Files with the same rows in them hold other rows, if their folders give a column other values."""
    own, other = ({key.lower(): value for key, value in folder_values(one).items()} for one in (first, second))
    return all(other.get(key, value) == value for key, value in own.items())


def with_folder_columns(reader: Reader, file_name: str, only: Sequence[str] | None = None) -> Reader:
    """A column that the file has itself is read from the file. One of `only` that no folder gives is NULL."""
    own, values = {name.lower() for name in reader.schema.names}, folder_values(file_name)
    if only is not None:
        found = {name.lower(): (name, value) for name, value in values.items()}
        values = dict(found.get(name.lower(), (name, None)) for name in only)
    added = {name: value for name, value in values.items() if own and name.lower() not in own}
    if not added:
        return reader
    schema = pa.schema([*reader.schema, *((name, pa.string()) for name in added)])

    def extended(chunk: Chunk) -> Chunk:
        columns = [pa.repeat(pa.scalar(value, pa.string()), chunk.rows.num_rows) for value in added.values()]
        return replace(chunk, rows=pa.RecordBatch.from_arrays([*chunk.rows.columns, *columns], schema=schema))

    details = {**reader.details, FROM_FOLDERS: list(added)}
    return replace(reader, schema=schema, chunks=lambda: map(extended, reader.chunks()), details=details)


@lru_cache(maxsize=1024)
def _of_folder(folder: str) -> tuple[tuple[str, str | None], ...]:
    """The innermost folder of a name counts."""
    pairs = (found.groups() for part in folder.split("/") if (found := _FOLDER.fullmatch(part)))
    named = ((column_names([unquote(key)])[0], value) for key, value in pairs)
    return tuple({key.lower(): (key, None if value in _NULL else unquote(value)) for key, value in named}.values())
