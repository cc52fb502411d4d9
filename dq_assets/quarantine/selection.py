"""A quarantine's rows as a person works with them: repaired so far, picked by `--where`, and shown as text."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from dq_assets.engines.duckdb.repairs import as_texts, own_columns, with_line_repairs, with_repairs
from dq_assets.engines.duckdb.selection import columns_in, matching, parse_where
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import WITHHELD, DqError, ProjectError
from dq_assets.pipeline.integrity.verification import Mend, changing_verified
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.sensitive_names import refuse_unmasked
from dq_assets.pipeline.start import Start
from dq_assets.quarantine.masking import Secrets
from dq_assets.rules.conditions import parse_condition
from dq_assets.spec import columns as c
from dq_assets.spec.sensitive import MASK, Sensitive
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.types import union
from dq_assets.spec.values import conform_table
from dq_assets.sql.parse.parser import DqSpark, Subject
from dq_assets.storage import held
from dq_assets.storage.s3.client import Unavailable
from dq_assets.storage.staging import recover_commit

_LOG = logging.getLogger(__name__)
_LITERAL = exp.Literal | exp.RawString | exp.HexString


@dataclass(frozen=True)
class Quarantine:
    run: Run
    table: Table
    session: Session

    @property
    def has_lines(self) -> bool:
        return self.table.kind is Kind.INGESTED

    @property
    def sensitive(self) -> Sensitive:
        return self.run.project.sensitive_in(self.table)

    def read(self, status: str | None, where: str | None = None) -> pa.Table:
        """The rows as they are stored, oldest first. `status` is DataFusion SQL, and `where` the user's."""
        rows = held.read(self.run.lake, self.table, status).sort_by([(c.BATCH, "ascending"), (c.ROW_ID, "ascending")])
        return rows if where is None else rows.filter(self.matching(self.repaired(rows), where))

    def matching(self, rows: pa.Table, where: str) -> np.ndarray:
        with without_literals([where], self.sensitive):
            tree = parse_where(where)
            if self.run.lake.open(self.table.quarantine_name) is None:
                return np.zeros(rows.num_rows, bool)
            return matching(self.session, rows, tree, self.has_lines)

    def repaired(self, rows: pa.Table) -> pa.Table:
        """With their repairs so far, and any column that the schema has gained since they were held."""
        if self.has_lines:
            return with_line_repairs(self.session, rows)
        present = {name.lower() for name in rows.column_names}
        gained = [(one.name, one.dtype) for one in self.table.columns or () if one.name.lower() not in present]
        schema = union(rows.schema, pa.schema([(name, dtype or pa.string()) for name, dtype in gained]))
        return with_repairs(self.session, conform_table(rows, schema), self.run.project.forms_of(self.table))

    def editable(self, rows: pa.Table) -> list[str]:
        """The columns of these rows that are theirs, and not bookkeeping."""
        return [*([c.RAW] if self.has_lines else ()), *own_columns(rows.schema)]

    def texts(self, rows: pa.Table) -> pa.Table:
        return as_texts(self.session, rows, self.editable(rows), self.has_lines)

    def shown(self, rows: pa.Table, unmask: bool = False) -> list[dict[str, Any]]:
        """Each row with its repairs so far. A value that did not cast is the text that was written."""
        current = self.repaired(rows)
        sensitive, names = Sensitive() if unmask else self.sensitive, own_columns(current.schema)
        listed = current.to_pylist(maps_as_pydicts="lossy")
        for row, texts in zip(listed, self.texts(current).to_pylist(), strict=False):
            row.update({name: texts[name] for name in names if row[name] is None})
        return [sensitive.row(row) for row in listed]


@contextmanager
def looking_into(run: Run, table: Table) -> Iterator[Quarantine]:
    refuse_unmasked(run.project, table, run.lake.state(table.name).checkpoint)
    with Session.of(run.project, redacted=bool(run.project.sensitive_in(table))) as session:
        yield Quarantine(run, table, session)


@contextmanager
def changing(run: Run, table: Table) -> Iterator[tuple[Start, Quarantine]]:
    """Under the table's lock. No gate stands in the way, for no row enters or leaves the table."""
    has_begun = is_made = False
    try:
        with changing_verified(run, table, Mend.REFRESH) as examined:
            start = Start(run, table, examined.target, examined.state, {})
            refuse_unmasked(run.project, table, start.state.checkpoint)
            if not start.built:
                raise ProjectError(f"{table.name} has not been built yet.", fix="Run: dq run")
            with start.session() as session:
                has_begun = not run.is_dry
                yield start, Quarantine(run, table, session)
            is_made = has_begun
            recover_commit(run.lake, table)
    except Unavailable as error:
        # Whoever is told to run it again would have `n = n + 1` add two.
        cause = error.message
        if is_made:
            _LOG.warning("Warning: the change is made, and shows in the quarantine after the next command. %s", cause)
        elif has_begun:
            look = f"dq quarantine show {table.name}"
            raise Unavailable(f"{cause} The change may have been made. Before you repeat it, look: {look}") from error
        else:
            raise


def verify_reason(reason: str | None, run: Run) -> None:
    if not (run.is_dry or (reason or "").strip()):
        raise ProjectError(
            "A reason is needed, for the audit log.",
            fix='Add --reason "...", or only look with --dry-run.',
            code="reason_needed",
        )


def redacted_sql(sql: str, sensitive: Sensitive, always: bool = False) -> str:
    """A user's SQL for a log: without its literals, if it uses a sensitive column."""
    if not (sensitive or always):
        return sql
    try:
        tree = parse_condition(sql, Subject("", None))
    except ProjectError:
        return MASK
    if not (always or any(name in sensitive for name in columns_in(tree))):
        return sql
    masked = tree.transform(lambda node: exp.Literal.string(MASK) if isinstance(node, _LITERAL) else node)
    return masked.sql(DqSpark, comments=False)


@contextmanager
def without_literals(typed: Iterable[str], sensitive: Sensitive) -> Iterator[None]:
    """An error may be logged, so it does not quote what `redacted_sql` would take out of this SQL."""
    try:
        yield
    except DqError as error:
        for sql in typed:
            if (shown := redacted_sql(sql, sensitive)) == MASK:
                error.fix = None
                error.reword(
                    lambda _: f"The SQL that was given is not valid: {WITHHELD}. Check its quotes and brackets."
                )
            elif shown != sql:
                nodes = parse_condition(sql, Subject("", None)).walk()
                literals = Secrets(node.name for node in nodes if isinstance(node, _LITERAL))
                error.reword(methodcaller("replace", sql, shown))
                error.reword(literals.mask)
            if shown != sql:
                error.__cause__ = error.__context__ = None
        raise
