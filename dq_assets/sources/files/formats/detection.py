"""Choosing the reader for a file."""

import re
from contextlib import suppress
from dataclasses import replace

from dq_assets.errors import Refused
from dq_assets.sources.files.content import Content
from dq_assets.sources.files.formats.csv import open_csv
from dq_assets.sources.files.formats.fixed_width import open_fixed_width
from dq_assets.sources.files.formats.json import open_json
from dq_assets.sources.files.formats.lines import open_lines
from dq_assets.sources.files.formats.optional import optional_module
from dq_assets.sources.files.formats.parquet import open_parquet
from dq_assets.sources.files.formats.xml import open_xml
from dq_assets.sources.files.layout.folder_columns import with_folder_columns
from dq_assets.sources.files.layout.null_values import with_nulls
from dq_assets.sources.files.reader import Ask
from dq_assets.sources.files.text_lines import Text
from dq_assets.sources.rows import Chunk, Reader
from dq_assets.spec.places import Place
from dq_assets.storage.s3.client import Denied

WORKBOOKS = ("xlsx", "xls", "ods")

_ENDINGS = {
    **dict.fromkeys((".csv", ".psv"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".json", ".geojson"), "json"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **{f".{kind}": kind for kind in ("ods", "avro", "xml")},
}
_SIGNATURES = {b"PAR1\x15": "parquet", b"Obj\x01": "avro", b"\xd0\xcf\x11\xe0": "xls", b"PK\x03\x04": "xlsx"}
_FOREIGN = {
    rb"%PDF-": "a PDF. Have the table sent as CSV",
    rb"(?i)<!doctype html|<html|<table": "a web page, as a failed download leaves. Fetch it again, or save it as CSV",
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it",
}
_LEAVE_OUT = 'Pass format= to dq.ingest, or leave the file out with a glob such as "landing/*.csv".'


def open_file(content: Content, ask: Ask) -> Reader:
    """Reads enough of a file to know its columns. Raises `Refused`, here or while its chunks are read."""
    # A rotated log may have a number after its ending.
    ending = "." + re.sub(r"([.-]\d+)?(\.(gz|zstd?|bz2|xz))?$", "", content.name.lower(), count=1).rpartition(".")[2]
    kind = _format_of(content, ask, ending)
    if kind == "parquet":
        reader = open_parquet(content.path, ask.timezone)
    elif kind == "avro":
        reader = optional_module("avro", kind).open_avro(content, ask.timezone)
    elif kind in WORKBOOKS:
        reader = optional_module("sheets", kind).open_sheet(content, ask, kind)
    elif kind == "xml":
        reader = open_xml(content, ask)
    else:
        reader = _open_text(Text(content, ask.options.encoding), ask, kind)
    details, remarks = {"format": kind or "csv", **reader.details}, [*reader.remarks]
    if packing := content.packing:
        details |= {"compression": packing.compression, **({"member": packing.member} if packing.member else {})}
        if packing.others and not ask.options.member:
            remarks.append(
                f"has other files than {packing.member}, which are not loaded: {', '.join(packing.others[:8])}"
            )
    reader, spark = replace(reader, details=details, remarks=remarks), ask.options.spark
    reader = with_nulls(with_folder_columns(reader, ask.name, spark.partition_columns), ask.options)
    return replace(reader, chunks=lambda: map(_without_bad_lines, reader.chunks())) if spark.fails_fast else reader


def _without_bad_lines(chunk: Chunk) -> Chunk:
    for line in chunk.bad_lines:
        raise Refused(f"its line {line.number} cannot be read, and mode is FAILFAST: {line.reason}.")
    return chunk


def _format_of(content: Content, ask: Ask, ending: str) -> str | None:
    """None for text that has yet to show itself a table."""
    if ask.options.format == "delta":
        raise Refused('it is not a Delta table, and format="delta". Give the folder that has _delta_log.')
    if ending not in (".csv", ".tsv") and any(map(_is_delta_table, content.path.parents)):
        raise Refused("it is part of a Delta table, whose files also hold deleted rows. Ingest the table's folder.")
    if ask.options.format == "text":
        return "text"
    start = content.head.lstrip(b"\xef\xbb\xbf \t\r\n")
    for signature, what in _FOREIGN.items():
        if re.match(signature, start) and not (ask.options.records and start.lower().startswith(b"<table")):
            raise Refused(f"it is {what}.")
    signed = next((kind for signature, kind in _SIGNATURES.items() if content.head.startswith(signature)), None)
    if signed == "xlsx" and (b"opendocument.spreadsheet" in content.head or ending == ".ods"):
        signed = "ods"
    declared = ask.earlier.get("format") or ask.options.format or ("fixed" if ask.options.widths else None)
    kind = signed or ("xml" if start.startswith(b"<?xml") else declared or _ENDINGS.get(ending))
    if content.packing and kind == "parquet":
        raise Refused(f"it is Parquet inside {content.packing.compression}, which is not read that way. Unpack it.")
    return kind or {b"{": "json", b"[": "json", b"<": "xml"}.get(start[:1])


def _is_delta_table(folder: Place) -> bool:
    """A policy may allow nothing above the landing folder to be listed."""
    with suppress(Denied):
        return (folder / "_delta_log").is_dir()
    return False


def _open_text(text: Text, ask: Ask, kind: str | None) -> Reader:
    if kind in ("json", "jsonl"):
        reader = open_json(text, ask, named_lines=kind == "jsonl")
    elif kind == "text":
        reader = open_lines(text, ask)
    elif kind == "fixed":
        reader = open_fixed_width(text, ask)
    else:
        reader = open_csv(text, ask, tabs=kind == "tsv")
    is_prose = len(reader.schema) < 2 or any(len(name.split()) > 8 for name in reader.schema.names)
    if kind is None and len(reader.schema) and is_prose and not ask.options.columns:
        raise Refused(f"its ending names no format, and it is text with no columns. {_LEAVE_OUT}")
    return replace(reader, details={**text.details, **reader.details})
