"""What can be decided only with the whole batch in view: Pandera's own checks, and uniqueness."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.comparing import INTERNAL, mask_of, numbered, stored_rows
from dq_assets.engines.judging import Judged, verdict_column
from dq_assets.engines.layout import Layout
from dq_assets.engines.session import BATCH_ROWS, Session
from dq_assets.errors import own_traceback
from dq_assets.lake.delta import Snapshot
from dq_assets.spec.columns import SOURCE_ROW_ID
from dq_assets.spec.rules import Action, PanderaCheck, Rule, Unique
from dq_assets.spec.tables import Table

_UNIQUE_ROUNDS = 20


def judge_whole_batch(
    catalog: Catalog, table: Table, judged: Judged, layout: Layout, stored: Snapshot | None
) -> Judged:
    """Fills in the pending verdicts. `stored` has the rows that the batch will join."""
    if not judged.pending:
        return judged
    rows = catalog.session.spool(judged.schema, judged.batches)
    if SOURCE_ROW_ID in rows.column_names and not _ascends(rows[SOURCE_ROW_ID]):
        rows = rows.sort_by(SOURCE_ROW_ID)
    failures = {}
    tests = {at: judged.rules[at].test for at in judged.pending if rows.num_rows}
    for at, test in tests.items():
        if isinstance(test, PanderaCheck):
            passed, failure = _in_pandera(catalog, table, test, rows)
            rows = _with_verdict(rows, at, passed)
            if failure:
                failures[at] = failure
    unique = {at: test.columns for at, test in tests.items() if isinstance(test, Unique)}
    keys = [layout.spelling(key) for key in table.keys]
    for at, passed in _uniqueness(catalog.session, rows, judged.rules, unique, keys, stored).items():
        rows = _with_verdict(rows, at, passed)
    return replace(judged, batches=rows.to_batches(BATCH_ROWS), pending=(), batch_failures=failures)


def _in_pandera(catalog: Catalog, table: Table, test: PanderaCheck, rows: pa.Table) -> tuple[pa.Array, str | None]:
    from dq_assets.rules.custom_checks import run_check

    try:
        judgement = run_check(test, rows, table.columns or (), catalog.session.timezone)
    except Exception as error:
        trace = own_traceback(error, catalog.project.root, catalog.session.discreet)
        return pa.repeat(False, rows.num_rows), f"The check raised an error.\n{trace}"
    return judgement.passed, "The check gave one verdict for the whole batch." if judgement.whole_batch else None


def _uniqueness(
    session: Session,
    rows: pa.Table,
    rules: Sequence[Rule],
    unique: Mapping[int, Sequence[str]],
    keys: list[str],
    stored: Snapshot | None,
) -> dict[int, pa.Array]:
    """A row that one unique rule stops takes no value from another, so they are judged until they agree."""
    stopping = [at for at, rule in enumerate(rules) if rule.action is not Action.WARN]
    others = reduce(pc.and_, [rows[verdict_column(at)] for at in stopping], pa.repeat(True, rows.num_rows))

    def judge(earlier: dict[int, pa.Array]) -> dict[int, pa.Array]:
        written = reduce(pc.and_, [earlier[at] for at in stopping if at in earlier], others)
        return {at: _is_first(session, rows, written, columns, keys, stored) for at, columns in unique.items()}

    cautious = verdicts = judge({})
    for _ in range(_UNIQUE_ROUNDS if len(unique) > 1 else 0):
        earlier, verdicts = verdicts, judge(verdicts)
        if verdicts == earlier:
            return verdicts
    return cautious


def _is_first(
    session: Session,
    rows: pa.Table,
    written: pa.Array,
    columns: Sequence[str],
    keys: list[str],
    stored: Snapshot | None,
) -> pa.Array:
    """A value is taken once a row that has it is written. A later version of that same row may repeat it."""
    compared = pa.table([_nan_as_null(rows[name]) for name in columns], list(columns))
    for at, name in enumerate(keys):
        compared = compared.append_column(name if name not in columns else f"_dq_key_{at}", rows[name])
    values = [f"c{at}" for at in range(len(columns))]
    key = [f"c{at}" for at in range(len(columns), compared.num_columns)]
    is_written, position = f"c{compared.num_columns}", f"c{compared.num_columns + 1}"
    batch = numbered(session, compared.append_column("_dq_written", written))
    has_value = " OR ".join(f"s.{column} IS NOT NULL" for column in values)
    owner = f"row({', '.join(key or [position])})"
    window = f"OVER (PARTITION BY {', '.join(values)})"
    sql = (
        f"SELECT {position} FROM {batch} s WHERE {has_value} "
        f"QUALIFY min({position}) FILTER ({is_written}) {window} < {position} "
        f"AND arg_min({owner}, {position}) FILTER ({is_written}) {window} IS DISTINCT FROM {owner}"
    )
    if stored:
        table = stored_rows(session, stored, compared, [*columns, *keys])
        same = " AND ".join(f"s.{column} IS NOT DISTINCT FROM t.{column}" for column in values)
        other_row = " OR ".join(f"s.{column} IS DISTINCT FROM t.{column}" for column in key) or "true"
        sql += f" UNION ALL SELECT s.{position} FROM {batch} s"
        sql += f" SEMI JOIN {table} t ON {same} AND ({other_row}) WHERE {has_value}"
    return pc.invert(mask_of(rows.num_rows, session.read(sql, INTERNAL).column(0)))


def _nan_as_null(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def _ascends(ids: pa.ChunkedArray) -> bool:
    return bool(np.all(np.diff(ids.to_numpy()) >= 0))


def _with_verdict(rows: pa.Table, at: int, passed: pa.Array) -> pa.Table:
    return rows.set_column(rows.column_names.index(verdict_column(at)), verdict_column(at), passed)
