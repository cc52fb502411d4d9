"""The values of expressions that read no row, where a type or a template depends on them."""

from functools import lru_cache

from dq_assets.sql.duckdb.python_calls import define_calls
from dq_assets.sql.duckdb.writer import DuckDbWriter
from dq_assets.sql.errors import Invalid, Unsupported
from dq_assets.sql.typed.values import BY_CHANCE, HAS_AGGREGATE, HAS_COLUMN, HAS_WINDOW, Literal, Ref, Value


def is_constant(value: Value) -> bool:
    if value.traits & (HAS_COLUMN | BY_CHANCE | HAS_AGGREGATE | HAS_WINDOW):
        return False
    return not any(isinstance(part.op, Ref) and part.op.name.startswith("_dq_open") for part in value.walk())


def constant(value: Value, what: str = "an argument") -> object:
    """As Python has it. A map is a list of pairs, and an interval a number."""
    if isinstance(value.op, Literal):
        return value.op.value
    if not is_constant(value):
        raise Unsupported(f"{what} that varies by row", "Write a constant there.")
    return _computed(DuckDbWriter().value(value), what)


@lru_cache(maxsize=1024)
def _computed(expression: str, what: str) -> object:
    import duckdb

    with duckdb.connect(config={"enable_external_access": False, "threads": 1}) as database:
        try:
            define_calls(database, expression, set())
            return database.sql(f"SELECT {expression}").to_arrow_table()[0][0].as_py()
        except duckdb.Error as error:
            raise Invalid(f"has {what} that cannot be computed. Correct it.") from error
