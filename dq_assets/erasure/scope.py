"""All that an erasure will touch, worked out before it touches any."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from dq_assets.audit.search import Search
from dq_assets.engines.duckdb.repairs import as_texts, own_columns
from dq_assets.engines.duckdb.selection import columns_in, matching
from dq_assets.engines.duckdb.session import Session
from dq_assets.errors import ProjectError
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.runs import Run
from dq_assets.quarantine.masking import Secrets
from dq_assets.quarantine.selection import Quarantine
from dq_assets.sources.history import read_history
from dq_assets.spec import columns as c
from dq_assets.spec.places import place_at
from dq_assets.spec.project import Project
from dq_assets.spec.tables import Kind, Table
from dq_assets.storage import held
from dq_assets.storage.system_tables import (
    ALERTS,
    AUDIT_LOG,
    DRIFT_METRICS,
    EVENT_LOG,
    FILES,
    INCIDENTS,
    PROFILE_METRICS,
    RULES,
    TABLE_RESULTS,
)

QUOTING_LOGS = (ALERTS, AUDIT_LOG, EVENT_LOG, FILES, INCIDENTS, RULES, TABLE_RESULTS)
PROFILES = (PROFILE_METRICS, DRIFT_METRICS)


@dataclass(frozen=True)
class Scope:
    lineage: Lineage
    roots: list[str]
    """The bronze tables that the rows come from."""
    fed: list[Table]
    """Those, and all that have rows from them."""
    origins: np.ndarray
    """As the keys of `lineage`."""
    counts: dict[str, int]
    """The rows to erase, by the name of a table or a quarantine."""
    secrets: Secrets
    """Their sensitive values, and any other text that no other row has."""
    theirs_alone: frozenset[str]
    """Their sensitive values that no other row has."""
    shared: int
    """How many of their sensitive values other rows have too."""
    shared_in: list[str]
    """The columns in which they do, with their tables."""
    files: list[str]
    bystanders: int
    """Rows of the named table that go although they do not match."""
    other_sources: list[str]
    """The other ingested tables that have one of `theirs_alone`."""
    sought_alone: frozenset[str]
    """The values by which they were sought in masked columns, if no other row has them."""
    texts_alone: frozenset[str]
    """Their other texts that no other row has."""

    def has(self, table: Table, rows: pa.Table) -> np.ndarray:
        """Whether each of a table's rows, or of its quarantine's, is to go."""
        return np.isin(self.lineage.keys(table.name, rows), self.origins if table in self.fed else [])

    def ids_in(self, root: str) -> list[int]:
        """The origins in one of its `roots`. Those that are in no bronze table count for each."""
        origins = (self.lineage.origin(key, root) for key in self.origins.tolist())
        return [origin.row_id for origin in origins if origin.table == root]


def find_scope(search: Search, table: Table, where: exp.Expr) -> Scope:
    lineage, sensitive = search.lineage, search.run.project.sensitive_in(table)
    origins = search.with_other_versions(table, where, search.anywhere(table, where))
    if any(map(sensitive.is_known, columns_in(where))):
        origins = np.union1d(origins, search.lines_with(table, where))
    origins = origins[origins != 0]
    # A row that is from no bronze table may have begun at any table above.
    is_traced = len(origins) and origins.min() > 0
    roots = (
        sorted({lineage.origin(key, "").table for key in origins.tolist()}) if is_traced else lineage.roots(table.name)
    )
    return scope_of(search, table, where, origins, roots)


def scope_of(search: Search, table: Table, where: exp.Expr, origins: np.ndarray, roots: list[str]) -> Scope:
    run, session, lineage, project = search.run, search.session, search.lineage, search.run.project
    fed, sensitive = lineage.fed_by(roots), project.sensitive_in(table)
    counts, bystanders = dict[str, int](), 0
    private, other, files = set[str](), set[str](), set[str]()
    for one, name, rows, is_copy in all_rows(run, session, fed) if len(origins) else ():
        if not (rows := rows.filter(np.isin(lineage.keys(one.name, rows), origins))).num_rows:
            continue
        _refuse_untraced(project, lineage, one, rows)
        counts[name] = counts.get(name, 0) + rows.num_rows * (not is_copy)
        if name == table.name and columns_in(where) <= set(map(str.lower, rows.column_names)):
            bystanders += int(np.sum(~matching(session, rows, where)))
        files.update(pc.unique(rows[c.SOURCE_FILE]).drop_null().to_pylist())
        for column, texts in texts_of(run, session, one, rows):
            is_private = project.sensitive_in(one).is_known(column)
            (private if is_private else other).update(pc.unique(texts).drop_null().to_pylist())
    tests = [test for test in where.find_all(exp.Predicate) if any(name in sensitive for name in columns_in(test))]
    asked = {literal.name for test in tests for literal in test.find_all(exp.Literal) if literal.is_string}
    common, sought = set[str](), pa.array(private | other | asked, pa.string())
    shared_in = dict[str, None]()
    for one, name, rows, _ in all_rows(run, session, fed) if len(sought) else ():
        for column, texts in texts_of(
            run, session, one, rows.filter(np.isin(lineage.keys(one.name, rows), origins, invert=True))
        ):
            common.update(found := pc.unique(texts.filter(pc.is_in(texts, sought))).to_pylist())
            if private.intersection(found):
                shared_in[f"{column} of {name}"] = None
    secrets = Secrets(private | ((other | asked) - common))
    alone = Secrets(private - common).values
    shared, others = len(private & common), _others_with(run, roots, alone)
    landed = sorted({path for bronze in fed if bronze.kind is Kind.INGESTED for path in _landed(run, bronze, files)})
    return Scope(
        lineage,
        roots,
        fed,
        origins,
        counts,
        secrets,
        alone,
        shared,
        [*shared_in],
        landed,
        bystanders,
        others,
        frozenset(asked - common),
        frozenset(other - common),
    )


def _refuse_untraced(project: Project, lineage: Lineage, table: Table, rows: pa.Table) -> None:
    """A flow that reads whole inputs keeps no trace of which of their rows gave these, and would give them again."""
    checkpoint = lineage.checkpoint(table.name)
    # A row that a full refresh no longer got is closed, and can then be erased.
    rows = rows.filter(pc.field(c.STATUS) == "open") if c.STATUS in rows.column_names else rows
    for label, flow in checkpoint.flows.items():
        is_untraced = not (flow.source or flow.is_removed)
        if is_untraced and held.of_flow(held.with_labels(rows, checkpoint.unlabelled), label).any():
            inputs = [name for name in flow.side_inputs if name in project.tables]
            first = f"Erase them in {' and '.join(inputs)} first" if inputs else "Take them out of its query"
            if not flow.once:
                raise ProjectError(
                    f"Some of the rows are computed by {table.name} from whole tables, and have no one bronze row. "
                    "Nothing was erased.",
                    fix=f"Erase them in {' and '.join(inputs)}, which also builds {table.name} again.",
                )
            raise ProjectError(
                f'Some of the rows are from the flow "{label}" of {table.name}, which cannot trace them to a bronze '
                "row, and would give them again in a full refresh. Nothing was erased.",
                fix=f"{first}, run dq run {table.name} --full-refresh, and then repeat this.",
            )


def rebuilt_after(project: Project, lineage: Lineage, fed: Sequence[Table]) -> list[Table]:
    """The tables that may have values of erased rows under no id of theirs.

    These are views, tables that join the rows in, and tables whose rows are worked out from several events.
    """
    changed, rebuilt = {*QUOTING_LOGS, *PROFILES}, list[Table]()
    for table in project.stored:
        stored = [
            name for one in lineage.checkpoint(table.name).flows.values() if one.has_run for name in one.side_inputs
        ]
        whole = (
            [*stored, *(name for flow in table.flows for name in flow.side_inputs)] if table.flows else table.queried
        )
        follows = any(one.name in lineage.sources(table.name) for one in rebuilt)
        reads_them = changed.intersection(project.inputs(whole)) and not table.copying
        if follows or (table.keeps_events and table in fed) or reads_them:
            rebuilt.append(table)
        if table in fed or table in rebuilt:
            changed |= {table.name, table.quarantine_name}
    return rebuilt


def all_rows(run: Run, session: Session, tables: Sequence[Table]) -> Iterator[tuple[Table, str, pa.Table, bool]]:
    """With the name of where each part is stored, and whether it is a repaired copy of another part."""
    for table in tables:
        snapshot, quarantine = run.lake.open(table.name), Quarantine(run, table, session)
        yield from ((table, table.name, pa.table(rows), False) for rows in (snapshot.scan() if snapshot else ()))
        rows = quarantine.read(None)
        yield table, table.quarantine_name, rows, False
        yield table, table.quarantine_name, quarantine.repaired(rows.filter(rows[c.REPAIRS].is_valid())), True


def texts_of(run: Run, session: Session, table: Table, rows: pa.Table) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """The columns that are text or sensitive. Of a held row, all, for any may have text that did not cast."""
    sensitive, is_held = run.project.sensitive_in(table), c.RAW in rows.column_names
    names = [
        name
        for name in own_columns(rows.schema)
        if is_held or sensitive.is_known(name) or rows[name].type == pa.string()
    ]
    if not rows.num_rows:
        return
    are_lines = not is_held or Quarantine(run, table, session).has_lines
    given = rows if is_held else rows.append_column(c.RAW, pa.nulls(rows.num_rows, pa.string()))
    converted = as_texts(session, given, [n for n in names if is_held or rows[n].type != pa.string()], are_lines)
    yield from ((name, (converted if name in converted.column_names else rows)[name]) for name in names)
    if is_held and are_lines:
        yield c.RAW, rows[c.RAW]


def _others_with(run: Run, roots: Sequence[str], values: frozenset[str]) -> list[str]:
    found, sought = [], pa.array([value.lower() for value in values], pa.string())
    for table in (one for one in run.project.stored if one.kind is Kind.INGESTED and one.name not in roots and values):
        snapshot, sensitive = run.lake.open(table.name), run.project.sensitive_in(table)
        names = [f.name for f in (snapshot.schema if snapshot else ()) if f.name in sensitive and f.type == pa.string()]
        texts = (column for rows in (snapshot.scan(names) if snapshot and names else ()) for column in rows.columns)
        if any(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column)), sought).true_count for column in texts):
            found.append(table.name)
    return found


def _landed(run: Run, bronze: Table, loaded_as: set[str]) -> list[str]:
    """The files that are still there, under those names or moved, grown or sent again under others."""
    history = read_history(run.lake, bronze, run.lake.state(bronze.name).checkpoint.generation)
    origins = {load.origin for load in history.in_order if load.path in loaded_as}
    contents = {load.sha256 for load in history.in_order if load.origin in origins}
    paths = loaded_as | {path for path, record in history.latest.items() if record.sha256 in contents}
    return sorted(path for path in paths if place_at(run.project.root, path).exists())
