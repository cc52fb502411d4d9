"""The steps of an erasure, in an order that a crash cannot spoil.

Values are scrubbed from the logs first, while the rows that say what to look for are still there. A journal of ids
is written next, and is removed only when the rows, all that was made from them, and the old files are gone.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from dq_assets.audit.foreign_edits import record_foreign_edits, record_quarantine_edits
from dq_assets.audit.search import Search
from dq_assets.audit.trace import verify_traceable
from dq_assets.engines.duckdb.selection import columns_in, parse_where
from dq_assets.engines.split import RowEvent
from dq_assets.erasure.copies import with_copies
from dq_assets.erasure.exports import exports_with
from dq_assets.erasure.messages import notes_on_messages
from dq_assets.erasure.monitors import scrub_monitors
from dq_assets.erasure.scope import PROFILES, QUOTING_LOGS, Scope, find_scope, rebuilt_after
from dq_assets.erasure.scrub import scrub_held, scrub_logs, scrub_state
from dq_assets.pipeline.commit import Batch
from dq_assets.pipeline.integrity.verification import Mend, examine
from dq_assets.pipeline.lineage import Lineage, Origin, origin_columns, origin_ids
from dq_assets.pipeline.moves.own_files import refuse_before_handover
from dq_assets.pipeline.runner import update_table
from dq_assets.pipeline.runs import Request, Run
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.views.partitions import forget_partitions
from dq_assets.pipeline.withdrawals.plan import note_freed
from dq_assets.quarantine.masking import Secrets
from dq_assets.quarantine.selection import looking_into, redacted_sql, verify_reason
from dq_assets.sources.files.loader import drop_finished_lines
from dq_assets.spec import columns as c
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage import held
from dq_assets.storage.delta.damage import Damaged
from dq_assets.storage.delta.purge import purge
from dq_assets.storage.files import withdraw, write_durably
from dq_assets.storage.half_written_lines import WaitingLines
from dq_assets.storage.lake import MONITORS, Lake
from dq_assets.storage.rule_log import read_rulebook
from dq_assets.storage.staging import recover_commit


@dataclass
class Forgotten:
    forgotten: int = 0
    """Bronze rows and held lines."""
    tables: dict[str, int] = field(default_factory=dict)
    """The rows erased from each table and quarantine."""
    rebuilt: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    exports: list[str] = field(default_factory=list)
    """The files that `dq quarantine export --unmask` wrote with their values."""
    unfinished: dict[str, str] = field(default_factory=dict)
    """Why each table that may still have the values could not be rebuilt."""
    notes: list[str] = field(default_factory=list)


class _Erasure(BaseModel):
    bronze: str
    origins: list[int]
    generations: dict[str, int]
    """Of the tables to rebuild, as they were."""
    reason: str | None
    where: str


class _Journal(BaseModel):
    erasures: list[_Erasure] = []


def forget(
    run: Run, table: Table, where: str, reason: str | None, scrub_elsewhere: Callable[[Secrets], list[str]]
) -> Forgotten:
    """Also finishes any earlier erasure. `scrub_elsewhere` is for logs outside the lake, and gives notes."""
    verify_reason(reason, run)
    verify_traceable(run, table)
    refuse_before_handover(run)
    project, lake, tree = run.project, run.lake, parse_where(where)
    with ExitStack() as locks:
        locks.enter_context(lake.lock(MONITORS, on_wait=lambda: run.progress(table.name, "waiting for the monitors")))
        for one in reversed(project.stored):
            locks.enter_context(
                lake.lock(one.name, on_wait=lambda: run.progress(table.name, "waiting for another run"))
            )
            # An erasure removes the earlier files from which a recovery would restore rows.
            examine(run, one, with_logs=True).verify(one, Mend.REFRESH)
        file, journal = lake.erasure_file, _read_journal(lake)
        run.progress(table.name, "finding the rows")
        with looking_into(run, table) as quarantine:
            search = Search(run, quarantine.session, Lineage(run))
            scope, on_copies = with_copies(search, table, tree, find_scope(search, table, tree))
        fed = scope.fed
        built = [one for one in rebuilt_after(project, scope.lineage, fed) if lake.state(one.name).checkpoint.batch]
        rebuilt = built if len(scope.origins) else []
        result = Forgotten(len(scope.origins), scope.counts, [one.name for one in rebuilt], scope.files)
        result.exports = exports_with(run, scope)
        reason = reason and scope.secrets.mask(reason)
        bronze = [one for one in fed if one.kind is Kind.INGESTED]
        masked = {one.name: scrub_held(run, one, scope, reason) for one in (*bronze, *rebuilt)}
        result.notes += [*_notes(run, scope, masked), *on_copies]
        sensitive = quarantine.sensitive
        result.notes += [
            f'"{name}" is masked but not declared sensitive, so lines that did not parse were not searched for it.'
            for name in sorted(columns_in(tree))
            if name in sensitive and not sensitive.is_known(name)
        ]
        if run.is_dry:
            return result
        if scope.secrets:
            for one in project.stored:
                scrub_state(run, one, scope.secrets)
                if one.kind is Kind.INGESTED:
                    drop_finished_lines(lake, one)
                    WaitingLines(lake.root, one).mask(scope.secrets.mask)
            result.notes += scrub_elsewhere(scope.secrets)
        if len(scope.origins):
            scrub_monitors(run, [one.name for one in (*fed, *rebuilt)], scope.secrets)
        scrub_logs(run, scope)
        generations = {one.name: lake.state(one.name).checkpoint.generation for one in rebuilt}
        masked_where = redacted_sql(where, quarantine.sensitive, always=True)
        journal.erasures += [
            _Erasure(
                bronze=root, origins=scope.ids_in(root), generations=generations, reason=reason, where=masked_where
            )
            for root in scope.roots
        ]
        write_durably(file, journal.model_dump_json().encode())
        # All the rows go before any table is built again from what is left.
        changed = [_erase_rows(run, erasure) for erasure in journal.erasures]
        steps = zip(journal.erasures, changed, strict=True)
        journal.erasures = [erasure for erasure, tables in steps if not _finish(run, erasure, tables, result)]
        write_durably(file, journal.model_dump_json().encode()) if journal.erasures else withdraw(file)
    return result


def _read_journal(lake: Lake) -> _Journal:
    try:
        return _Journal.model_validate_json(lake.erasure_file.read_bytes()) if lake.is_erasing else _Journal()
    except ValidationError as error:
        raise Damaged(
            f"The file {lake.erasure_file}, which says what an unfinished dq forget has left to do, is damaged",
            "Delete it, run dq run --full-refresh, and then repeat that dq forget.",
        ) from error


def _erase_rows(run: Run, erasure: _Erasure) -> list[Table]:
    """Gives the tables whose earlier versions have to go. It can be done again."""
    fed = Lineage(run).fed_by([erasure.bronze])
    for table in fed:
        record_foreign_edits(run, table)
    for table in run.project.stored if erasure.origins else ():
        forget_partitions(run.lake, table)
    return [table for table in fed if _erase(run, table, erasure) or erasure.origins]


def _finish(run: Run, erasure: _Erasure, changed: list[Table], result: Forgotten) -> bool:
    """Whether nothing is left to do. Each step can be done again."""
    project, lake, lineage, is_done = run.project, run.lake, Lineage(run), True
    if erasure.bronze not in project.tables and erasure.origins and lake.open(erasure.bronze):
        result.unfinished[erasure.bronze] = "It has rows to erase, and is no longer declared. Declare it again."
        is_done = False
    fed = lineage.fed_by([erasure.bronze])
    # What the erased rows had replaced comes back. Where that cannot be done now, the next update does it.
    for table in project.with_streaming_descendants(one for one in fed if lineage.checkpoint(one.name).has_rows_due):
        if table.name not in erasure.generations:
            update_table(run, table, Request())
    # Those of its other bronze tables are among them, so that none is built from one that has yet to be.
    due = {*erasure.generations, *(one.name for one in rebuilt_after(project, lineage, fed))}
    for table in (one for one in project.stored if one.name in due):
        stored = lake.open(table.name)
        if table.name not in erasure.generations and not (stored and stored.hides_values and table not in fed):
            continue
        changed.append(table)
        if table.name not in erasure.generations:
            _erase(run, table, erasure.model_copy(update={"origins": []}))
        elif lake.state(table.name).checkpoint.generation == erasure.generations[table.name]:
            is_done &= _rebuild(run, table, erasure, result)
    for table in changed:
        record_quarantine_edits(run, table)
    for name in [
        *(name for table in changed for name in (table.name, table.quarantine_name, table.versions_name)),
        *QUOTING_LOGS,
        *PROFILES,
    ]:
        with lake.lock(name):
            if (snapshot := lake.open(name)) and (changed or name in QUOTING_LOGS):
                run.progress(name, "removing earlier versions")
                purge(lake.path(name), snapshot)
    return is_done


def _erase(run: Run, table: Table, erasure: _Erasure) -> bool:
    """Whether anything was rewritten. A table is too if its statistics or deletion vectors hide values."""
    start = Start(run, table, *recover_commit(run.lake, table), {})
    target, lineage = start.built, Lineage(run)
    origins = np.array([lineage.key(Origin(erasure.bronze, row_id)) for row_id in erasure.origins], np.int64)

    def are_erased(rows: pa.Table | pa.RecordBatch) -> np.ndarray:
        return np.isin(lineage.keys(table.name, rows), origins)

    if target is None:
        return False
    run.progress(table.name, "erasing")
    names = [
        *origin_columns(target.schema),
        *(one for one in target.schema.names if one.lower() in map(str.lower, table.keys)),
    ]
    ids = target.read(names) if len(origins) else None
    doomed = ids.filter(are_erased(ids)) if ids else None
    rows, quarantine = held.read(run.lake, table), run.lake.open(table.quarantine_name)
    staying = rows.filter(~are_erased(rows))
    rewrites_table = bool(doomed or target.hides_values)
    rewrites_held = staying.num_rows < rows.num_rows or bool(quarantine and quarantine.hides_values)
    deleted = start.earlier().versions
    deletes = deleted.read() if deleted else None
    staying_deletes = deletes.filter(~are_erased(deletes)) if deletes else None
    rewrites_deletes = bool(deleted and deletes and (len(staying_deletes or ()) < len(deletes) or deleted.hides_values))
    if not (rewrites_table or rewrites_held or rewrites_deletes):
        return False
    batch = Batch(start, "forget")
    if table.flows and not table.keeps_events and (doomed or rewrites_deletes):
        with start.session() as session:
            note_freed(batch, session, doomed or rows[:0], deletes.filter(are_erased(deletes)) if deletes else None)
    if rewrites_deletes:
        batch.attempt.add_versions([staying_deletes], are_all=True)
    if doomed:
        batch.counts.deleted = doomed.num_rows
        ids = {name: doomed[name] for name in doomed.column_names} | {c.ORIGIN_ROW_ID: origin_ids(doomed)}
        batch.log_rows(RowEvent("forgotten", pa.table(ids)))
    if rewrites_held:
        batch.attempt.rewrite(staying)
    details = {"where": erasure.where, "rows": batch.counts.deleted, "held_rows": rows.num_rows - staying.num_rows}
    batch.audit("forget", erasure.reason, details)
    # The table that is read must not be the handle that writes.
    before = run.lake.open(table.name)
    assert before is not None
    kept = (one.filter(~are_erased(one)) if doomed else one for one in before.scan())
    batch.commit_aside(kept if rewrites_table else None)
    recover_commit(run.lake, table)
    return True


def _rebuild(run: Run, table: Table, erasure: _Erasure, result: Forgotten) -> bool:
    outcome = update_table(
        run, table, Request(full_refresh=True, reason=f"dq forget: {erasure.reason}", is_by_user=False)
    )
    if outcome.error is None:
        result.notes += [f"{table.name}: {note}" for note in outcome.notes]
        result.rebuilt += [table.name] * (table.name not in result.rebuilt)
        return True
    result.rebuilt = [name for name in result.rebuilt if name != table.name]
    sensitive, stored = run.project.sensitive_in(table), run.lake.open(table.name)
    has_none = sensitive and stored and not any(name in sensitive for name in stored.schema.names)
    if has_none and table.kind is Kind.MATERIALIZED:
        result.notes.append(f"{table.name} has no sensitive column, and leaves the rows out when it next updates.")
        return True
    result.unfinished[table.name] = str(outcome.error)
    return False


def _notes(run: Run, scope: Scope, masked: dict[str, int]) -> Iterator[str]:
    for name, count in masked.items():
        if count and run.project.tables[name].kind is not Kind.MATERIALIZED:
            yield (
                f"Held rows that stay in {run.project.tables[name].quarantine_name}, with values of the erased rows "
                f"taken out: {count:,}. If they are the same person's, forget them by their {c.ROW_ID}."
            )
    yield from notes_on_messages(run, scope, masked)
    if scope.bystanders:
        yield (
            f"Rows that go although they do not match: {scope.bystanders:,}. They come from the same line of a file "
            "as one that does, or have its key."
        )
    for name in scope.other_sources:
        yield f"{name} has some of the same sensitive values, and keeps them. To erase those too: dq forget {name} ..."
    if scope.shared:
        places = ", ".join(scope.shared_in)
        yield f"Other rows have {scope.shared:,} of the same sensitive values, and keep them: {places}."
    conditions = {(one.name, one.condition) for one in read_rulebook(run.lake).entries if one.condition}
    if quoting := sorted({name for name, condition in conditions if scope.secrets.mask(condition) != condition}):
        yield f"system.rules keeps its conditions, and these rules quote an erased value: {', '.join(quoting)}."
    if others := [name for name in run.lake.names if name not in run.project.readable]:
        yield f"These tables are in the lake but not declared, and were not searched: {', '.join(others)}."
