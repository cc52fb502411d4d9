"""Avro, read with its own types wherever Delta can keep them."""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import IO, Any

import fastavro
import pyarrow as pa

from dq_assets.errors import Refused
from dq_assets.sources.files import limits
from dq_assets.sources.files.archives import STREAMS
from dq_assets.sources.files.content import Content
from dq_assets.sources.files.formats.parquet_sizes import verify_fields
from dq_assets.sources.files.reader import THOUSANDTHS
from dq_assets.sources.rows import Reader
from dq_assets.sources.typed_rows import typed_chunks, typed_schema
from dq_assets.spec.text import to_json

_PLAIN = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    **dict.fromkeys(("bytes", "fixed"), pa.binary()),
    **dict.fromkeys(("string", "enum"), pa.string()),
}
_LOGICAL = {
    "date": pa.date32(),
    **dict.fromkeys(("time-millis", "time-micros"), pa.time64("us")),
    **dict.fromkeys(("timestamp-millis", "timestamp-micros"), pa.timestamp("us", "UTC")),
    **dict.fromkeys(("local-timestamp-millis", "local-timestamp-micros"), pa.timestamp("us")),
    "timestamp-nanos": pa.timestamp("ns", "UTC"),
    "local-timestamp-nanos": pa.timestamp("ns"),
}
_ROWS = 1 << 14
_CODECS = {b"bzip2": "bzip2", b"xz": "xz", b"zstandard": "zstd"}
_BLOCK = {
    "type": "record",
    "name": "block",
    "fields": [
        {"name": "count", "type": "long"},
        {"name": "data", "type": "bytes"},
        {"name": "sync", "type": {"type": "fixed", "name": "sync", "size": 16}},
    ],
}

_Reading = tuple[pa.DataType, Callable[[Any], Any] | None]
"""A type, and what a value needs before Arrow takes it as that."""


def open_avro(content: Content, timezone: str) -> Reader:
    with _opened(content) as file:
        _verify_size(file, content.length)
        written = fastavro.block_reader(file).writer_schema
        if not (isinstance(written, dict) and written["type"] == "record"):
            raise Refused("its values are not Avro records, and so have no columns. Have it sent as records.")
        named: dict[str, Any] = {}
        dtype, prepare = (types := _Types(named)).of(fastavro.parse_schema(written, named), 0)
    batches = partial(_batches, content, dtype, prepare)
    schema = typed_schema(pa.schema(list(dtype)), timezone, lambda name: (rows[name] for rows in batches()))
    return Reader(schema, lambda: typed_chunks(batches(), schema, timezone), types.details)


def _verify_size(file: IO[bytes], packed: int) -> None:
    """fastavro unpacks a whole block at once. Snappy, unlike these codecs, can make little of a small one."""
    header: Any = fastavro.schemaless_reader(file, fastavro.read.HEADER_SCHEMA, None)
    codec, size = header["meta"].get("avro.codec"), 0
    while file.tell() < packed and (codec == b"deflate" or codec in _CODECS):
        block: Any = fastavro.schemaless_reader(file, _BLOCK, None)
        data, inflater = block["data"], zlib.decompressobj(-zlib.MAX_WBITS)
        stream = STREAMS[_CODECS[codec]][1](io.BytesIO(data)) if codec in _CODECS else None
        while some := stream.read(limits.MIB) if stream else inflater.decompress(data, limits.MIB):
            data = inflater.unconsumed_tail
            limits.verify_unpacked(size := size + len(some), packed)
    file.seek(0)


def _batches(content: Content, dtype: pa.DataType, prepare: Callable[[Any], Any] | None) -> Iterator[pa.RecordBatch]:
    def batch(records: list[Any]) -> pa.RecordBatch:
        values = pa.array(list(map(prepare, records)) if prepare else records, dtype)
        return verify_fields(pa.RecordBatch.from_struct_array(values))

    pending, size, unpacked = list[Any](), 0, 0
    with _opened(content) as file:
        blocks: Any = fastavro.block_reader(file)
        for block in blocks:
            length = max(block.bytes_.getbuffer().nbytes, block.num_records)
            limits.verify_unpacked(unpacked := unpacked + length, content.length)
            records, size = iter(block), size + length
            while some := list(islice(records, _ROWS)):
                pending += some
                if len(pending) >= _ROWS or size >= 8 * limits.MIB:
                    yield batch(pending)
                    pending, size = [], 0
        yield from [batch(pending)] if pending else ()


