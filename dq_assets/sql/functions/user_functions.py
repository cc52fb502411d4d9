"""A project's own functions, which are computed in Python.

The table of functions serves the whole process, and two projects may use one name. So each function is entered under
a name that ends in a digest of its code, and SQL is made to call that. An edit of the code then changes the SQL, and
with it the fingerprint of each table and rule that calls it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
from sqlglot import TokenType
from sqlglot.errors import SqlglotError

from dq_assets.sql.duckdb.python_calls import python_template
from dq_assets.sql.errors import Unsupported
from dq_assets.sql.functions import table
from dq_assets.sql.functions.entries import Entry
from dq_assets.sql.lineage.untyped_text import has_declared_type, written
from dq_assets.sql.parse.dialect import DqSpark
from dq_assets.sql.parse.tokens import kind_at, word_at
from dq_assets.sql.typed.constructors import sql
from dq_assets.sql.typed.datatypes import DOUBLE, Type
from dq_assets.sql.typed.values import Sql, Value

Compute = Callable[[Sequence[pa.ChunkedArray], Sequence[Type], int], pa.Array]
"""Gets the arguments of a chunk of rows, their types, and the number of rows."""

_DIGEST = re.compile(r"\b\w+__udf_[0-9a-f]{12}\b")
_NOT_IN_PYTHON = {"YEAR_MONTH", "DAY_TIME", "CALENDAR", "VARIANT", "TIME"}
_BEFORE_A_NAME = (".", "TABLE", "VIEW", "INTO", "EXISTS", "REFERENCES", "WITH", "AS")
_COMPUTES: dict[str, Compute] = {}
_NAMES: dict[str, str] = {}


@dataclass(frozen=True)
class _Use:
    name: str
    takes: tuple[Type, ...]

    def __call__(self, *columns: pa.ChunkedArray) -> pa.Array:
        return _COMPUTES[self.name](columns[: len(self.takes)], self.takes, len(columns[0]))


def define(name: str, digest: str, gives: Type, compute: Compute, by_chance: bool) -> str:
    """Returns the name under which SQL can call it."""
    own = f"{re.sub('[^a-z0-9_]', '', name.lower()).lstrip('0123456789') or 'udf'}__udf_{digest[:12]}"

    def build(*values: Value) -> Value:
        # As in Spark, it gets a column's text, whatever type the table's schema gives a copy of that.
        args = [written(one) if has_declared_type(one) else one for one in values]
        if odd := next((one for one in (gives, *(arg.type for arg in args)) if one.kinds & _NOT_IN_PYTHON), None):
            raise Unsupported(f"a UDF that takes or gives the type {odd}", "Cast it to text or a number.")
        # With a random argument, DuckDB calls it for each row, and not once for all.
        given = [*args, sql(DOUBLE, "random()", by_chance=True)] if by_chance or not args else args
        template = python_template(gives, _Use(own, tuple(arg.type for arg in args)), *given, by_column=True)
        op = Sql(template, None, "is not accepted", is_typed=True, label=f"the UDF {name}", is_users=True)
        return Value(op, gives, given)

    _COMPUTES[own], _NAMES[own] = compute, name
    table()[own] = [Entry(f"{own}(ANY...)", "scalar", build, frozenset(["user", *(["chance"] if by_chance else [])]))]
    return own


def with_functions(text: str, names: Mapping[str, str]) -> str:
    """With each call of a registered function under the name that `define` gave it. Its lines stay as they are."""
    try:
        tokens = DqSpark().tokenize(text) if any(name in text.lower() for name in names) else []
    except SqlglotError:
        return text
    for at, token in reversed(list(enumerate(tokens))):
        is_call = kind_at(tokens, at + 1) is TokenType.L_PAREN and word_at(tokens, at - 1) not in _BEFORE_A_NAME
        if is_call and token.token_type is not TokenType.STRING and (own := names.get(token.text.lower())):
            text = text[: token.start] + own + text[token.end + 1 :]
    return text


def digests_in(text: str) -> list[str]:
    return sorted(set(_DIGEST.findall(text)))


def as_named(text: str) -> str:
    """With the names that the user gave those functions."""
    return _DIGEST.sub(lambda found: _NAMES.get(found[0], found[0]), text)
