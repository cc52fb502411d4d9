"""Digests of rows that outlast saving their file again.

A load records those of its first and last rows. Only a file that starts or ends alike is compared with it, row by row,
so other files cost nothing more to load.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.sources.files.delivery import FileDelivery
from dq_assets.sources.files.reader import FROM_ENVELOPE, FROM_FOLDERS
from dq_assets.sources.rows import Reader
from dq_assets.spec.values import convert
from dq_assets.storage.checksums import row_hashes

FIRST_ROWS, LAST_ROWS, TITLES = "first_rows", "last_rows", "title_digests"
ENVELOPE, LOCAL_DATES = "envelope_digest", "local_dates"
SAMPLED = 3
OUTER_ROWS = 8
"""How many rows are looked for from each end of a file. The last may be payments that were still pending."""

Edge = tuple[int, ...]
"""The digests of a file's first rows or of its last, sorted."""

_SMALL = 1 << 14
_NOT_KEPT = re.compile(r"\\x[0-9a-f]{2}|([.,]|(?<=[.,]\d)|(?<=[.,]\d\d))0+\b(?![.,]\d)|[^0-9A-Za-z|]")
"""What saving a file again may change: its encoding, its line ends, and the zeros that end a fraction."""
_DAY = re.compile(r"\b(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})\b")
_LOCAL_DAY = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{4}")
_PASSING = re.compile(
    r"\d+([-/.:]\d+){2}|\d\d:\d\d|\b\d\d?\.? [^\W\d]{3,}\.?,? \d{4}|[^\W\d]{3,}\.? \d\d?, \d{4}"
    r"|(?<!\d)20\d\d[01]\d[0-3]\d(?!\d)|[-+]?\b\d{1,3}([.,' ]?\d{3}){0,4}[.,]\d\d\b"
)
"""A day, a time or an amount, which differs from one export to the next."""
_PADDING = r"^(-?\d+)[.,](?:00?|0{4,})$|^(-?\d+[.,]\d*[1-9])0+$"
"""A spreadsheet saves 10.50 as 10.5. But 5,000 need not be 5."""
_PARTS_OF_A_DAY = r"^(?:(\d{4})[-/.]0?(\d\d?)[-/.]0?(\d\d?)|0?(\d\d?)[-/.]0?(\d\d?)[-/.](\d{4}))( .*)?$"


class Leeway(Enum):
    """How a value may differ from the one that it is."""

    NONE = auto()
    PADDING = auto()
    """By the zeros that end a fraction, or start a day or a month."""
    MARKS = auto()
    """Also by a number's marks."""
    FORM = auto()
    """Also by the order of a date's parts."""


class LastRows:
    """Of the batches that it has seen, which have a file's own columns."""

    def __init__(self) -> None:
        self.rows = pa.record_batch([], pa.schema([]))

    def see(self, rows: pa.RecordBatch) -> None:
        is_short = rows.num_rows < OUTER_ROWS and self.rows.num_rows
        self.rows = (pa.concat_batches([self.rows, rows]) if is_short else rows)[-OUTER_ROWS:]

    @property
    def digests(self) -> list[int]:
        return list(digests_of(self.rows[-SAMPLED:]))


def with_first_rows(delivery: FileDelivery) -> FileDelivery:
    """A small file is then not read twice."""
    reader = delivery.reader
    if not (names := own_names(reader)):
        return delivery
    if (sample := reader.sample) is None:
        if delivery.content and delivery.content.length < _SMALL and delivery.file.size < _SMALL:
            reader = replace(reader, chunks=list(reader.chunks()).__iter__)
        sample = list(_cells(first)) if (first := _first_rows(reader, names)) else []
    facts: dict[str, Any] = {**delivery.facts, FIRST_ROWS: list(_digests(sample[:SAMPLED], names))}
    # What an envelope says of its records is in their columns, and the rest of it is about the reply.
    if "records" not in reader.details and (titles := "|".join(reader.details.get("titles", ()))):
        facts[TITLES] = [crc32(titles.encode()), crc32(wording_of(titles).encode())]
    if any(_LOCAL_DAY.match(cell) for row in sample[:SAMPLED] for cell in row):
        facts[LOCAL_DATES] = True
    if (told := reader.details.get(FROM_ENVELOPE)) and (rows := _first_rows(reader, told)):
        facts[ENVELOPE] = int(hashes_of(rows, Leeway.NONE)[0]) & 0xFFFF_FFFF
    return replace(delivery, reader=replace(reader, sample=sample), facts=facts)


