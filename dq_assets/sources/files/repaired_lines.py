"""Reading a held line again: once someone has corrected it, or by the options that have been set since."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from dq_assets.errors import Refused
from dq_assets.sources.files.encodings import NOT_DECODED, decoded_again
from dq_assets.sources.files.formats.csv_records import MISQUOTED, SWALLOWED
from dq_assets.sources.files.formats.csv_syntax import syntax_of
from dq_assets.sources.files.formats.detection import WORKBOOKS
from dq_assets.sources.files.formats.fixed_width import split_fixed, wrong_length
from dq_assets.sources.files.formats.json import key_problem
from dq_assets.sources.files.formats.json_values import are_valid, keys_of, values_of
from dq_assets.sources.files.formats.lines import VALUE
from dq_assets.sources.files.layout.cells import Row
from dq_assets.sources.files.layout.column_names import column_names
from dq_assets.sources.files.layout.headers import wrong_width
from dq_assets.sources.files.layout.non_data_rows import IF_IT_IS_DATA, TOTALS
from dq_assets.sources.files.layout.totals import is_labelled_totals
from dq_assets.sources.files.reader import OPTIONS, UNDECODED
from dq_assets.spec.files import Files

Record = dict[str, str | None]

_UNPARSED = re.compile(
    r"it has (\d+ fields?|[\d,]+ characters|a value under no header|bytes that|a quote)|a quote is not"
)
"""The reasons of lines that another way of reading could mend. The others were read, and are held for what they say."""


@dataclass(frozen=True)
class HeldLines:
    """Those of one load."""

    facts: Mapping[str, Any]
    """The details of that load."""
    written_header: Sequence[str]
    options: Files

    @cached_property
    def header(self) -> Sequence[str]:
        return (
            column_names(self.options.columns)
            if self.options.columns and "columns" in self._changed
            else self.written_header
        )

    def may_be_mended(self, reason: str) -> bool:
        """Whether an option that was set since bears on a line that nobody has repaired."""
        if IF_IT_IS_DATA in reason:
            return not self.options.hold_totals
        if SWALLOWED in reason:
            return self.options.trust_quotes or "quote" in self._changed
        return bool(self._changed and _UNPARSED.search(reason))

    def read(self, text: str, is_edited: bool) -> list[Record]:
        """The rows in the text, of which there is one at least. Raises `Refused`."""
        if not text.strip():
            raise Refused("it is blank. To leave the line out, discard it")
        kind, text = self.facts.get("format"), self._decoded(text, is_edited)
        if kind in ("json", "jsonl"):
            return [_json_record(one) for one in ([text] if are_valid(pa.array([text]))[0] else _lines(text))]
        if kind == "text":
            return [{VALUE: line} for line in _lines(text)]
        if kind in WORKBOOKS:
            return [self._record(_without_margins(text.split("\t"), len(self.header)), True)]
        if kind == "fixed" and (widths := self.options.widths):
            may_be_short = is_edited or self._changed - {"widths"}
            for line in _lines(text):
                if len(line.rstrip()) > sum(widths) or (len(line) < sum(widths) and not may_be_short):
                    raise Refused(wrong_length(line, widths))
            return [self._record(split_fixed(line, widths), True) for line in _lines(text)]
        may_trail = is_edited or self.options.trailing_delimiter or bool(self.options.columns)
        rows = self._split(text)
        if self.options.hold_totals and not is_edited and any(is_labelled_totals(Row(0, cells)) for cells in rows):
            raise Refused(TOTALS)
        return [self._record(cells, may_trail) for cells in rows]

    @cached_property
    def _changed(self) -> set[str]:
        before, now = self.facts.get(OPTIONS, {}), self.options.reading
        return {name for name in now | before if now.get(name) != before.get(name)}

    def _decoded(self, text: str, is_edited: bool) -> str:
        if "\\x" not in text or (OPTIONS in self.facts and UNDECODED not in self.facts):
            return text
        was = self.facts.get("encoding", "utf-8").removesuffix("-sig")
        now = was if "bom" in self.facts else self.options.encoding or "utf-8"
        if (again := decoded_again(text, was, now, is_edited)) is None:
            raise Refused(NOT_DECODED)
        return again

    def _split(self, text: str) -> list[list[str]]:
        delimiter, quote = self.facts.get("delimiter", ","), self.options.quote
        if self.options.delimiter not in (None, delimiter[0]):
            delimiter = self.options.delimiter
        quote = self.facts.get("quote", '"') if quote is None else quote
        escapes = (self.options.escape or self.facts.get("escape")) == "\\"
        syntax = syntax_of(delimiter[0], quote, len(delimiter) > 1, escapes, self.options.trust_quotes)
        records, pending = [], ""
        for line in re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text):
            pending += line
            if not syntax.is_open(pending):
                records += [pending] if pending.strip() else []
                pending = ""
        records = syntax.trimmed(pa.array(records, pa.string()), self.options.spark).to_pylist()
        rows = [cells for record in records if (cells := syntax.cells(record)) is not None]
        if pending or len(rows) < len(records):
            raise Refused(MISQUOTED)
        return rows

    def _record(self, cells: list[str], may_trail: bool) -> Record:
        width = len(self.header)
        is_padded = may_trail or len(cells) == self.facts.get("fields")
        if len(cells) < width or any(cells[width:]) or (cells[width:] and not is_padded):
            raise Refused(wrong_width(len(cells), width))
        return {name: cell or None for name, cell in zip(self.header, cells, strict=False)}


def as_line(row: Record, facts: Mapping[str, Any]) -> str:
    """Text that `HeldLines.read` gives the row for."""
    if widths := facts.get(OPTIONS, {}).get("widths"):
        return "".join((value or "").ljust(width) for value, width in zip(row.values(), widths, strict=False))
    if facts.get("format") == "text":
        return row[VALUE] or ""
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


def _json_record(text: str) -> Record:
    records = pa.array([text])
    keys = keys_of(records)[0].as_py()
    if not keys:
        raise Refused("it is not a JSON object with keys" if are_valid(records)[0] else "it is not valid JSON")
    if problem := key_problem(keys):
        raise Refused(problem)
    values = values_of(records, [[key] for key in keys])
    return {name: column[0].as_py() for name, column in zip(column_names(keys), values, strict=True)}
