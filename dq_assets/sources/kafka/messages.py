"""The messages of one partition as rows: in Spark's columns, or with a column for each key of their JSON."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.errors import Refused
from dq_assets.sources.files import limits
from dq_assets.sources.files.encodings import is_damaged, spelled
from dq_assets.sources.files.formats.json import read_json_records
from dq_assets.sources.files.formats.json_documents import depth_of
from dq_assets.sources.files.formats.json_values import keys_of
from dq_assets.sources.files.layout.column_names import column_names, tidied
from dq_assets.sources.files.reader import OPTIONS, UNDECODED
from dq_assets.sources.kafka.client import Message
from dq_assets.sources.rows import BESIDE_LINES, BadLine, Chunk, Reader
from dq_assets.spec.kafka import Topics
from dq_assets.spec.text import some
from dq_assets.spec.types import TIMESTAMP

PREFIX = "_kafka_"
"""Starts the names of a message's own columns, beside those of its JSON."""
BLOCK = 8192
"""The most messages in one record batch."""
_SPARK = pa.schema(
    [
        *(("key", pa.binary()), ("value", pa.binary()), ("topic", pa.string()), ("partition", pa.int32())),
        *(("offset", pa.int64()), ("timestamp", TIMESTAMP), ("timestampType", pa.int32())),
    ]
)
HEADERS = pa.field("headers", pa.list_(pa.struct([("key", pa.string()), ("value", pa.binary())])))
_YEAR_10000 = 253_402_214_400_000


def spark_schema(topics: Topics) -> pa.Schema:
    return _SPARK.append(HEADERS) if topics.headers else _SPARK


def as_rows(messages: Sequence[Message], topics: Topics) -> pa.RecordBatch:
    """In Spark's columns."""
    kinds, times = zip(*(one.timestamp() for one in messages), strict=True)
    columns = [
        [one.key() for one in messages],
        [one.value() for one in messages],
        [messages[0].topic()] * len(messages),
        [messages[0].partition()] * len(messages),
        [one.offset() for one in messages],
        [time * 1000 if 0 <= time < _YEAR_10000 else None for time in times],
        [kind - 1 for kind in kinds],
        *([[one.headers() for one in messages]] if topics.headers else []),
    ]
    return pa.record_batch(columns, spark_schema(topics))


def read_messages(blocks: Sequence[pa.RecordBatch], topics: Topics, known: Collection[str]) -> Reader:
    """The blocks are from `as_rows`. `known` has the table's columns in lower case, and limits how many may come."""
    if topics.format == "raw":
        reader = Reader(
            spark_schema(topics), lambda: (Chunk(one, one["offset"]) for one in blocks), {"format": "kafka"}
        )
    else:
        reader = _read_json(blocks, known) if blocks else Reader(pa.schema([]), lambda: iter(()), {"format": "jsonl"})
    if odd := sum(
        pc.and_(one["timestamp"].is_null(), pc.not_equal(one["timestampType"], -1)).true_count for one in blocks
    ):
        remark = f"has {some(odd, 'message')} whose timestamp is outside the years 1970 to 9999, and is stored as NULL"
        reader = replace(reader, remarks=[*reader.remarks, remark])
    return reader


