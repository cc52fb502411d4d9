"""What a rule was given to test: a condition, a constraint, `dq.unique` or `dq.references`."""

from collections.abc import Callable

from dq_assets.declare.declarations import AcrossRows
from dq_assets.rules.constraints import verify_constraint
from dq_assets.spec.rules import Condition, Constraint, References, Unique
from dq_assets.spec.tables import Kind
from dq_assets.sql.parse.parser import Subject

_EXAMPLES = {
    "unique": 'dq.unique("order_id", "line")',
    "references": 'dq.references("customer_id", "silver.customers.id"), or two lists of the same length',
}


def read_test(
    name: str, given: str | AcrossRows, binds: bool, kind: Kind, subject: Subject, qualified: Callable[[str], str]
) -> tuple[Condition | Unique | References, str]:
    """The test, and what it demands in words. `binds` says that it is a constraint."""
    if kind is Kind.TEMPORARY and (binds or isinstance(given, AcrossRows)):
        raise subject.error(
            "needs a stored table, and this is a temporary view.", fix="Put it on the table that reads it."
        )
    if isinstance(given, str):
        if binds:
            verify_constraint(given, subject)
        return (Constraint if binds else Condition)(given), " ".join(given.split())
    if binds:
        raise subject.error(
            f"is dq.{given.name}, but a Delta constraint sees only its own row.", fix="Use @dq.expect_or_quarantine."
        )
    columns = _names(given.columns, given, subject)
    if len({column.lower() for column in columns}) < len(columns):
        raise subject.error("names a column twice.", fix="Keep one.")
    if given.name == "unique":
        unique = Unique(columns)
        return unique, unique.description
    parents = [_parent(path, given, subject, qualified) for path in _names(given.parent, given, subject)]
    tables, keys = zip(*parents, strict=True)
    if len(keys) != len(columns) or len(set(tables)) > 1:
        raise subject.error(f"needs one column of one parent table for each of its own: {_EXAMPLES[given.name]}.")
    return References(columns, tables[0], keys), f"{', '.join(columns)} is in {tables[0]}({', '.join(keys)})"


def _names(value: object, given: AcrossRows, subject: Subject) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) and name for name in names)):
        raise subject.error(f"gives dq.{given.name} {value!r}, where it takes names: {_EXAMPLES[given.name]}.")
    return tuple(names)


def _parent(path: str, given: AcrossRows, subject: Subject, qualified: Callable[[str], str]) -> tuple[str, str]:
    """A column's name may have dots, if the schema is given."""
    *table, column = path.split(".", 2)
    if not table or not all([*table, column]):
        raise subject.error(
            f'refers to "{path}", which is no column of a table.', fix=f"Write {_EXAMPLES[given.name]}."
        )
    return qualified(".".join(table)), column
