"""Spark's types, and how an engine and a Delta table hold each."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

import pyarrow as pa
from sqlglot import exp

from dq_assets.spec import types as stored
from dq_assets.sql.backticks import backticked
from dq_assets.sql.duckdb.quoting import ident
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.parse import limits

MOST_DIGITS = 38


@dataclass(frozen=True)
class Type:
    kind: str
    precision: int = 0
    scale: int = 0
    parts: tuple["Type", ...] = ()
    """An array's item, a map's key and value, or a struct's fields."""
    names: tuple[str, ...] = ()
    """A struct's fields, or an interval's first and last unit."""
    size: int = field(init=False, compare=False, repr=False)
    kinds: frozenset[str] = field(init=False, compare=False, repr=False)
    """Its own kind, and those of all its parts."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", 1 + sum(part.size for part in self.parts))
        object.__setattr__(self, "kinds", frozenset([self.kind]).union(*(part.kinds for part in self.parts)))
        if self.size > limits.MOST_FIELDS:
            raise limits.too_many_fields()

    @property
    def is_integer(self) -> bool:
        return self.kind in BITS

    @property
    def is_float(self) -> bool:
        return self.kind in ("FLOAT", "DOUBLE")

    @property
    def is_decimal(self) -> bool:
        return self.kind == "DECIMAL"

    @property
    def is_number(self) -> bool:
        return self.is_integer or self.is_float or self.is_decimal

    @property
    def is_datetime(self) -> bool:
        return self.kind in ("DATE", "TIMESTAMP", "TIMESTAMP_NTZ")

    @property
    def is_interval(self) -> bool:
        return self.kind in ("YEAR_MONTH", "DAY_TIME", "CALENDAR")

    @property
    def is_nested(self) -> bool:
        return self.kind in ("ARRAY", "MAP", "STRUCT")

    @property
    def item(self) -> "Type":
        """Of an array, or the value of a map."""
        return self.parts[-1]

    def __str__(self) -> str:
        """As Spark SQL writes it."""
        if self.kind in ("YEAR_MONTH", "DAY_TIME"):
            return "INTERVAL " + " TO ".join(dict.fromkeys(self.names))
        if self.kind == "STRUCT":
            return f"STRUCT<{', '.join(map('{}: {}'.format, map(backticked, self.names), self.parts))}>"
        if self.parts:
            return f"{self.kind}<{', '.join(map(str, self.parts))}>"
        sized = {"DECIMAL": f"DECIMAL({self.precision},{self.scale})", "TIME": f"TIME({self.precision})"}
        return {**sized, "CALENDAR": "INTERVAL"}.get(self.kind, self.kind)

    @property
    def simple(self) -> str:
        """As Spark's `typeof` writes it."""
        if not self.parts:
            return str(self).lower()
        names = [f"{name}:" for name in self.names] or [""] * len(self.parts)
        return (
            f"{self.kind.lower()}<{','.join(name + part.simple for name, part in zip(names, self.parts, strict=True))}>"
        )


BITS = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64}
VOID, BOOLEAN, STRING, BINARY = map(Type, ("VOID", "BOOLEAN", "STRING", "BINARY"))
TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE = map(Type, (*BITS, "FLOAT", "DOUBLE"))
DATE, TIMESTAMP, TIMESTAMP_NTZ = map(Type, ("DATE", "TIMESTAMP", "TIMESTAMP_NTZ"))
TIME = Type("TIME", 6)
"""Held as a BIGINT of microseconds since midnight."""
YEAR_MONTH = Type("YEAR_MONTH", names=("YEAR", "MONTH"))
"""Held as an INT of months."""
DAY_TIME = Type("DAY_TIME", names=("DAY", "SECOND"))
"""Held as a BIGINT of microseconds."""
DAYS = Type("DAY_TIME", names=("DAY", "DAY"))
CALENDAR = Type("CALENDAR")
"""Held as a struct of months, days and micros."""
VARIANT = Type("VARIANT")
"""Held as JSON text."""
UNITS = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")

SIMPLE = {
    one.kind: one
    for one in (
        *(VOID, BOOLEAN, STRING, BINARY, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DATE, TIMESTAMP),
        *(TIMESTAMP_NTZ, TIME, YEAR_MONTH, DAY_TIME, CALENDAR, VARIANT),
    )
}
_ARROW: dict[Type, pa.DataType] = {
    **{BOOLEAN: pa.bool_(), STRING: pa.string(), BINARY: pa.binary(), FLOAT: pa.float32(), DOUBLE: pa.float64()},
    **{TINYINT: pa.int8(), SMALLINT: pa.int16(), INT: pa.int32(), BIGINT: pa.int64()},
    **{DATE: pa.date32(), TIMESTAMP: stored.TIMESTAMP, TIMESTAMP_NTZ: pa.timestamp("us")},
}
_PARSED = {
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), STRING),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMPLTZ"), TIMESTAMP),
    **{"TIMESTAMPNTZ": TIMESTAMP_NTZ, "VARBINARY": BINARY, "NULL": VOID, "INTERVAL": CALENDAR},
}


def decimal(precision: int, scale: int) -> Type:
    return Type("DECIMAL", precision, scale)


def array_of(item: Type) -> Type:
    return Type("ARRAY", parts=(item,))


def map_of(key: Type, value: Type) -> Type:
    return Type("MAP", parts=(key, value))


def struct_of(fields: Iterable[tuple[str, Type]]) -> Type:
    pairs = list(fields)
    return Type("STRUCT", parts=tuple(part for _, part in pairs), names=tuple(name for name, _ in pairs))


