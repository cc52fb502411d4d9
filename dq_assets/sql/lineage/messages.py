"""Values that came as messages. No reader has parsed those yet, so a query that cannot parse one holds its row."""

from collections.abc import Callable

from dq_assets.sql.typed.constructors import PORTED, case, conversion, not_null, once, sql
from dq_assets.sql.typed.datatypes import STRING
from dq_assets.sql.typed.values import HAS_MESSAGE, Value


def is_of_messages(value: Value) -> bool:
    return bool(value.traits & HAS_MESSAGE)


def as_text(data: Value) -> Value:
    def decoded(x: Value) -> Value:
        lenient = sql(STRING, "TRY(decode(a))", x, cluster="try_cast(a AS STRING)")
        return conversion(lenient, x, "is not text in UTF-8")

    return once(decoded, data)


def well_formed(text: Value, parsed: Callable[[Value], Value]) -> Value:
    """The same text. That of a message does not convert where `parsed` is NULL, unless it is blank."""

    def checked(x: Value) -> Value:
        given = sql(STRING, r"CASE WHEN regexp_matches(a, '\S') THEN a END", x, cluster=PORTED)
        return conversion(case(not_null(parsed(x)), x), given, "is not valid JSON")

    return once(checked, text) if is_of_messages(text) else text
