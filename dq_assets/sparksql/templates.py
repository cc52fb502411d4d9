"""Putting parts of a typed tree into a piece of DuckDB SQL."""

import sqlglot
from sqlglot import exp


def duckdb(template: str, **parts: exp.Expr) -> exp.Expr:
    """Each bare name in the template that is a key of `parts` stands for that part."""
    tree = exp.paren(sqlglot.parse_one(template, read="duckdb"), copy=False)
    for slot in list(tree.find_all(exp.Column)):
        part = parts[slot.name]
        slot.replace(exp.paren(part) if isinstance(part, exp.Binary | exp.Predicate | exp.Not) else part.copy())
    return tree
