"""Why SQL cannot be compiled. Each message follows the name of the query or the rule."""

from sqlglot import exp
from sqlglot.errors import SqlglotError


class Problem(SqlglotError):
    node: exp.Expr | None = None
    """The innermost part of the SQL that was being compiled."""


class Invalid(Problem):
    """Spark would refuse it too."""


class Unsupported(Problem):
    """Spark may run it, but nothing here is proven to give Spark's answer."""

    def __init__(self, what: str, instead: str = "Write that part another way.") -> None:
        super().__init__(f"uses {what}, which dq-assets does not support. {instead}")


class NotPortable(Problem):
    """It runs on DuckDB, and is not proven on a cluster. Its text names it."""
