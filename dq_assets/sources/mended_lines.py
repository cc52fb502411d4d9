"""Reading a held line again, once someone has corrected it, in the way that its file was read."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from dq_assets.sources.csv_syntax import Syntax
from dq_assets.sources.headers import wrong_width
from dq_assets.sources.json_values import are_valid, keys_of, values_of
from dq_assets.sources.names import column_names
from dq_assets.sources.reading import Refused

Record = dict[str, str | None]


def read_mended(text: str, facts: Mapping[str, Any], header: Sequence[str], quote: str) -> list[Record]:
    """The rows in the text, of which there is one at least. `facts` are the details of its load. Raises `Refused`."""
    if not text.strip():
        raise Refused("it is blank. To leave the line out, discard it")
    if facts.get("format") in ("json", "jsonl"):
        return [_json_record(one) for one in ([text] if are_valid(pa.array([text]))[0] else _lines(text))]
    if facts.get("format") == "xlsx":
        return [_record(_without_margins(text.split("\t"), len(header)), header)]
    delimiter = facts.get("delimiter", ",")
    syntax, records, pending = Syntax(delimiter[0], quote, len(delimiter) > 1), [], ""
    for line in re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text):
        pending += line
        if not syntax.is_open(pending):
            records += [pending] if pending.strip() else []
            pending = ""
    rows = [syntax.cells(record) for record in records]
    if pending or None in rows:
        raise Refused("a quote is not closed, or text follows it")
    return [_record(cells, header) for cells in rows if cells is not None]


def as_line(row: Record, facts: Mapping[str, Any]) -> str:
    """Text that `read_mended` gives the row for."""
    if "delimiter" not in facts:
        return json.dumps(row, ensure_ascii=False)
    line = io.StringIO()
    csv.writer(line, delimiter=facts["delimiter"][0]).writerow(row.values())
    return line.getvalue().removesuffix("\r\n")


def _lines(text: str) -> list[str]:
    return [line for line in re.split(r"[\r\n]+", text) if line.strip()]


def _without_margins(cells: list[str], width: int) -> list[str]:
    """A sheet's row has the blank cells on either side of its table too."""
    while len(cells) > width and not (cells[0] and cells[-1]):
        if not cells[0] and not cells[-1]:
            raise Refused(f"{wrong_width(len(cells), width)}. Take the tabs from its ends, or set each column")
        cells = cells[:-1] if cells[0] else cells[1:]
    return cells


def _record(cells: list[str], header: Sequence[str]) -> Record:
    if len(cells) < len(header) or any(cells[len(header) :]):
        raise Refused(wrong_width(len(cells), len(header)))
    return {name: cell or None for name, cell in zip(header, cells, strict=False)}


def _json_record(text: str) -> Record:
    records = pa.array([text])
    keys = keys_of(records)[0].as_py()
    if not keys:
        raise Refused("it is not a JSON object with keys" if are_valid(records)[0] else "it is not valid JSON")
    values = values_of(records, [[key] for key in keys])
    return {name: column[0].as_py() for name, column in zip(column_names(keys), values, strict=True)}
