"""Read-only queries over whole tables: a user's own, and those of checks."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

import pyarrow as pa

from dq_assets.declare.event_log import verify_logged, with_event_log
from dq_assets.declare.sensitivity import masked_in_query
from dq_assets.engines.catalog import Catalog, Output, Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.engines.samples import SAMPLE_ROWS, sample_row
from dq_assets.errors import DqError, suggest
from dq_assets.pipeline.inferred_formats import InferredFormats
from dq_assets.pipeline.ingestion.counting_columns import as_counted
from dq_assets.pipeline.ingestion.readers import is_named_by
from dq_assets.pipeline.runs import Run
from dq_assets.pipeline.views.current_files import current_rows
from dq_assets.sources.live_rows import read_live_rows
from dq_assets.spec.columns import PROVENANCE
from dq_assets.spec.fingerprints import digest
from dq_assets.spec.rules import Check
from dq_assets.spec.tables import Kind
from dq_assets.spec.values import conform
from dq_assets.sql.parse.dialect import DqSpark
from dq_assets.sql.parse.parser import Subject, full_name, parse_query, stored_tables
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.lake import Busy
from dq_assets.storage.s3.client import Denied
from dq_assets.storage.staging import recover_commit
from dq_assets.storage.state import CheckResult
from dq_assets.storage.system_tables import SCHEMAS


def recover_commits(run: Run) -> None:
    """Finishes what a crashed update left undone. A table that is being updated sees to its own.

    One who may only read leaves it to the next writer.
    """
    for table in run.project.stored:
        if run.lake.staging(table.name).is_dir():
            with suppress(Busy, Denied), run.lake.lock(table.name, wait=False):
                recover_commit(run.lake, table)


def run_query(run: Run, sql: str) -> pa.Table:
    subject, project = Subject("The query", None), run.project
    sql, logged = with_event_log(sql, subject, project.name)
    verify_logged([(project.qualified(".".join(name.split(".")[-2:])), subject, at) for name, at in logged], project)
    names = [full_name(node, project.default_schema) for node in stored_tables(parse_query(sql, subject))]
    if unknown := [name for name in names if name not in project.readable]:
        raise subject.error(
            f'reads "{unknown[0]}", which is not declared.', fix=suggest(unknown[0], project.readable, "tables")
        )
    recover_commits(run)
    with _querying(run, sql, subject, _snapshots(run, names), hidden=()) as (session, output):
        return _read(session, output, output.sql)


def judge_check(
    run: Run, check: Check, earlier: CheckResult | None, only: Callable[[pa.Schema], str] | None = None
) -> CheckResult:
    """A check is judged once a run, and again if a table that it reads has changed since.

    `only` gives a DuckDB condition on the query's columns, as c0, c1 and so on, for the rows that count.
    """
    subject = Subject(check.title, check.location)
    snapshots = _as_counted(run, check, _snapshots(run, check.reads))
    withdrawn = _withdrawn(run, snapshots)
    fingerprint = digest(
        check.sql,
        run.stage,
        sorted(check.sensitive.names),
        [snapshot and snapshot.fingerprint for snapshot in snapshots.values()],
        *(ids.text for ids in withdrawn.values()),
    )
    if earlier and (earlier.run_id, earlier.fingerprint) == (run.id, fingerprint):
        return earlier
    try:
        with _querying(run, check.sql, subject, snapshots, PROVENANCE, bool(check.sensitive), withdrawn) as (
            session,
            output,
        ):
            sql = f"SELECT * FROM ({output.sql}) WHERE {only(output.schema)}" if only else output.sql
            totals = session.read(f"SELECT count(*), CAST(sum(hash(q)) AS VARCHAR) FROM ({sql}) q", subject)
            rows, content = (column[0].as_py() for column in totals.columns)
            sample = _read(session, output, f"{sql} LIMIT {SAMPLE_ROWS}").to_pylist() if rows else []
    except DqError as error:
        failed = {"error": str(error), "exit_status": error.exit_status, "content": digest(str(error))}
        return CheckResult.model_validate({"rows": 0, "fingerprint": fingerprint, "run_id": run.id, **failed})
    masked = masked_in_query(run.project, run.lake.columns, check) if sample else check.sensitive
    sample = [sample_row(row, masked) for row in sample]
    return CheckResult(rows=rows, sample=sample, fingerprint=fingerprint, run_id=run.id, content=digest(rows, content))


def is_ready(run: Run, reads: Iterable[str]) -> bool:
    """Whether all the tables behind `reads` have been built."""
    return all(run.lake.open(name) for name in run.project.inputs(reads) if run.project.owner(name))


def sql_command(sql: str) -> str:
    """The command that runs a query, on one line."""
    one_line = sql.strip()
    if "\n" in one_line:
        spans = [(token.start, token.end + 1) for token in DqSpark().tokenize(sql)]
        gaps = [start > end for (start, _), (_, end) in zip(spans[1:], spans, strict=False)]
        one_line = "".join(sql[start:end] + " " * gap for (start, end), gap in zip(spans, [*gaps, False], strict=True))
    is_plain = not re.search(r'["$`!\\]', one_line)
    return f'dq sql "{one_line}"' if is_plain else f"dq sql {shlex.quote(one_line)}"


def _snapshots(run: Run, reads: Iterable[str]) -> dict[str, Snapshot | None]:
    return {name: run.lake.open(name) for name in run.project.inputs(reads)}


def _as_counted(run: Run, check: Check, snapshots: dict[str, Snapshot | None]) -> dict[str, Snapshot | None]:
    project = run.project
    is_named = partial(is_named_by, project, [view.name for view in project.views(check.reads)], sql=check.sql)
    return snapshots | {
        name: as_counted(run.lake, table, snapshot, run.lake.state(name).checkpoint, is_named)
        for name, snapshot in snapshots.items()
        if snapshot and (table := project.tables.get(name)) and table.kind is Kind.INGESTED
    }


def _withdrawn(run: Run, names: Iterable[str]) -> dict[str, IdSet]:
    """Of the ingested tables among these that have such rows."""
    tables = (table for name in names if (table := run.project.tables.get(name)) and table.kind is Kind.INGESTED)
    live = {table.name: read_live_rows(run.lake, table, run.lake.state(table.name).checkpoint) for table in tables}
    return {name: rows.withdrawn for name, rows in live.items() if rows.withdrawn}


@contextmanager
def _querying(
    run: Run,
    sql: str,
    subject: Subject,
    snapshots: dict[str, Snapshot | None],
    hidden: Iterable[str],
    redacted: bool = False,
    withdrawn: Mapping[str, IdSet] | None = None,
) -> Iterator[tuple[Session, Output]]:
    inputs = {}
    for name, snapshot in snapshots.items():
        if snapshot is None and name not in SCHEMAS:
            raise subject.error(f"reads {name}, which has not been built yet.", fix="Run: dq run")
        gone = (withdrawn or {}).get(name, IdSet())
        inputs[name] = current_rows(snapshot, (), gone) if snapshot else Rows.in_memory(SCHEMAS[name].empty_table())
    with Session.of(run.project, redacted=redacted) as session:
        catalog = Catalog(session, run.project, inputs, formats=InferredFormats(None, run=run))
        yield session, catalog.query(sql, subject, hidden=set(hidden))


def _read(session: Session, output: Output, sql: str) -> pa.Table:
    names: list[str] = []
    for name in output.schema.names:
        taken = {known.lower() for known in names}
        names.append(
            next(n for n in (name, *(f"{name}_{k}" for k in range(2, len(taken) + 3))) if n.lower() not in taken)
        )
    schema = pa.schema(zip(names, output.schema.types, strict=True))
    batches = [conform(batch.rename_columns(names), schema) for batch in session.stream(sql, output.subject)]
    return pa.Table.from_batches(batches, schema)
