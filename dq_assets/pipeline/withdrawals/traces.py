"""What a table, its versions and its quarantine have that came from some source rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from dq_assets.engines.split import id_columns
from dq_assets.pipeline.start import Start
from dq_assets.spec import columns as c
from dq_assets.spec.rules import Action
from dq_assets.storage import held
from dq_assets.storage.delta.row_ids import are_in, ranges_around
from dq_assets.storage.delta.table import Snapshot
from dq_assets.storage.id_sets import IdSet
from dq_assets.storage.staging import LIVE_ROWS

Sources = Mapping[str, IdSet]
"""By flow, ids in its source."""
NO_ROWS = held.HELD.empty_table().select(c.IDS)


def rows_from(
    start: Start, stored: Snapshot | None, sources: Sources, columns: Sequence[str] = (), where: str = "true"
) -> pa.Table:
    """With their ids, their labels, and those of these columns that they have."""
    wanted = {name.lower() for name in (*c.IDS, *c.LABELS, *columns)}
    if stored is None or c.SOURCE_ROW_ID not in stored.schema.names:
        return NO_ROWS
    schema = stored.select([name for name in stored.schema.names if name.lower() in wanted])
    near = ranges_around(IdSet.union(sources.values()), c.SOURCE_ROW_ID)
    found = stored.scan(schema.names, f"({near}) AND {where}") if any(sources.values()) else ()
    return pa.Table.from_batches([rows.filter(are_from(start, pa.table(rows), sources)) for rows in found], schema)


def are_from(start: Start, rows: pa.Table, sources: Sources) -> np.ndarray:
    rows, found = held.with_labels(rows, start.state.checkpoint.unlabelled), np.zeros(rows.num_rows, bool)
    for flow, ids in sources.items():
        found |= held.of_flow(rows, flow) & are_in(rows, ids, c.SOURCE_ROW_ID)
    return found


def sources_of(start: Start, rows: pa.Table, flow: str) -> IdSet:
    """Those of the rows that are of that flow."""
    own = held.of_flow(held.with_labels(rows, start.state.checkpoint.unlabelled), flow)
    return IdSet.of(rows[c.SOURCE_ROW_ID].filter(own).drop_null().to_numpy())


def stopped_by(start: Start, flow: str, rules: Collection[str]) -> IdSet:
    """The source rows of those that are held for one of these rules, or may have been dropped for one."""
    if not rules:
        return IdSet()
    waiting = held.open_rows(start.run.lake, start.table, [*c.IDS, *c.LABELS, c.FAILED_RULES])
    waiting = waiting if start.state.checkpoint.unlabelled else waiting.drop_columns(list(c.LABELS))
    parts, versions = [waiting.filter(held.failed_rule(waiting, rule)) for rule in rules], start.earlier().versions
    drops = any(rule.action is Action.DROP for rule in start.table.rules if rule.name in rules)
    if drops and versions and c.FATE in versions.schema.names:
        parts.append(versions.read(id_columns(versions.schema).names, f"{c.FATE} = '{c.DROPPED}'"))
    return IdSet.union(sources_of(start, part, flow) for part in parts)


def yielded(start: Start, flow: str, ids: IdSet) -> Iterator[np.ndarray]:
    """The source row of each row that the flow's query gave for these. First those that passed, then the others."""
    table, earlier, sources = start.table, start.earlier(), {flow: ids}
    versions = rows_from(start, earlier.versions, sources, [c.FATE])
    has_passed = np.ones(versions.num_rows, bool)
    if c.FATE in versions.column_names:
        has_passed = np.isin(versions[c.FATE].to_numpy(), [c.DROPPED, c.HELD], invert=True)
    written = [] if table.keeps_events else [rows_from(start, earlier.rows, sources)]
    statuses = f"({LIVE_ROWS} OR {c.STATUS} = 'superseded')" if table.is_from_snapshots else LIVE_ROWS
    waiting = rows_from(start, start.run.lake.open(table.quarantine_name), sources, where=statuses)
    for parts in ([*written, versions.filter(has_passed)], [waiting, versions.filter(~has_passed)]):
        yield np.concatenate([part[c.SOURCE_ROW_ID].to_numpy() for part in parts])
