"""Which rules hold, which held at a time or for a batch, and how they came to."""

from dataclasses import replace
from datetime import datetime

from dq_assets.declare.names import read_tag
from dq_assets.errors import ProjectError, StorageError, suggest
from dq_assets.pipeline.queries import recover_commits
from dq_assets.pipeline.rules.history import of_tables_gone, unrecorded
from dq_assets.pipeline.runs import Run
from dq_assets.storage.rule_log import TAG, Entry, Rulebook, RuleSet, read_rulebook
from dq_assets.storage.system_tables import LEDGER


def pending(run: Run) -> list[Entry]:
    """What has changed in code, and goes on record with each table's next update."""
    book, tables = read_rulebook(run.lake), run.project.ruled
    changes = [entry for table in tables for entry in unrecorded(run.project, book, table, run.lake.open(table.name))]
    return [*of_tables_gone(run.project, book), *changes]


def rules_at(
    run: Run, table: str | None = None, tag: str | None = None, moment: datetime | None = None, batch: int | None = None
) -> list[Entry]:
    """A tag's rule comes once for each table that takes it up. Those that are not on record yet have version 0."""
    book = read_rulebook(run.lake)
    table = table and table_named(run, book, table)
    if batch is not None:
        if not table or moment:
            raise ProjectError("--batch needs --table, and stands in place of --as-of.")
        book = _as_for_batch(run, book, table, batch)
    else:
        book = book.as_of(moment) if moment else Rulebook((*book.entries, *pending(run)))
    takers = [entry for entry in book.in_force.values() if entry.kind == TAG]
    rules = []
    for entry in book.in_force.values():
        if entry.kind != TAG:
            takings = [one for one in takers if one.tag == entry.tag]
            rules += [_through(entry, taking) for taking in takings] or [entry]
    wanted = [one for one in rules if table in (None, one.table_name) and (tag is None or one.tag == read_tag(tag))]
    return sorted(wanted, key=lambda one: (one.table_name is None, one.table_name or "", one.is_stored))


def changes_of(run: Run, name: str | None = None, table: str | None = None, tag: str | None = None) -> list[Entry]:
    """Oldest first. A table's include those of each tag until it gave that up."""
    book = read_rulebook(run.lake)
    entries = [one for one in book.entries if tag is None or one.tag == read_tag(tag)]
    if table is not None:
        table = table_named(run, book, table)
        takings = (one for one in book.entries if one.kind == TAG and one.table_name == table)
        until = {one.tag: one.version if one.change == "retired" else book.version for one in takings}
        entries = [
            one
            for one in entries
            if one.table_name == table or (one.is_stored and one.version <= until.get(one.tag, 0))
        ]
    known = [one.name for one in (*book.entries, *pending(run))] if name is not None else []
    if name is not None and name not in known:
        raise ProjectError(f'No rule has ever been named "{name}".', fix=suggest(name, known, "rules"))
    return [one for one in entries if name in (None, one.name)]


def table_named(run: Run, book: Rulebook, name: str) -> str:
    """An auditor may ask for one that is no longer declared."""
    return name.lower() if any(one.table_name == name.lower() for one in book.entries) else run.project.find(name).name


def _through(entry: Entry, taking: Entry) -> Entry:
    """It has judged the table since the later of the two."""
    return replace(entry, table_name=taking.table_name, timestamp=max(entry.timestamp, taking.timestamp))


def _as_for_batch(run: Run, book: Rulebook, table: str, batch: int) -> Rulebook:
    recover_commits(run)
    lines = run.lake.read_system(LEDGER, table, ["batch", "kind", "rules_version", "rule_set"]).to_pylist()
    line = next((line for line in lines if line["batch"] == batch), None)
    if line is None:
        last = max((line["batch"] for line in lines), default=0)
        raise ProjectError(f"{table} has no batch {batch}. {f'Its last is {last}' if last else 'It has none yet'}.")
    if line["rules_version"] is None:
        raise ProjectError(
            f"Batch {batch} of {table}, of the kind {line['kind']}, names no rule set: no rule judged it, or it is "
            "older than system.rules. system.expectation_metrics has the names and counts of any that did."
        )
    book = book.at_version(line["rules_version"])
    if book.rule_set(table) != RuleSet(line["rule_set"], line["rules_version"]):
        raise StorageError(
            f"system.rules no longer has the rules of batch {batch} of {table}, as after a partial restore. "
            "system.expectation_metrics has their names and actions."
        )
    return book
