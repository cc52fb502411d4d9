"""The schemas and options of the functions for JSON, CSV and XML, and the dates and times that the options shape."""

import json
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from sqlglot.errors import SqlglotError

from dq_assets.sql.casts import plain_cast
from dq_assets.sql.duckdb.python_calls import in_python
from dq_assets.sql.errors import Invalid, Problem, Unsupported
from dq_assets.sql.functions.entries import call
from dq_assets.sql.lineage.untyped_text import as_letters
from dq_assets.sql.parse.dialect import parse_type
from dq_assets.sql.typed.constructors import PORTED, attempt, case, sql, string
from dq_assets.sql.typed.datatypes import (
    BOOLEAN,
    DATE,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    Type,
    array_of,
    from_tree,
    map_of,
    struct_of,
)
from dq_assets.sql.typed.values import Value

OPTIONS = "const MAP<STRING, STRING> = NULL"
"""As a parameter of a signature."""
Pairs = Sequence[tuple[str, str | None]] | None
PATTERNS = "dateFormat timestampFormat timestampNTZFormat"

_PATTERN_OF = dict(zip((DATE, TIMESTAMP, TIMESTAMP_NTZ), PATTERNS.split(), strict=True))
_READERS = {DATE: "try_to_date", TIMESTAMP: "try_to_timestamp", TIMESTAMP_NTZ: "to_timestamp_ntz"}


class Options:
    """Their names match whatever their letter case. One that is not `known` is refused, since it might matter."""

    def __init__(self, pairs: Pairs, function: str, known: str) -> None:
        self._given = {name.lower(): value for name, value in pairs or ()}
        for name, value in pairs or ():
            if name.lower() not in known.lower().split() or value is None:
                raise Unsupported(f'the option "{name}" of {function}', f"It takes {', '.join(known.split())}.")

    def text(self, name: str, default: str = "") -> str:
        return str(self._given.get(name.lower(), default))

    def is_set(self, name: str, default: bool = False) -> bool:
        if (value := self.text(name, str(default)).lower()) not in ("true", "false"):
            raise Invalid(f'gives the option {name} the value "{value}". Write true or false.')
        return value == "true"

    @property
    def fails_fast(self) -> bool:
        if (mode := self.text("mode").upper()) == "DROPMALFORMED":
            raise Invalid("has the mode DROPMALFORMED, which is only for files. Use PERMISSIVE or FAILFAST.")
        return mode == "FAILFAST"

    def read_time(self, text: Value, to: Type) -> Value:
        """NULL where it does not convert."""
        if pattern := self.text(_PATTERN_OF[to]):
            return attempt(lambda x: call(_READERS[to], x, string(pattern)), as_letters(text))
        has_no_zone = sql(BOOLEAN, r"regexp_full_match(a, '[-+\d\s]*([T ][\d:.\s]*)?')", text, cluster=PORTED)
        return plain_cast(case(has_no_zone, text) if to == TIMESTAMP_NTZ else text, to, lenient=True)

    def written(self, value: Value) -> Value:
        """A value that is not nested, as text."""
        dtype = value.type
        if dtype.is_datetime and (pattern := self.text(_PATTERN_OF[dtype])):
            return call("date_format", value, string(pattern))
        if dtype == TIMESTAMP:
            return call("date_format", value, string("yyyy-MM-dd'T'HH:mm:ss.SSSXXX"))
        if dtype == TIMESTAMP_NTZ:
            return sql(STRING, "strftime(a, '%Y-%m-%dT%H:%M:%S.%g')", value)
        text = plain_cast(value, STRING)
        if dtype.is_decimal and dtype.scale > 6:
            is_tiny = sql(BOOLEAN, "regexp_matches(a, '^-?0\\.000000')", text)
            return case(is_tiny, in_python(STRING, _with_exponent, text, fails=None), text)
        return text


def _with_exponent(digits: str) -> str:
    return str(Decimal(digits))


def schema_type(schema: str | None, function: str) -> Type:
    """Written as in SQL, or as the JSON that PySpark gives for a type."""
    try:
        return (
            _from_json(json.loads(schema))
            if schema and schema.lstrip()[:1] == "{"
            else from_tree(parse_type(schema or ""))
        )
    except Problem:
        raise
    except (SqlglotError, ValueError, KeyError, TypeError):
        raise Invalid(
            f"gives {function} the schema {schema!r}, which is no type. Write such as 'id INT, name STRING'."
        ) from None


def _from_json(described: Any) -> Type:
    if isinstance(described, str):
        return from_tree(parse_type(described))
    if described["type"] == "struct":
        return struct_of((one["name"], _from_json(one["type"])) for one in described["fields"])
    if described["type"] == "array":
        return array_of(_from_json(described["elementType"]))
    return map_of(_from_json(described["keyType"]), _from_json(described["valueType"]))
