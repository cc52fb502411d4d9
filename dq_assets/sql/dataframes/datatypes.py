"""PySpark's types as the compiler's and as DDL, and back."""

import json
from typing import Any

from pyspark.sql import types
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dq_assets.sql.backticks import backticked
from dq_assets.sql.dataframes.errors import FrameError, unsupported
from dq_assets.sql.parse.dialect import parse_type
from dq_assets.sql.spark.quoting import text
from dq_assets.sql.typed import datatypes
from dq_assets.sql.typed.datatypes import UNITS, Type

_SIMPLE = {
    **{"VOID": types.NullType, "BOOLEAN": types.BooleanType, "STRING": types.StringType, "BINARY": types.BinaryType},
    **{"TINYINT": types.ByteType, "SMALLINT": types.ShortType, "INT": types.IntegerType, "BIGINT": types.LongType},
    **{"FLOAT": types.FloatType, "DOUBLE": types.DoubleType, "DATE": types.DateType, "VARIANT": types.VariantType},
    **{"TIMESTAMP": types.TimestampType, "TIMESTAMP_NTZ": types.TimestampNTZType},
    "CALENDAR": types.CalendarIntervalType,
}


def from_spark(dtype: Any) -> Type:
    if isinstance(dtype, types.StructType):
        return datatypes.struct_of((one.name, from_spark(one.dataType)) for one in dtype.fields)
    if isinstance(dtype, types.ArrayType):
        return datatypes.array_of(from_spark(dtype.elementType))
    if isinstance(dtype, types.MapType):
        return datatypes.map_of(from_spark(dtype.keyType), from_spark(dtype.valueType))
    if kind := next((kind for kind, own in _SIMPLE.items() if dtype == own()), None):
        return datatypes.SIMPLE[kind]
    if isinstance(dtype, types.UserDefinedType | types.StringType):
        raise unsupported(f"the type {dtype.simpleString()}", "Use a plain type.")
    return parsed_type(dtype.simpleString())


def to_spark(dtype: Type) -> Any:
    parts = list(map(to_spark, dtype.parts))
    match dtype.kind:
        case "STRUCT":
            return types.StructType(list(map(types.StructField, dtype.names, parts)))
        case "ARRAY" | "MAP":
            return (types.ArrayType if dtype.kind == "ARRAY" else types.MapType)(*parts)
        case "DECIMAL":
            return types.DecimalType(dtype.precision, dtype.scale)
        case "TIME":
            return types.TimeType(dtype.precision)
        case "YEAR_MONTH":
            return types.YearMonthIntervalType(*map(UNITS.index, dtype.names))
        case "DAY_TIME":
            return types.DayTimeIntervalType(*map(UNITS[2:].index, dtype.names))
    return _SIMPLE[dtype.kind]()


def parsed_type(written: str) -> Type:
    """Of a type or a list of fields, in DDL or in PySpark's JSON."""
    if is_json(written):
        return from_spark(from_json(written))
    try:
        tree: exp.Expr = parse_type(written)
    except SqlglotError:
        raise FrameError(
            f'"{written}" is not a type.', fix='Write one such as "int" or "id INT, name STRING".'
        ) from None
    return datatypes.from_tree(tree)


def is_json(written: str) -> bool:
    return written.lstrip().startswith(("{", '"'))


def from_json(written: str) -> Any:
    try:
        return types._parse_datatype_json_value(json.loads(written))
    except (ValueError, LookupError, TypeError):
        raise FrameError(f"{written[:80]} is not a type.", fix="Give a StructType, or DDL.") from None


def ddl_of(schema: Any) -> str:
    """Of a StructType, as a list of columns with their NOT NULL and their comments."""

    def column(field: Any) -> str:
        comment = (field.metadata or {}).get("comment")
        words = [backticked(field.name), str(from_spark(field.dataType)), "" if field.nullable else "NOT NULL"]
        return " ".join(filter(None, [*words, comment and f"COMMENT {text(str(comment))}"]))

    return ", ".join(map(column, schema.fields))
