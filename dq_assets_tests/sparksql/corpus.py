"""The conditions that are compared with Spark, the answers recorded from it, and how ours are held to those."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from dq_assets.engines.catalog import Catalog, Rows
from dq_assets.engines.session import Session
from dq_assets.errors import DataError, DqError
from dq_assets.rules.conditions import compile_condition
from dq_assets.sparksql.parsing import Subject
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Condition, Rule
from dq_assets_tests.projects import REPOSITORY
from dq_assets_tests.sparksql.awkward import ROWS
from dq_assets_tests.sparksql.real_spark import LETTERS

RECORD = Path(__file__).with_name("spark_answers.txt")
CONDITIONS = [
    line
    for line in Path(__file__).with_name("conditions.sql").read_text("utf-8").splitlines()
    if line and not line.startswith("--")
]
SUBJECT = Subject("The corpus", None)


def recorded() -> dict[str, str]:
    lines = [line for line in RECORD.read_text("utf-8").splitlines() if not line.startswith("#")]
    return {condition: answers for answers, condition in (line.split(maxsplit=1) for line in lines)}


def record(answers: dict[str, str], version: str) -> None:
    heading = f"# From PySpark {version}, by `make spark`. A letter a row: T true, F false, - NULL, ! raises.\n"
    lines = (f"{letters:{ROWS.num_rows}} {condition}\n" for condition, letters in answers.items())
    RECORD.write_text(heading + "".join(lines), "utf-8")


def rule_verdicts(conditions: Sequence[str], quick: Collection[str] = ()) -> dict[str, str | DqError]:
    """A letter a row: T where the rule passes, F where its negation does, and ? where neither. Or why it is refused.

    A condition in `quick` is compiled once, and its being false is taken for the negation passing.
    """
    verdicts: dict[str, str | DqError] = {}
    with Session("UTC") as session:
        catalog, letters = Catalog(session, None, {}), {}
        for condition in conditions:
            try:
                letters[condition] = _letter(catalog, condition, condition in quick)
            except DqError as error:
                verdicts[condition] = error
        named = ", ".join(f'c{at} AS "{name}"' for at, name in enumerate(ROWS.column_names))
        source = f"(SELECT {named} FROM {session.register_table(ROWS)})"
        for some in _in_lots(list(letters), 20):
            found = session.read(f"SELECT {', '.join(letters[one] for one in some)} FROM {source}", SUBJECT)
            for condition, column in zip(some, found.columns, strict=True):
                verdicts[condition] = "".join(letter or "?" for letter in column.to_pylist())
    return verdicts


def _letter(catalog: Catalog, condition: str, is_quick: bool) -> str:
    words = _words(condition)
    columns = pa.schema(field for field in ROWS.schema if field.name in words)
    if is_quick:
        return f"upper(left(CAST({compile_condition(condition, columns, SUBJECT)} AS VARCHAR), 1))"
    rules = (Rule("r", Action.WARN, Condition(sql), sql, None) for sql in (condition, f"NOT ({condition})"))
    holds, fails = (catalog.condition(rule, "t", columns) for rule in rules)
    return f"CASE WHEN {holds} THEN 'T' ELSE '' END || CASE WHEN {fails} THEN 'F' ELSE '' END"


def query_answers(condition: str, spark: str, session: Session) -> str | DqError:
    """Letters like Spark's, for the condition as a column of a query. X is a row on which WHERE disagrees with that."""
    table = ROWS.select([name for name in ROWS.column_names if name in _words(condition)])
    table = table.append_column("row_number", pa.array(range(ROWS.num_rows)))
    chosen: list[int] = []
    rows = Rows(table.schema, lambda columns: table.take(chosen).select(columns).to_batches())
    catalog = Catalog(session, Project("p", REPOSITORY, REPOSITORY, "UTC", "main", None, 30, {}), {"main.t": rows})
    try:
        column = catalog.query(f"SELECT {condition} FROM t", SUBJECT).sql
        where = catalog.query(f"SELECT row_number FROM t WHERE {condition}", SUBJECT).sql
    except DqError as error:
        return error

    def answers(positions: list[int]) -> dict[int, str]:
        chosen[:] = positions
        try:
            found = session.read(column, SUBJECT)[0].to_pylist()
        except DataError:
            return {at: answers([at])[at] for at in positions} if len(positions) > 1 else {positions[0]: "!"}
        kept = session.read(where, SUBJECT)[0].to_pylist()
        pairs = zip(positions, found, strict=True)
        return {at: LETTERS[value] if bool(value) == (at in kept) else "X" for at, value in pairs}

    # One row that raises stops a query, so those that are expected to are tried alone.
    raising = [at for at, letter in enumerate(spark) if letter == "!"]
    lots = [[at for at in range(ROWS.num_rows) if at not in raising], *([at] for at in raising)]
    letters = {at: letter for lot in lots if lot for at, letter in answers(lot).items()}
    return "".join(letters[at] for at in range(ROWS.num_rows))


def described(condition: str, row: int, spark: str, ours: str) -> str:
    values = {name: ROWS[name][row].as_py() for name in ROWS.column_names if name in _words(condition)}
    return f"{condition} on {values}: {spark} in Spark, {ours} here"


def _words(condition: str) -> set[str]:
    return set(re.findall(r"\w+", condition))


def _in_lots(items: list[str], size: int) -> Iterator[list[str]]:
    return (items[start : start + size] for start in range(0, len(items), size))
