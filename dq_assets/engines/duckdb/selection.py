"""A user's `--where` and `--set`, over rows in which a value that did not cast stands for its text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from sqlglot import exp

from dq_assets.engines.duckdb.repairs import as_texts, has_key, keys_in
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import BadValue
from dq_assets.rules.casts import as_text
from dq_assets.rules.conditions import compile_expression, likely_slip, parse_condition
from dq_assets.spec import columns as c
from dq_assets.spec.types import sql_name
from dq_assets.sql.duckdb.quoting import ident
from dq_assets.sql.parse.parser import Subject

WHERE = Subject("--where", None)


def parse_where(sql: str) -> exp.Expr:
    tree = parse_condition(sql, WHERE)
    if slip := likely_slip(tree):
        raise WHERE.error(slip)
    return tree


def columns_in(tree: exp.Expr) -> set[str]:
    return {column.parts[0].name.lower() for column in tree.find_all(exp.Column)}


def matching(session: Session, rows: pa.Table, where: exp.Expr, are_lines: bool = False) -> np.ndarray:
    """A comparison that raises for a row is NULL there, and the rest of the condition still counts."""
    mask = np.zeros(rows.num_rows, bool)
    for positions, group, as_written in _groups(session, rows, where, are_lines):
        # The quarantine has NULL there, and a query of it would find the row by that.
        tree = where.transform(lambda node, written=as_written: _null_as_stored(node, written))
        [found] = session.evaluated(_only(group, tree), [_test(tree, group.schema)], WHERE)
        found = found.cast(pa.bool_()) if pa.types.is_null(found.type) else found
        if found.type != pa.bool_():
            raise WHERE.error(f'gives a {sql_name(found.type)}, not true or false. Compare it, as in "amount < 0".')
        mask[positions] = found.fill_null(False).to_numpy(zero_copy_only=False)
    return mask


def computed(session: Session, rows: pa.Table, value: exp.Expr, subject: Subject, are_lines: bool = False) -> pa.Array:
    """The value for each row, as text. Raises if it cannot be had for one of them."""
    texts = np.full(rows.num_rows, None, object)
    for positions, group, as_written in _groups(session, rows, value, are_lines):
        sql = compile_expression(value.copy(), group.schema, subject)
        try:
            [found] = session.evaluated(_only(group, value), [sql], subject)
        except BadValue as error:
            text = f", where {' and '.join(sorted(as_written))} did not cast and is text" if as_written else ""
            raise subject.error(
                f"cannot be computed for every row{text}: {error.problem}. Nothing was changed.",
                fix="Narrow --where, or give the value outright.",
            ) from None
        found = session.mapped(pa.table({"value": found}), {"text": as_text("c0", found.type)}, subject)[0]
        texts[positions] = found.to_numpy()
    return pa.array(texts, pa.string())


def _test(tree: exp.Expr, schema: pa.Schema) -> str:
    node = tree.unnest()
    if isinstance(node, exp.And | exp.Or):
        return f"({f' {node.key.upper()} '.join(_test(one, schema) for one in node.flatten())})"
    if isinstance(node, exp.Not):
        return f"(NOT {_test(node.this, schema)})"
    typed = {field.name.lower() for field in schema if field.type != pa.string()}
    is_equality = isinstance(node, exp.EQ | exp.NEQ | exp.In)
    column = node.this if is_equality and isinstance(node.this, exp.Column) else None
    values = node.expressions if isinstance(node, exp.In) else [node.expression] if is_equality else []
    if column is None or column.table or column.name.lower() not in typed or not any(one.is_string for one in values):
        return f"TRY({compile_expression(node.copy(), schema, WHERE)})"

    def equals(value: exp.Expr) -> str:
        # A word such as 'n/a' differs from every value that did cast. '25/03/2025' may be meant as one of them.
        is_word = value.is_string and not any(map(str.isdigit, value.name))
        sql = f"TRY({compile_expression(column.eq(value), schema, WHERE)})"
        return f"coalesce({sql}, false)" if is_word else sql

    negation, tests = "NOT " * isinstance(node, exp.NEQ), " OR ".join(map(equals, values))
    return f"(CASE WHEN {ident(column.name.lower())} IS NOT NULL THEN {negation}({tests}) END)"


def _groups(
    session: Session, rows: pa.Table, tree: exp.Expr, are_lines: bool
) -> Iterator[tuple[np.ndarray, pa.Table, set[str]]]:
    """The rows, by which of the columns that are used did not cast. In its group, such a column is text."""
    uncast = keys_in(session, rows[c.RAW]) if c.RAW in rows.column_names and not are_lines else {}
    used = [name for name in rows.column_names if name.lower() in columns_in(tree) & uncast.keys()]
    if not used:
        yield np.arange(rows.num_rows), rows, set()
        return
    flags = np.column_stack([has_key(session, rows[c.RAW], uncast[name.lower()]).to_numpy() for name in used])
    patterns, which = np.unique(flags, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        positions = np.flatnonzero(which.ravel() == number)
        group, names = rows.take(positions), [name for name, flag in zip(used, pattern, strict=True) if flag]
        texts = as_texts(session, group, names)
        for name in names:
            group = group.set_column(group.column_names.index(name), name, texts[name])
        yield positions, group, {name.lower() for name in names}


def _null_as_stored(node: exp.Expr, as_written: set[str]) -> exp.Expr:
    is_test = isinstance(node, exp.Is) and isinstance(node.expression, exp.Null) and isinstance(node.this, exp.Column)
    return exp.Boolean(this=not node.args.get("negate")) if is_test and node.this.name.lower() in as_written else node


def _only(rows: pa.Table, tree: exp.Expr) -> pa.Table:
    used = columns_in(tree)
    return rows.select([name for name in rows.column_names if name.lower() in used] or rows.column_names[:1])