class _Types:
    def __init__(self, named: dict[str, Any]) -> None:
        self._named, self._fields = named, 0
        self.details: dict[str, Any] = {}

    def of(self, schema: Any, depth: int) -> _Reading:
        if depth > limits.DEEPEST_TYPE + 1:
            raise limits.too_deep("its schema", limits.DEEPEST_TYPE)
        self._fields += 1
        limits.verify_width(self._fields // 16)
        if isinstance(schema, str):
            return (_PLAIN[schema], None) if schema in _PLAIN else self.of(self._named[schema], depth)
        if isinstance(schema, list):
            branches = [self.of(one, depth) for one in schema if one != "null"] or [(pa.null(), None)]
            if branches[1:] and any(pa.types.is_floating(one) or pa.types.is_decimal(one) for one, _ in branches):
                self.details[THOUSANDTHS] = True
            return (pa.string(), _as_text) if branches[1:] else branches[0]
        kind, logical = schema["type"], schema.get("logicalType")
        if logical == "decimal":
            precision, scale = schema["precision"], schema.get("scale", 0)
            return (pa.decimal128(precision, scale), None) if precision <= 38 else (pa.string(), _as_text)
        if logical in _LOGICAL or (logical == "uuid" and kind == "string"):
            return (_LOGICAL[logical], None) if logical in _LOGICAL else (pa.string(), _as_text)
        if kind == "record":
            fields = {one["name"]: self.of(one["type"], depth + 1) for one in schema["fields"]}
            needs = {name: prepare for name, (_, prepare) in fields.items() if prepare}
            whole = pa.struct([(name, dtype) for name, (dtype, _) in fields.items()])
            return whole, (lambda one: one and one | {k: f(one[k]) for k, f in needs.items()}) if needs else None
        if kind == "array":
            dtype, prepare = self.of(schema["items"], depth + 1)
            if self._takes_no_bytes(schema["items"]):
                raise Refused("it has an array of values that take no bytes, whose size has no limit. Leave that out.")
            return pa.list_(dtype), partial(_each, prepare) if prepare else None
        if kind == "map":
            dtype, prepare = self.of(schema["values"], depth + 1)
            return pa.map_(pa.string(), dtype), partial(_each, prepare) if prepare else None
        return self.of(kind, depth)

    def _takes_no_bytes(self, schema: Any) -> bool:
        schema = self._named.get(schema, schema) if isinstance(schema, str) else schema
        if not isinstance(schema, dict):
            return bool(schema == "null")
        if "fields" in schema:
            return all(self._takes_no_bytes(one["type"]) for one in schema["fields"])
        return bool(schema["type"] == "null" or schema.get("size") == 0)


def _each(prepare: Callable[[Any], Any], items: Any) -> Any:
    if isinstance(items, dict):
        return {key: prepare(item) for key, item in items.items()}
    return items and [prepare(item) for item in items]


def _as_text(value: Any) -> str | None:
    """Of a union, which no Delta type can be."""
    if value is None or isinstance(value, str):
        return value
    return to_json(value) if isinstance(value, dict | list | bool | int | float) else to_json(value).strip('"')


@contextmanager
def _opened(content: Content) -> Iterator[IO[bytes]]:
    try:
        with content.seekable() as file:
            yield file
    except Exception as error:
        # Each codec's library has errors of its own.
        if isinstance(error, Refused) or (isinstance(error, OSError) and error.errno not in (None, 22)):
            raise
        raise Refused(f"it cannot be read as Avro ({error}). Have it sent again.") from error
