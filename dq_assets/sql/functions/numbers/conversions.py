"""The functions that are named for a type, and cast to it."""

from functools import partial

from dq_assets.sql.casts import cast
from dq_assets.sql.functions.entries import Family
from dq_assets.sql.lineage.untyped_text import as_letters, written
from dq_assets.sql.typed.constructors import SAME, sql
from dq_assets.sql.typed.datatypes import SIMPLE, STRING, Type, decimal
from dq_assets.sql.typed.values import Value

CONVERSIONS = Family()
_NAMES = "boolean tinyint smallint int bigint float double decimal string binary date timestamp time"


def _converted(to: Type, value: Value) -> Value:
    converted = cast(written(value), to)
    if to.is_integer and converted.is_literal:
        # Beside a decimal, a literal would count only its own digits.
        return sql(to, "a", converted, cluster=SAME, is_typed=True)
    return as_letters(converted) if to == STRING else converted


for _name in _NAMES.split():
    CONVERSIONS.built(f"{_name}(ANY)")(partial(_converted, SIMPLE.get(_name.upper(), decimal(10, 0))))
