"""Rewrites that keep Spark's meaning where DuckDB would silently give another, or refuse."""

from collections.abc import Callable
from functools import partial

from sqlglot import exp

from dq_assets.sparksql.arithmetic import rewrite_number
from dq_assets.sparksql.arrays import count_from_zero, rewrite_array
from dq_assets.sparksql.casting import FORM, cast
from dq_assets.sparksql.functions import signature_of
from dq_assets.sparksql.json_functions import rewrite_json
from dq_assets.sparksql.limits import Growth, size_of
from dq_assets.sparksql.logic import rewrite_logic
from dq_assets.sparksql.parsing import Subject
from dq_assets.sparksql.places import keep_places
from dq_assets.sparksql.regexes import rewrite_regex
from dq_assets.sparksql.repeats import name_repeats
from dq_assets.sparksql.templates import duckdb
from dq_assets.sparksql.texts import rewrite_text
from dq_assets.sparksql.times import rewrite_time
from dq_assets.sparksql.trees import put


def keep_spark_meaning(tree: exp.Expr, subject: Subject) -> exp.Expr:
    """Rewrites a tree whose types are annotated, from the leaves up. Parts of the result may be shared."""
    may_refuse = (partial(rewrite, subject=subject) for rewrite in (rewrite_time, rewrite_array, rewrite_text))
    rewrites: list[Callable[[exp.Expr], exp.Expr]] = [rewrite_json, _rewrite_call, rewrite_regex, rewrite_logic]
    rewrites += [rewrite_number, *may_refuse]
    written = size_of(tree)
    name_repeats(tree)
    count_from_zero(tree)
    if keep_places(tree, Growth(written)):
        tree = tree.copy()
    growth = Growth(written)
    for node in reversed(list(tree.walk(bfs=False))):
        parent, key, index = node.parent, node.arg_key, node.index
        rewritten = node
        for rewrite in rewrites:
            rewritten = rewrite(node) if rewritten is node else rewritten
        growth.verify(rewritten)
        if rewritten is node:
            continue
        rewritten.type = rewritten.type or node.type
        if node is tree:
            return rewritten
        if parent and key:
            put(parent, key, index, rewritten)
    return tree


def _rewrite_call(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Paren | exp.Try):
        node.type = node.this.type or node.type
    if isinstance(node, exp.Cast):
        return cast(node.this, node.to, isinstance(node, exp.TryCast), node.meta.get(FORM))
    if (signature := signature_of(node)) and signature.sql:
        is_number = signature.gives in ("INT", "BIGINT", "DOUBLE")
        sql = f"CAST({signature.sql} AS {signature.gives})" if is_number else signature.sql
        return duckdb(sql, **dict(zip("abc", node.expressions, strict=False)))
    return node