def as_decimal(dtype: Type) -> Type:
    """The decimal that Spark takes a number's type for."""
    digits = {"TINYINT": (3, 0), "SMALLINT": (5, 0), "INT": (10, 0), "BIGINT": (20, 0), "FLOAT": (14, 7)}
    return dtype if dtype.is_decimal else decimal(*{**digits, "DOUBLE": (30, 15)}.get(dtype.kind, (38, 18)))


def with_parts(dtype: Type, parts: Iterable[Type]) -> Type:
    return Type(dtype.kind, parts=tuple(parts), names=dtype.names)


@cache
def held_as(dtype: Type) -> Type:
    """The type of the values in an engine, which has no intervals or variants like Spark's."""
    if dtype.parts:
        return with_parts(dtype, map(held_as, dtype.parts))
    if dtype == CALENDAR:
        return struct_of([("months", INT), ("days", INT), ("micros", BIGINT)])
    held = {"YEAR_MONTH": INT, "DAY_TIME": BIGINT, "TIME": BIGINT, "VARIANT": STRING, "VOID": STRING}
    return held.get(dtype.kind, dtype)


@cache
def stored_as(dtype: Type) -> Type:
    """The type of a result's column. What Delta has no type for is text, but whole days are their number."""
    if dtype.parts:
        return with_parts(dtype, map(stored_as, dtype.parts))
    if dtype in (DAYS, TIMESTAMP_NTZ):
        return BIGINT if dtype == DAYS else TIMESTAMP
    return dtype if dtype in _ARROW or dtype.is_decimal else STRING


def field_names(struct: Type) -> tuple[str, ...]:
    """Those that an engine knows the fields by. Spark lets a name be empty or come twice, and DuckDB does not."""
    is_usable = len({name.lower() for name in struct.names if name}) == len(struct.names)
    return struct.names if is_usable else tuple(f"_{at}" for at in range(len(struct.names)))


@cache
def in_duckdb(dtype: Type) -> str:
    dtype = held_as(dtype)
    parts = list(map(in_duckdb, dtype.parts))
    if dtype.kind == "STRUCT":
        return f"STRUCT({', '.join(map('{} {}'.format, map(ident, field_names(dtype)), parts))})"
    if parts:
        return f"{parts[0]}[]" if dtype.kind == "ARRAY" else f"MAP({', '.join(parts)})"
    own = {"STRING": "VARCHAR", "BINARY": "BLOB", "TIMESTAMP": "TIMESTAMPTZ", "TIMESTAMP_NTZ": "TIMESTAMP"}
    return own.get(dtype.kind, str(dtype))


def in_spark(dtype: Type) -> str:
    return str(held_as(dtype))


@cache
def to_arrow(dtype: Type) -> pa.DataType:
    dtype = held_as(dtype)
    parts = list(map(to_arrow, dtype.parts))
    if dtype.kind == "STRUCT":
        return pa.struct(zip(field_names(dtype), parts, strict=True))
    if parts:
        return pa.list_(parts[0]) if dtype.kind == "ARRAY" else pa.map_(*parts)
    return pa.decimal128(dtype.precision, dtype.scale) if dtype.is_decimal else _ARROW[dtype]


@cache
def from_arrow(dtype: pa.DataType) -> Type:
    """Of a type that Delta can store."""
    if pa.types.is_decimal(dtype):
        return decimal(dtype.precision, dtype.scale)
    if pa.types.is_map(dtype):
        return map_of(from_arrow(dtype.key_type), from_arrow(dtype.item_type))
    if pa.types.is_list(dtype):
        return array_of(from_arrow(dtype.value_type))
    if pa.types.is_struct(dtype):
        return struct_of((one.name, from_arrow(one.type)) for one in dtype)
    return next(own for own, arrow in _ARROW.items() if arrow == dtype)


def from_tree(node: exp.Expr) -> Type:
    """Of a type as it was parsed."""
    if isinstance(node.this, exp.Interval):
        unit = node.this.args["unit"]
        units = [one.name.upper() for one in ((unit.this, unit.expression) if unit.expression else (unit, unit))]
        return interval_of(*units)
    kind = node.this.name if isinstance(node, exp.DataType) else ""
    if kind == "STRUCT" and all(isinstance(one, exp.ColumnDef) and one.kind for one in node.expressions):
        return struct_of((one.name, from_tree(one.kind)) for one in node.expressions)
    if len(node.expressions) == {"ARRAY": 1, "MAP": 2}.get(kind):
        return Type(kind, parts=tuple(map(from_tree, node.expressions)))
    sizes = [int(one.name) for one in node.expressions if one.name.isdigit()]
    if kind == "DECIMAL":
        precision, scale = (*sizes, 0)[:2] if sizes else (10, 0)
        if not scale <= precision <= MOST_DIGITS or not precision:
            raise Invalid(
                f"uses DECIMAL({precision},{scale}). The precision is 1 to 38, and the scale no more than it."
            )
        return decimal(precision, scale)
    if kind == "TIME" and sizes and sizes[0] <= TIME.precision:
        return Type("TIME", sizes[0])
    if (found := _PARSED.get(kind) or SIMPLE.get(kind)) is None or (sizes and found != STRING):
        raise Unsupported(f"the type {node.sql()}")
    return found


def interval_of(first: str, last: str) -> Type:
    units = UNITS[:2] if first in UNITS[:2] else UNITS[2:]
    if first not in units or last not in units[units.index(first) :]:
        raise Invalid(f"has an interval of {' TO '.join(dict.fromkeys([first, last]))}, which Spark has no type for.")
    return Type("YEAR_MONTH" if first in UNITS[:2] else "DAY_TIME", names=(first, last))
