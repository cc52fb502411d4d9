"""Which text fits a type that was inferred, and JSON text as a nested value.

A declared type takes `007` for 7, and the nearest DOUBLE for any number. Nobody chose an inferred one, so it takes only
text of which it loses nothing.
"""

import base64
import json
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from dq_assets.rules.casts import CLOCK, DAY, NUMBER, OFFSET, SPACE
from dq_assets.spec.tables import FieldPath
from dq_assets.spec.types import TIMESTAMP, is_number
from dq_assets.sql.documents import json_trees
from dq_assets.sql.documents.json_trees import Members, Number, Tree
from dq_assets.sql.duckdb.python_calls import python_template
from dq_assets.sql.typed.datatypes import STRING, from_arrow
from dq_assets.sql.typed.values import Ref, Value

WHOLE = r"-?(0|[1-9]\d*)"
PLAIN_NUMBER = rf"({WHOLE}(\.\d*)?|-?\.\d+)([eE][+-]?\d{{1,3}})?"
"""With no leading zero or plus sign, which a code or a telephone number would lose."""
TRUTH = "(?i:true|false)"
ELEMENT = "element"
"""The step of a path into an array."""
_SURE_DIGITS = 15
"""A double keeps any number of so many digits."""
_NO_DIGITS = r"[eE].*|\D"
_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=Members)


def has_form(value: str, form: str) -> str:
    return f"regexp_full_match({value}, '{SPACE}{form}{SPACE}')"


def is_double(value: str) -> str:
    """SQL for whether a number's text comes back from a DOUBLE with all its digits."""
    own, back = (
        f"trim(regexp_replace({one}, '{_NO_DIGITS}', '', 'g'), '0')"
        for one in (value, f"CAST(TRY_CAST({value} AS DOUBLE) AS VARCHAR)")
    )
    is_short = f"strlen({value}) <= {_SURE_DIGITS} AND NOT (contains({value}, 'e') OR contains({value}, 'E'))"
    return f"CASE WHEN {is_short} THEN true ELSE {own} = {back} END"


def comes_back(number: str) -> bool:
    """As `is_double`."""
    return Decimal(repr(float(number))) == Decimal(number)


def only_if_kept(text: str, cast: str, target: pa.DataType) -> str:
    """The `cast` of some text to its inferred type, or NULL if that would lose a part of the text."""
    if pa.types.is_boolean(target):
        return f"CASE WHEN {has_form(text, TRUTH)} THEN {cast} END"
    if not is_number(target):
        return cast
    keeps_digits = f" AND {is_double(text)}" if pa.types.is_floating(target) else ""
    return f"CASE WHEN {has_form(text, PLAIN_NUMBER)}{keeps_digits} THEN {cast} END"


def parsed_json(text: str) -> Tree:
    """Raises `ValueError`."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def nested_cast(text: str, target: pa.DataType, timezone: str, hinted: Collection[FieldPath] = ((),)) -> str:
    """SQL for JSON text as a struct, an array or a map, or NULL if any part of it has no place there.

    The parts at and below the `hinted` paths convert as declared types do.
    """
    reader = _NestedReader(target, timezone, frozenset(hinted))
    return python_template(from_arrow(target), reader, Value(Ref(text), STRING)).replace("...", text)


@dataclass(frozen=True)
class _NestedReader:
    target: pa.DataType
    timezone: str
    hinted: frozenset[FieldPath]

    def __call__(self, text: str) -> Any:
        try:
            return self._value(parsed_json(text), self.target, ())
        except (ValueError, ArithmeticError):
            return None

    def _value(self, tree: Tree, dtype: pa.DataType, path: FieldPath) -> Any:
        if tree is None:
            return None
        if dtype == pa.string():
            return str(tree) if isinstance(tree, str) else json_trees.written(tree)
        if isinstance(tree, Members) and pa.types.is_struct(dtype):
            given = {key.lower(): value for key, value in tree if value is not None}
            count = sum(value is not None for _, value in tree)
            _require(len(given) == count and given.keys() <= {field.name.lower() for field in dtype})
            parts = ((field, field.name.lower()) for field in dtype)
            return {one.name: self._value(given.get(key), one.type, (*path, key)) for one, key in parts}
        if isinstance(tree, Members):
            _require(pa.types.is_map(dtype) and len(dict(tree)) == len(tree))
            return [
                (self._value(key, dtype.key_type, path), self._value(value, dtype.item_type, path))
                for key, value in tree
            ]
        if isinstance(tree, list):
            _require(pa.types.is_list(dtype))
            return [self._value(item, dtype.value_type, (*path, ELEMENT)) for item in tree]
        is_hinted = any(path[:at] in self.hinted for at in range(len(path) + 1))
        if isinstance(tree, bool) or dtype == pa.bool_():
            _require(dtype == pa.bool_() and (isinstance(tree, bool) or (is_hinted and re.fullmatch(TRUTH, tree))))
            return str(tree).lower() == "true"
        _require(is_hinted or isinstance(tree, Number))
        return _number(tree, dtype, is_hinted) if is_number(dtype) else self._other(tree, dtype)

    def _other(self, text: str, dtype: pa.DataType) -> Any:
        if dtype == pa.binary():
            return base64.b64decode(text, validate=True)
        if dtype == pa.date32():
            _require(re.fullmatch(DAY, text))
            return date.fromisoformat(text)
        _require(dtype == TIMESTAMP and re.fullmatch(f"{DAY}({CLOCK}{OFFSET}?)?", text))
        time = datetime.fromisoformat(text)
        if time.tzinfo is None:
            time = time.replace(tzinfo=ZoneInfo(self.timezone))
            # Daylight saving has skipped or repeated a time that has two offsets.
            _require(time.utcoffset() == time.replace(fold=1).utcoffset())
        return time.astimezone(ZoneInfo("UTC"))


def _number(text: str, dtype: pa.DataType, is_hinted: bool) -> Any:
    _require(re.fullmatch(NUMBER, text, re.ASCII))
    if pa.types.is_floating(dtype):
        near = float(text) if dtype == pa.float64() else pa.scalar(float(text), dtype).as_py()
        _require(math.isfinite(near) and (near or not Decimal(text)) and (is_hinted or comes_back(text)))
        return near
    exact = Decimal(text)
    _require(exact.adjusted() < 38)
    if pa.types.is_decimal(dtype):
        return pa.scalar(exact, dtype).as_py()
    limit = 1 << (dtype.bit_width - 1)
    _require(exact == int(exact) and -limit <= exact < limit)
    return int(exact)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("the value does not fit its type")