def wording_of(title: str) -> str:
    return _PASSING.sub("", title)


def edges_of(facts: Mapping[str, Any]) -> list[Edge]:
    return [tuple(sorted(facts[key])) for key in (FIRST_ROWS, LAST_ROWS) if len(facts.get(key, ())) == SAMPLED]


def digests_of(rows: pa.RecordBatch) -> Iterator[int]:
    return _digests(_cells(rows), rows.schema.names)


def hashes_of(rows: pa.RecordBatch, leeway: Leeway) -> np.ndarray:
    """Unlike digests, which only raise a suspicion, these tell rows apart."""
    if not rows.num_columns:
        return np.zeros(len(rows), np.uint64)
    columns = [_levelled(one, leeway) if one.type == pa.string() else one for one in _as_text(rows)]
    return row_hashes(pa.record_batch(columns, rows.schema.names))


def own_names(reader: Reader) -> list[str]:
    added = added_names(reader.details)
    return [name for name in reader.schema.names if name not in added]


def added_names(facts: Mapping[str, Any]) -> list[str]:
    """Of the columns that have one value for the whole file."""
    return [*facts.get(FROM_FOLDERS, ()), *facts.get(FROM_ENVELOPE, ())]


def _first_rows(reader: Reader, names: Sequence[str]) -> pa.RecordBatch | None:
    return next((chunk.rows[:OUTER_ROWS].select(names) for chunk in reader.chunks() if chunk.rows.num_rows), None)


def _digests(rows: Iterable[Sequence[str]], names: Sequence[str]) -> Iterator[int]:
    order = sorted(range(len(names)), key=lambda at: names[at].lower())
    for row in rows:
        text = "|".join(row[at] for at in order if at < len(row) and row[at])[:20_000]
        text = _DAY.sub(lambda day: "x".join(sorted(part.lstrip("0") for part in day.groups())), text)
        yield crc32(_NOT_KEPT.sub("", text)[:1000].encode())


def _cells(rows: pa.RecordBatch) -> Iterator[Sequence[str]]:
    columns = (["" if value is None else str(value) for value in one.to_pylist()] for one in _as_text(rows))
    return zip(*columns, strict=True)


def _as_text(rows: pa.RecordBatch) -> list[pa.Array]:
    """A column's type in bronze may have changed since."""
    return [one if one.type in (pa.string(), pa.binary()) else convert(one, pa.string()) for one in rows.columns]


def _levelled(texts: pa.Array, leeway: Leeway) -> pa.Array:
    sub, texts = pc.replace_substring_regex, pc.replace_substring(texts, "\r\n", "\n")
    if leeway is Leeway.NONE:
        return texts
    if leeway is Leeway.PADDING:
        return sub(sub(texts, _PADDING, r"\1\2"), r"^0?(\d\d?)/0?(\d\d?)/(\d{4})", r"\1/\2/\3")
    is_grouped = pc.match_substring_regex(texts, r"^-?\d{1,3}([.,' ]\d{3})+[.,]\d\d$")
    texts = pc.if_else(is_grouped, sub(texts, r"[.,' ](\d{3})", r"\1"), texts)
    texts = sub(sub(texts, _PADDING, r"\1\2"), r"^(-?\d+),(\d\d?)$", r"\1.\2")
    if leeway is Leeway.MARKS:
        return texts
    either_way = [sub(texts, _PARTS_OF_A_DAY, rf"\1\6-{parts}\7") for parts in (r"\2\4-\3\5", r"\3\5-\2\4")]
    return pc.if_else(pc.less(*either_way), *either_way)
