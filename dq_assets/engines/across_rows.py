"""What can be decided only with the whole batch in view: Pandera's own checks, uniqueness and keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dq_assets.engines.catalog import Catalog
from dq_assets.engines.judging import Judged, verdict_column
from dq_assets.engines.layout import Layout
from dq_assets.engines.session import BATCH_ROWS, Session
from dq_assets.errors import own_traceback
from dq_assets.lake.delta import Snapshot, quoted
from dq_assets.sparksql.parsing import Subject
from dq_assets.spec.columns import SOURCE_ROW_ID
from dq_assets.spec.rules import Action, PanderaCheck, Unique
from dq_assets.spec.tables import Table
from dq_assets.spec.values import conform

_INTERNAL = Subject("A query across the batch's rows", None)


@dataclass(frozen=True)
class Winners:
    mask: pa.Array
    """For each row, whether it is the one that its key keeps."""
    replaced: int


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
    blocking = [rows[verdict_column(at)] for at, rule in enumerate(judged.rules) if rule.action is not Action.WARN]
    written = reduce(pc.and_, blocking, pa.repeat(True, rows.num_rows))
    keys = [layout.spelling(key) for key in table.keys]
    for at, test in tests.items():
        if isinstance(test, Unique):
            rows = _with_verdict(rows, at, _is_first(catalog.session, rows, written, test.columns, keys, stored))
    return replace(judged, batches=rows.to_batches(BATCH_ROWS), pending=(), batch_failures=failures)


def choose_winners(
    session: Session, rows: pa.Table, keys: list[str], sequence: str | None, stored: Snapshot | None
) -> Winners:
    """One row a key, among the batch and the table: the highest sequence, then the latest arrival."""
    columns = [*keys, *([sequence] if sequence else []), SOURCE_ROW_ID]
    key = [f"c{at}" for at in range(len(keys))]
    rank = [f"c{at}" for at in range(len(keys), len(columns))]
    position = f"c{len(columns)}"
    best = (
        f"SELECT * FROM {_numbered(session, rows.select(columns))} QUALIFY row_number() OVER "
        f"(PARTITION BY {', '.join(key)} ORDER BY {', '.join(f'{c} DESC' for c in [*rank, position])}) = 1"
    )
    sql = f"SELECT {position}, false FROM ({best})"
    if stored and rows.num_rows:
        table = _stored_rows(session, stored, rows.select(columns))
        newer = "false"
        for column in reversed(rank):
            newer = f"(t.{column} > s.{column} OR (t.{column} = s.{column} AND {newer}))"
        sql = (
            f"SELECT s.{position}, t.c0 IS NOT NULL FROM ({best}) s LEFT JOIN {table} t "
            f"ON {' AND '.join(f's.{c} = t.{c}' for c in key)} WHERE {newer} IS NOT TRUE"
        )
    positions, replaces = session.read(sql, _INTERNAL).columns
    return Winners(_mask(rows.num_rows, positions), int(pc.sum(replaces).as_py() or 0))


def _in_pandera(catalog: Catalog, table: Table, test: PanderaCheck, rows: pa.Table) -> tuple[pa.Array, str | None]:
    from dq_assets.rules.custom_checks import run_check

    try:
        judgement = run_check(test, rows, table.columns or (), catalog.session.timezone)
    except Exception as error:
        return pa.repeat(
            False, rows.num_rows
        ), f"The check raised an error.\n{own_traceback(error, catalog.project.root)}"
    return judgement.passed, "The check gave one verdict for the whole batch." if judgement.whole_batch else None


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
    batch = _numbered(session, compared.append_column("_dq_written", written))
    has_value = " OR ".join(f"s.{column} IS NOT NULL" for column in values)
    owner = f"row({', '.join(key or [position])})"
    window = f"OVER (PARTITION BY {', '.join(values)})"
    sql = (
        f"SELECT {position} FROM {batch} s WHERE {has_value} "
        f"QUALIFY min({position}) FILTER ({is_written}) {window} < {position} "
        f"AND arg_min({owner}, {position}) FILTER ({is_written}) {window} IS DISTINCT FROM {owner}"
    )
    if stored:
        table = _stored_rows(session, stored, compared, [*columns, *keys])
        same = " AND ".join(f"s.{column} IS NOT DISTINCT FROM t.{column}" for column in values)
        other_row = " OR ".join(f"s.{column} IS DISTINCT FROM t.{column}" for column in key) or "true"
        sql += f" UNION ALL SELECT s.{position} FROM {batch} s"
        sql += f" SEMI JOIN {table} t ON {same} AND ({other_row}) WHERE {has_value}"
    return pc.invert(_mask(rows.num_rows, session.read(sql, _INTERNAL).column(0)))


def _stored_rows(session: Session, stored: Snapshot, like: pa.Table, names: Sequence[str] | None = None) -> str:
    """The table's values for these columns, from only the files whose range of the first overlaps the batch's."""
    own = {field.name.lower(): field for field in stored.schema}
    wanted = [
        own.get(name.lower(), like.field(at).with_name(name)) for at, name in enumerate(names or like.column_names)
    ]
    present = (
        list(dict.fromkeys(field.name for field in wanted if field.name.lower() in own)) or stored.schema.names[:1]
    )
    schema = pa.schema(wanted)
    first = like.column(0)
    comparable = wanted[0].name.lower() in own and wanted[0].type == first.type and not first.null_count
    where = _range_of(wanted[0].name, first) if comparable else None
    return session.register(schema, lambda: (conform(batch, schema) for batch in stored.scan(present, where)))


def _range_of(name: str, values: pa.ChunkedArray) -> str | None:
    if not (pa.types.is_integer(values.type) or values.type == pa.string()):
        return None
    low, high = pc.min_max(values).as_py().values()
    if not all(re.fullmatch(r"[\w .:-]{1,30}", str(bound), re.ASCII) for bound in (low, high)):
        return None
    return f"{quoted(name)} >= {low!r} AND {quoted(name)} <= {high!r}"


def _nan_as_null(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def _numbered(session: Session, rows: pa.Table) -> str:
    return session.register_table(rows.append_column("_dq_position", pa.array(np.arange(rows.num_rows))))


def _mask(length: int, positions: pa.ChunkedArray) -> pa.Array:
    mask = np.zeros(length, dtype=bool)
    mask[positions.to_numpy()] = True
    return pa.array(mask)


def _ascends(ids: pa.ChunkedArray) -> bool:
    return bool(np.all(np.diff(ids.to_numpy()) >= 0))


def _with_verdict(rows: pa.Table, at: int, passed: pa.Array) -> pa.Table:
    return rows.set_column(rows.column_names.index(verdict_column(at)), verdict_column(at), passed)
