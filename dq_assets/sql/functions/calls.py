"""Choosing the entry for a call, and casting its arguments."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from dq_assets.sql.casts import cast
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.functions import table
from dq_assets.sql.functions.entries import Entry, Function, Parameter, spark, type_named
from dq_assets.sql.lineage.untyped_text import has_declared_type, written
from dq_assets.sql.ready_made_rules import READY_MADE
from dq_assets.sql.typed.coercion import as_double, is_assignable
from dq_assets.sql.typed.constants import constant
from dq_assets.sql.typed.constructors import null
from dq_assets.sql.typed.datatypes import (
    BIGINT,
    BOOLEAN,
    DAYS,
    DOUBLE,
    INT,
    STRING,
    TIMESTAMP,
    VOID,
    Type,
    array_of,
    as_decimal,
    map_of,
)
from dq_assets.sql.typed.values import IS_UNLABELLED, Sql, Value, rewritten

Argument = Value | Function
Built = TypeVar("Built")
_IN_SQL = {"NUMERAL": "NUMBER", "INSTANT": "TIMESTAMP", "DAY_TIME": "INTERVAL DAY", "YEAR_MONTH": "INTERVAL MONTH"}
_OF_NULL = {"ARRAY": array_of(VOID), "MAP": map_of(VOID, VOID), "NUMBER": DOUBLE, "INTEGER": INT}


def called(name: str, args: Sequence[Argument]) -> Value:
    def build(args: Sequence[Argument]) -> Value:
        entry, given = resolved(name, args, {})
        return entry.build(*given)

    return typed_or_as_text(build, args)


def typed_or_as_text(build: Callable[[Sequence[Argument]], Built], args: Sequence[Argument]) -> Built:
    """What takes no value of a column's declared type gets its text, as `md5(id)` does, or 1 and 0 for a BOOLEAN."""
    try:
        return build(args)
    except Invalid:
        for counts in (True, False):
            others = [_otherwise(arg, counts) if isinstance(arg, Value) else arg for arg in args]
            if any(other is not arg for other, arg in zip(others, args, strict=True)):
                with suppress(Invalid):
                    return build(others)
        raise


def _otherwise(value: Value, counts: bool) -> Value:
    if not has_declared_type(value):
        return value
    return cast(value, INT) if counts and value.type == BOOLEAN else written(value)


def resolved(name: str, args: Sequence[Argument], named: Mapping[str, Value]) -> tuple[Entry, list[object]]:
    """The entry, and the arguments as its builder takes them."""
    if name not in table():
        raise unknown_function(name)
    counted = [(entry, pairs) for entry in table()[name] if (pairs := _paired(entry, args, named)) is not None]
    for may_cast in (False, True):
        for entry, pairs in counted:
            if all(isinstance(arg, str) or _fits(arg, parameter.takes, may_cast) for parameter, arg in pairs):
                return entry, [_given(arg, parameter, name) for parameter, arg in pairs]
    kinds = ", ".join("LAMBDA" if isinstance(arg, Function) else str(arg.type) for arg in (*args, *named.values()))
    forms = " or ".join(dict.fromkeys(map(_shown, [entry for entry, _ in counted] or table()[name])))
    if not name[0].isalpha():
        raise Invalid(f"uses {name} on ({kinds}), which dq-assets cannot compute. Cast one side.")
    fault = f"the arguments ({kinds})" if counted else "the wrong number of arguments"
    raise Invalid(f'calls "{name}" with {fault}. In dq-assets it takes {forms}.')


def accepts(entry: Entry, count: int) -> bool:
    needed = sum(one.default is None and not one.repeats for one in entry.parameters)
    return needed <= count and (count <= len(entry.parameters) or any(one.repeats for one in entry.parameters))


def unknown_function(name: str) -> Unsupported:
    close = difflib.get_close_matches(name.lower(), [*READY_MADE, *table()], n=1, cutoff=0.8)
    instead = f'Did you mean "{close[0]}"?' if close else "Check its spelling, or write that part another way."
    return Unsupported(f'the function "{name}"', instead)


def labelled(value: Value, label: str) -> Value:
    """Gives the parts that cannot run on a cluster the name by which the user knows them."""

    def change(node: Value) -> Value | None:
        if not node.traits & IS_UNLABELLED:
            return node
        if isinstance(node.op, Sql) and node.op.traits & IS_UNLABELLED:
            return Value(replace(node.op, label=label), node.type, [labelled(arg, label) for arg in node.args])
        return None

    return rewritten(value, change) if value.traits & IS_UNLABELLED else value


def _paired(
    entry: Entry, args: Sequence[Argument], named: Mapping[str, Value]
) -> list[tuple[Parameter, Argument | str]] | None:
    """Each parameter with its argument, or with the SQL of its default."""
    pairs, waiting, unused = list[tuple[Parameter, Argument | str]](), list(reversed(args)), dict(named)
    for parameter in entry.parameters:
        if parameter.repeats:
            pairs += [(parameter, waiting.pop()) for _ in range(len(waiting))]
        elif waiting:
            pairs.append((parameter, waiting.pop()))
        elif (given := unused.pop((parameter.name or "").lower(), parameter.default)) is not None:
            pairs.append((parameter, given))
        else:
            return None
    return None if waiting or unused else pairs


def _fits(arg: Argument, takes: str, may_cast: bool) -> bool:
    if isinstance(arg, Function) or takes == "LAMBDA":
        return isinstance(arg, Function) and takes == "LAMBDA"
    dtype = arg.type
    if takes in ("ANY", dtype.kind) or (may_cast and dtype == VOID and takes != "STRUCT"):
        return True
    if takes in ("NUMBER", "NUMERAL", "DECIMAL"):
        return (dtype.is_number and (may_cast or takes != "DECIMAL")) or (may_cast and dtype in (STRING, DAYS))
    if takes == "INTEGER":
        return dtype.is_integer or (may_cast and dtype in (STRING, DAYS))
    if takes in ("INSTANT", "ARRAY", "MAP", "STRUCT"):
        return takes == "INSTANT" and dtype == TIMESTAMP
    return is_assignable(dtype, type_named(takes)) if may_cast else dtype == type_named(takes)


def _given(arg: Argument | str, parameter: Parameter, name: str) -> object:
    if isinstance(arg, Function):
        return arg
    value = _cast(spark(arg) if isinstance(arg, str) else arg, parameter.takes)
    return constant(value, f"an argument of {name}") if parameter.is_constant else value


def _cast(value: Value, takes: str) -> Value:
    dtype = value.type
    if takes in ("ANY", "NUMERAL", "INSTANT", dtype.kind):
        return value
    if takes == "VARIANT" and dtype == STRING:
        # Spark takes no text there. A variant that a table has stored is its JSON.
        return called("parse_json", [value])
    if dtype == VOID and takes in _OF_NULL:
        return null(_OF_NULL[takes])
    if takes in ("NUMBER", "INTEGER"):
        return (
            value
            if dtype.is_number
            else as_double(value)
            if (dtype, takes) == (STRING, "NUMBER")
            else cast(value, BIGINT)
        )
    to: Type = as_decimal(dtype) if takes == "DECIMAL" else type_named(takes)
    return cast(written(value) if to.kind == "BINARY" else value, to)


def _shown(entry: Entry) -> str:
    def shown(one: Parameter) -> str:
        takes = _IN_SQL.get(one.takes, one.takes)
        return f"[{takes}]" if one.default else takes + "..." * one.repeats

    return f"({', '.join(map(shown, entry.parameters))})"
