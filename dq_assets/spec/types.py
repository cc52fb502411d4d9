"""Column types. Arrow's are the common language; these are the ones that Delta can store."""

from collections.abc import Iterable

import pyarrow as pa

TIMESTAMP = pa.timestamp("us", "UTC")

_SQL_NAMES = {
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INT",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.string(): "STRING",
    pa.binary(): "BINARY",
    pa.date32(): "DATE",
    TIMESTAMP: "TIMESTAMP",
}
_SIGNED = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}
_INTEGER_DIGITS = {8: 3, 16: 5, 32: 10, 64: 19}


def storable(dtype: pa.DataType) -> pa.DataType:
    """The Delta type that keeps every value of an Arrow type. What Delta has no type for becomes text."""
    kinds = pa.types
    if dtype in _SQL_NAMES:
        return dtype
    if kinds.is_dictionary(dtype):
        return storable(dtype.value_type)
    if kinds.is_unsigned_integer(dtype):
        return _SIGNED[dtype.bit_width]
    if kinds.is_float16(dtype):
        return pa.float32()
    if kinds.is_timestamp(dtype):
        return TIMESTAMP
    if kinds.is_date(dtype):
        return pa.date32()
    if kinds.is_decimal(dtype) and dtype.precision <= 38:
        return pa.decimal128(dtype.precision, dtype.scale)
    if kinds.is_large_binary(dtype) or kinds.is_binary_view(dtype) or kinds.is_fixed_size_binary(dtype):
        return pa.binary()
    if kinds.is_map(dtype):
        return pa.map_(storable(dtype.key_type), storable(dtype.item_type))
    if kinds.is_struct(dtype):
        return pa.struct([(field.name, storable(field.type)) for field in dtype])
    if kinds.is_nested(dtype) and not kinds.is_union(dtype):
        return pa.list_(storable(dtype.value_type))
    return pa.string()


def storable_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, storable(field.type)) for field in schema])


def with_views(schema: pa.Schema) -> pa.Schema:
    """With text as views, which is how delta-rs reads it. Few of Arrow's kernels take those."""
    return pa.schema([field.with_type(pa.string_view()) if field.type == pa.string() else field for field in schema])


def sql_name(dtype: pa.DataType) -> str:
    """A storable type as Spark SQL writes it."""
    if pa.types.is_decimal(dtype):
        return f"DECIMAL({dtype.precision},{dtype.scale})"
    if pa.types.is_map(dtype):
        return f"MAP<{sql_name(dtype.key_type)}, {sql_name(dtype.item_type)}>"
    if pa.types.is_list(dtype):
        return f"ARRAY<{sql_name(dtype.value_type)}>"
    if pa.types.is_struct(dtype):
        fields = (f"`{field.name.replace('`', '``')}`: {sql_name(field.type)}" for field in dtype)
        return f"STRUCT<{', '.join(fields)}>"
    return _SQL_NAMES[dtype]


def is_number(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype))


def has_scale(dtype: pa.DataType) -> bool:
    """Whether `round_to_scale=` applies to it."""
    return bool(pa.types.is_decimal(dtype) or dtype == TIMESTAMP)


def holds(wide: pa.DataType, narrow: pa.DataType) -> bool:
    """Whether every value of `narrow` is the same value in `wide`."""
    kinds = pa.types
    if wide == narrow:
        return True
    if any(kind(wide) and kind(narrow) for kind in (kinds.is_integer, kinds.is_floating)):
        return bool(wide.bit_width >= narrow.bit_width)
    if kinds.is_decimal(wide) and kinds.is_integer(narrow):
        return bool(wide.precision - wide.scale >= _INTEGER_DIGITS[narrow.bit_width])
    if kinds.is_decimal(wide) and kinds.is_decimal(narrow):
        return bool(wide.scale >= narrow.scale and wide.precision - wide.scale >= narrow.precision - narrow.scale)
    if kinds.is_list(wide) and kinds.is_list(narrow):
        return holds(wide.value_type, narrow.value_type)
    if kinds.is_struct(wide) and kinds.is_struct(narrow):
        types = {field.name: field.type for field in wide}
        return all(field.name in types and holds(types[field.name], field.type) for field in narrow)
    return False


def common(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """A type for the values of both: the wider one, or else text."""
    if holds(first, second):
        return first
    return second if holds(second, first) else pa.string()


def union(first: pa.Schema, second: pa.Schema) -> pa.Schema:
    """The columns of both, matched whatever their letter case, spelled as in the first."""
    fields = {field.name.lower(): field for field in first}
    for field in second:
        known = fields.setdefault(field.name.lower(), field)
        fields[field.name.lower()] = known.with_type(common(known.type, field.type))
    return pa.schema(fields.values())


def spelled_as(schema: pa.Schema, names: Iterable[str]) -> list[str]:
    """These columns in the letter case that the schema gives them."""
    spellings = {name.lower(): name for name in schema.names}
    return [spellings[name.lower()] for name in names]
