"""Choosing the reader for a file."""

import hashlib
from dataclasses import replace

from dq_assets.sources.csv_files import open_csv
from dq_assets.sources.json_files import open_jsonl
from dq_assets.sources.listing import LandedFile
from dq_assets.sources.parquet_files import open_parquet
from dq_assets.sources.reading import Reader, Refused
from dq_assets.spec.tables import Files

_ENDINGS = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}


def open_file(file: LandedFile, options: Files, timezone: str) -> Reader:
    """Reads enough of a file to know its columns. Raises `Refused`, here or while its chunks are read."""
    kind = options.format or _ENDINGS.get(file.path.suffix.lower())
    if any((folder / "_delta_log").is_dir() for folder in file.path.parents):
        raise Refused("it is part of a Delta table, whose files also hold deleted rows. Export the table first.")
    if kind is None:
        raise Refused(
            f"its ending is none of {', '.join(_ENDINGS)}. Pass format= to dq.ingest, or leave the file out with "
            'a glob such as "landing/*.csv".'
        )
    if kind == "parquet":
        reader = open_parquet(file.path, timezone)
    else:
        reader = (open_csv if kind == "csv" else open_jsonl)(file.path, options)
    return replace(reader, details={"format": kind, **reader.details})


def checksum(file: LandedFile) -> str:
    with file.path.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()
