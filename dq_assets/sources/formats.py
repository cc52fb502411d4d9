"""Choosing the reader for a file."""

import re
from contextlib import suppress
from dataclasses import replace

from dq_assets.s3.client import Denied
from dq_assets.sources.content import Content
from dq_assets.sources.csv_files import open_csv
from dq_assets.sources.encodings import WINDOWS, encoding_of
from dq_assets.sources.json_files import open_json
from dq_assets.sources.parquet_files import open_parquet
from dq_assets.sources.reading import Ask, Reader, Refused
from dq_assets.spec.places import Place

_ENDINGS = {
    **dict.fromkeys((".csv", ".psv", ".txt"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    ".json": "json",
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
}
_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or a password-protected Excel workbook. Save it as XLSX, with no password",
    b"%PDF-": "a PDF. Have the table sent as CSV",
    b"<!doctype html": "a web page, as a failed download leaves. Fetch it again",
    b"<html": "a web page, as a failed download leaves. Fetch it again",
    b"<?xml": "XML. Have it sent as CSV or JSON",
}
_LEAVE_OUT = 'Pass format= to dq.ingest, or leave the file out with a glob such as "landing/*.csv".'


def open_file(content: Content, ask: Ask) -> Reader:
    """Reads enough of a file to know its columns. Raises `Refused`, here or while its chunks are read."""
    # A rotated log may have a number after its ending.
    ending = "." + re.sub(r"([.-]\d+)?(\.gz)?$", "", content.path.name.lower(), count=1).rpartition(".")[2]
    kind = _format_of(content, ask, ending)
    if kind == "parquet":
        reader = open_parquet(content.path, ask.timezone)
    elif kind == "xlsx":
        from dq_assets.sources.xlsx_files import open_xlsx

        reader = open_xlsx(content, ask)
    else:
        reader = _open_text(content, ask, kind)
    if ending == ".txt" and len(reader.schema) == 1 and not (ask.options.format or ask.earlier):
        raise Refused(f"it is text with no columns. {_LEAVE_OUT}")
    details = {"format": kind, **({"compression": "gzip"} if content.gzipped else {}), **reader.details}
    return replace(reader, details=details)


def _format_of(content: Content, ask: Ask, ending: str) -> str:
    if ask.options.format == "delta":
        raise Refused('it is not a Delta table, and format="delta". Give the folder that has _delta_log.')
    if any(map(_is_delta_table, content.path.parents)):
        raise Refused("it is part of a Delta table, whose files also hold deleted rows. Ingest the table's folder.")
    for signature, what in _FOREIGN.items():
        if content.head.lstrip().lower().startswith(signature.lower()):
            raise Refused(f"it is {what}.")
    signed = next((kind for signature, kind in _SIGNATURES.items() if content.head.startswith(signature)), None)
    kind = signed or ask.earlier.get("format") or ask.options.format or _ENDINGS.get(ending)
    if kind is None:
        raise Refused(f"its ending is none of {', '.join(_ENDINGS)}. {_LEAVE_OUT}")
    if content.gzipped and kind in _SIGNATURES.values():
        raise Refused(f"it is {kind} inside gzip, and only text formats are read that way. Unpack it.")
    return str(kind)


def _is_delta_table(folder: Place) -> bool:
    """A policy may allow nothing above the landing folder to be listed."""
    with suppress(Denied):
        return (folder / "_delta_log").is_dir()
    return False


def _open_text(content: Content, ask: Ask, kind: str) -> Reader:
    encoding = encoding_of(content, ask.options.encoding)
    if kind in ("csv", "tsv"):
        reader = open_csv(content, encoding, ask, tabs=kind == "tsv")
    else:
        reader = open_json(content, encoding, ask, named_lines=kind == "jsonl")
    is_guess = encoding == WINDOWS and not ask.options.encoding
    remarks = ["is not UTF-8, and is read as Windows-1252; encoding= names another"] if is_guess else []
    return replace(reader, details={"encoding": encoding, **reader.details}, remarks=[*remarks, *reader.remarks])
