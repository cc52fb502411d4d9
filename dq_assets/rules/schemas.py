"""A `schema=` argument, in Pandera or DDL, as columns and the rules that they imply."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from dq_assets.errors import Location
from dq_assets.spec.rules import Action, Casts, Condition, NotNull, Rule
from dq_assets.spec.tables import Column
from dq_assets.spec.types import TIMESTAMP, sql_name
from dq_assets.sql.backticks import backticked
from dq_assets.sql.parse.limits import OverLimit
from dq_assets.sql.parse.parser import DqSpark, Subject

_FORM = 'Give each column a name and a type, as in "id BIGINT NOT NULL, `order date` DATE".'
_TYPES = "Use STRING, BOOLEAN, INT, BIGINT, DOUBLE, DECIMAL(p,s), DATE, TIMESTAMP, BINARY, ARRAY, MAP or STRUCT."
_T = exp.DataType.Type
_DDL_TYPES = {
    _T.BOOLEAN: pa.bool_(),
    _T.TINYINT: pa.int8(),
    _T.SMALLINT: pa.int16(),
    _T.INT: pa.int32(),
    _T.BIGINT: pa.int64(),
    _T.FLOAT: pa.float32(),
    _T.DOUBLE: pa.float64(),
    _T.TEXT: pa.string(),
    _T.VARCHAR: pa.string(),
    _T.CHAR: pa.string(),
    _T.BINARY: pa.binary(),
    _T.VARBINARY: pa.binary(),
    _T.DATE: pa.date32(),
    _T.TIMESTAMP: TIMESTAMP,
    _T.TIMESTAMPTZ: TIMESTAMP,
    _T.TIMESTAMPLTZ: TIMESTAMP,
}


@dataclass(frozen=True)
class Contract:
    columns: tuple[Column, ...]
    rules: tuple[Rule, ...]
    strict: bool = False
    """Whether the schema itself forbids other columns."""


def column_rules(column: Column, action: Action, location: Location) -> Iterator[Rule]:
    if column.dtype is not None:
        # A row whose value did not cast cannot be written without changing it, so it is never merely warned about.
        held = Action.QUARANTINE if action is Action.WARN else action
        description = f"{column.name} converts exactly to {sql_name(column.dtype)}"
        yield Rule(f"{column.name}_type", held, Casts(column.name), description, location)
    if column.bounds:
        declared, condition = column.bounds
        yield Rule(f"{column.name}_fits", action, Condition(condition), f"{column.name} fits {declared}", location)
    if not column.nullable:
        yield not_null_rule(column.name, action, location)


def not_null_rule(column: str, action: Action, location: Location) -> Rule:
    return Rule(f"{column}_not_null", action, NotNull(column), f"{column} is not null", location)


def read_ddl(ddl: str, action: Action, subject: Subject, location: Location) -> Contract:
    try:
        tree = sqlglot.parse_one(f"CREATE TABLE t ({ddl}\n)", read=DqSpark)
    except OverLimit as error:
        raise subject.error(str(error)) from None
    except SqlglotError as error:
        word = error.errors[0].get("highlight") if isinstance(error, ParseError) and error.errors else None
        where = f' at "{word}"' if word else ""
        raise subject.error(f"cannot be read{where}.", fix=f"{_FORM} {_TYPES}") from error
    parts = tree.this.expressions if isinstance(tree, exp.Create) and isinstance(tree.this, exp.Schema) else []
    if not parts or not all(isinstance(part, exp.ColumnDef) and part.kind for part in parts):
        raise subject.error("has a column with no type.", fix=_FORM)
    columns = tuple(_column(part, subject) for part in parts)
    return Contract(columns, tuple(rule for column in columns for rule in column_rules(column, action, location)))


def read_type(sql: str, subject: Subject) -> pa.DataType:
    return _arrow_type(_parse_type(sql, subject), subject)


def with_type(column: Column, sql: str, subject: Subject) -> Column:
    return _typed(column, _parse_type(sql, subject), subject)


def _parse_type(sql: str, subject: Subject) -> exp.DataType:
    try:
        return sqlglot.parse_one(sql, read=DqSpark, into=exp.DataType)
    except SqlglotError as error:
        raise subject.error(f'has "{" ".join(sql.split())}" for a type. Is a comma missing?', fix=_TYPES) from error


def _typed(column: Column, kind: exp.DataType, subject: Subject) -> Column:
    dtype, fits = _arrow_type(kind, subject), _lengths_fit(backticked(column.name), kind, 0)
    return replace(column, dtype=dtype, bounds=(kind.sql(DqSpark), fits) if fits else None)


def _lengths_fit(value: str, kind: exp.DataType, depth: int) -> str | None:
    """A condition that no text in the value is longer than its VARCHAR or CHAR allows."""
    inner, item = kind.expressions, f"item{depth}"
    if kind.this in (_T.VARCHAR, _T.CHAR):
        return (
            f"coalesce(char_length({value}) <= {int(inner[0].name)}, true)"
            if inner and inner[0].name.isdecimal()
            else None
        )
    if kind.this is _T.STRUCT:
        parts = [_lengths_fit(f"{value}.{backticked(field.name)}", field.kind, depth) for field in inner]
    else:
        lists = {_T.ARRAY: [value], _T.MAP: [f"map_keys({value})", f"map_values({value})"]}.get(kind.this, [])
        tests = [(items, _lengths_fit(item, own, depth + 1)) for items, own in zip(lists, inner, strict=False)]
        parts = [f"coalesce(forall({items}, {item} -> {test}), true)" for items, test in tests if test]
    return " AND ".join(filter(None, parts)) or None


def _column(definition: Any, subject: Subject) -> Column:
    nullable, comment = True, None
    for constraint in definition.constraints:
        if isinstance(constraint.kind, exp.NotNullColumnConstraint):
            nullable = bool(constraint.kind.args.get("allow_null"))
        elif isinstance(constraint.kind, exp.CommentColumnConstraint):
            comment = constraint.kind.name
        else:
            raise subject.error(
                f'gives "{definition.name}" the clause {constraint.sql(DqSpark)}. A column takes only NOT NULL and '
                "COMMENT; use keys= or an expectation for the rest."
            )
    return _typed(Column(definition.name, None, nullable, description=comment), definition.kind, subject)


def _arrow_type(kind: exp.DataType, subject: Subject) -> pa.DataType:
    inner = kind.expressions
    if kind.this is _T.DECIMAL:
        precision, scale = ([int(part.name) for part in inner] + [0])[:2] if inner else (10, 0)
        if not 0 <= scale <= precision <= 38 or not precision:
            raise subject.error(f"uses {kind.sql(DqSpark)}. The precision is 1 to 38, and the scale no more than it.")
        return pa.decimal128(precision, scale)
    if kind.this is _T.ARRAY and inner:
        return pa.list_(_arrow_type(inner[0], subject))
    if kind.this is _T.MAP and inner:
        return pa.map_(_arrow_type(inner[0], subject), _arrow_type(inner[1], subject))
    if kind.this is _T.STRUCT and inner:
        return pa.struct([(field.name, _arrow_type(field.kind, subject)) for field in inner])
    if kind.this not in _DDL_TYPES:
        raise subject.error(f"uses the type {kind.sql(DqSpark)}, which cannot be stored.", fix=_TYPES)
    return _DDL_TYPES[kind.this]