def _read_json(blocks: Sequence[pa.RecordBatch], known: Collection[str]) -> Reader:
    """No message may be the cause of a refusal, since none can be sent again or taken out of its topic."""
    offsets, problems = [block["offset"].to_numpy() for block in blocks], dict[int, str]()
    texts = [_texts(block["value"], own, problems) for block, own in zip(blocks, offsets, strict=True)]
    details = {OPTIONS: {}, **({UNDECODED: True} if problems else {})}

    def records() -> Reader:
        are_read = (
            ~np.isin(own, list(problems)) & np.asarray(one.is_valid()) for one, own in zip(texts, offsets, strict=True)
        )
        found = read_json_records(
            [(one.filter(mask), own[mask]) for one, own, mask in zip(texts, offsets, are_read, strict=True)]
        )
        names = column_names([_column_name(name) for name in found.schema.names])
        limits.verify_width(len({*known, *beside.names, *map(str.lower, names)}))
        return found

    beside = _beside(blocks[0][:0]).schema
    inner = None
    with suppress(Refused):
        inner = records()
    # A file's blank key is named after its position, which would differ from one range to the next.
    if inner is None or any(re.fullmatch(r"_c\d+", name) for name in inner.schema.names):
        _note_misfits(texts, offsets, {*known, *beside.names}, problems)
        inner = records()
    names = [_column_name(name) for name in inner.schema.names]
    schema = pa.schema([*((name, pa.string()) for name in names), *beside])

    parsed = inner.chunks

    def chunks() -> Iterator[Chunk]:
        for block, text, own, chunk in zip(blocks, texts, offsets, parsed(), strict=True):
            reasons = {one.number: one.reason for one in chunk.bad_lines} | problems
            is_held, kept = np.isin(own, list(reasons)), _beside(block)
            held = zip(
                own[is_held].tolist(), text.filter(is_held).to_pylist(), kept.filter(is_held).to_pylist(), strict=True
            )
            lines = [BadLine(offset, line, reasons[offset], values) for offset, line, values in held]
            # A tombstone has no record, and so gets NULL in each of those columns.
            is_record = np.asarray(text.is_valid())[~is_held]
            places = pa.array(np.cumsum(is_record) - 1, mask=~is_record)
            columns = [*(column.take(places) for column in chunk.rows.columns), *kept.filter(~is_held).columns]
            yield Chunk(pa.record_batch(columns, schema), pa.array(own[~is_held]), lines, chunk.details)

    details |= {"columns": names, BESIDE_LINES: beside.names}
    if tombstones := sum(text.null_count for text in texts):
        details["tombstones"] = tombstones
    remarks = [f"has messages with no value, whose rows are NULL but for {PREFIX}tombstone and the like"]
    return Reader(schema, chunks, {**inner.details, **details}, remarks if tombstones else ())


def _beside(block: pa.RecordBatch) -> pa.RecordBatch:
    own = block.drop_columns(["value", "timestampType"]).append_column("tombstone", block["value"].is_null())
    return own.rename_columns([f"{PREFIX}{name}" for name in own.schema.names])


def _texts(values: pa.Array, offsets: np.ndarray, problems: dict[int, str]) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        texts = [value if value is None else value.decode(errors="surrogateescape") for value in values.to_pylist()]
    for at, text in enumerate(texts):
        if text and is_damaged(text):
            texts[at], problems[int(offsets[at])] = spelled(text), "it has bytes that are not text in UTF-8"
    return pa.array(texts, pa.string())


def _column_name(name: str) -> str:
    return f"in_message{name}" if name.lower().startswith(PREFIX) else name


def _note_misfits(
    texts: Sequence[pa.Array], offsets: Sequence[np.ndarray], known: set[str], problems: dict[int, str]
) -> None:
    """The messages that are nested too deep, or whose keys the table cannot have as columns."""
    keys_by_column: dict[str, str] = {}
    for block, own in zip(texts, offsets, strict=True):
        is_deep = np.array([depth_of(line or "") > limits.DEEPEST_JSON for line in block.to_pylist()])
        problems |= dict.fromkeys(own[is_deep].tolist(), f"it is nested over the limit of {limits.DEEPEST_JSON} levels")
        for offset, written in zip(own[~is_deep].tolist(), keys_of(block.filter(~is_deep)).to_pylist(), strict=True):
            keys = {tidied(key).lower() for key in written or ()}
            columns = {_column_name(column_names([key])[0]): key for key in keys}
            if (
                "" in keys
                or len(columns) < len(keys)
                or any(keys_by_column.get(name, key) != key for name, key in columns.items())
            ):
                problems.setdefault(offset, "it has a key that is blank, or that would get the column of another")
            elif len(known) + len(columns.keys() - known) > limits.MOST_COLUMNS:
                problems.setdefault(offset, f"with it the table would have over {limits.MOST_COLUMNS:,} columns")
            elif offset not in problems:
                keys_by_column |= columns
                known.update(columns)
