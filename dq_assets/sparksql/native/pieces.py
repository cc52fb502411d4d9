"""A piece of Spark SQL that raises no error, with what it would have raised.

Spark has no TRY for a whole condition, and Sail lets integers overflow. So each part that can go wrong is written to
give NULL there, and says apart from that whether it went wrong.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sqlglot import exp

from dq_assets.sparksql.native.quoting import text

Write = Callable[[exp.Expr], str]


@dataclass(frozen=True)
class Piece:
    value: str
    problem: str | None = None
    """SQL for a message, which is NULL where all is well."""


def checked(value: str, operands: list[str], problem: str) -> Piece:
    """For a value that is NULL only if an operand is, or if it went wrong. The problem follows the first operand."""
    given = " AND ".join(f"{operand} IS NOT NULL" for operand in operands)
    message = f"CAST({operands[0]} AS STRING) || {text(f' {problem}')}"
    return Piece(value, f"CASE WHEN {value} IS NULL AND {given} THEN {message} END")


class _FirstOf(str):
    problems: list[str]


def first_of(problems: Iterable[str | None]) -> str | None:
    """One flat coalesce. Sail writes each argument twice, and so would double a nested one at each level."""
    found = [one for given in problems if given for one in (given.problems if isinstance(given, _FirstOf) else [given])]
    if not found[1:]:
        return next(iter(found), None)
    joined = _FirstOf(f"coalesce({', '.join(found)})")
    joined.problems = found
    return joined
