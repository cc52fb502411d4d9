"""Computing a batch once, and giving each of its rows a position in order of arrival."""

import numpy as np
import pyarrow as pa

from dq_assets.engines.spark.session import Cluster, Frame, listed
from dq_assets.engines.verdicts import Judged
from dq_assets.spec.columns import ARRIVAL, POSITION, ROW_ID

_WORKING = [pa.field(ARRIVAL, pa.int64()), pa.field(POSITION, pa.int64())]
_BUCKET = 1 << 20


def computed(cluster: Cluster, judged: Judged) -> Frame:
    """Its positions only order the rows of one arrival. In Sail, two tasks may give the same."""
    sql = f"SELECT *, monotonically_increasing_id() AS {POSITION} FROM ({judged.sql})"
    return cluster.save(sql, with_positions(judged.schema), judged.subject)


def with_positions(schema: pa.Schema) -> pa.Schema:
    return pa.schema([*schema, *_WORKING])


def shifted(cluster: Cluster, rows: Frame, shift: int) -> Frame:
    """Where no two rows have the same arrival."""
    own = _own(rows)
    return _with_ids(cluster, f"SELECT {listed(own)}, {ARRIVAL} + {shift}L AS {POSITION} FROM {rows.name}", own, rows)


def in_order(cluster: Cluster, rows: Frame, first: int, are_ids: bool) -> Frame:
    """From `first` on, with no gap. Each bucket of arrivals is sorted apart, so that no one task has all the rows."""
    bucket, own = f"coalesce({ARRIVAL}, 0) DIV {_BUCKET}", _own(rows)
    sizes = cluster.read(f"SELECT {bucket} AS _dq_bucket, count(*) AS n FROM {rows.name} GROUP BY 1").sort_by(
        "_dq_bucket"
    )
    counts = sizes["n"].to_numpy()
    starts = cluster.lend(sizes.select([0]).append_column("_dq_start", pa.array(first + np.cumsum(counts) - counts)))
    place = f"_dq_start - 1 + row_number() OVER (PARTITION BY _dq_bucket ORDER BY {ARRIVAL}, {POSITION})"
    joined = f"{rows.name} JOIN {starts} ON _dq_bucket = {bucket}"
    sql = f"SELECT {listed(own)}, CAST({place} AS BIGINT) AS {POSITION} FROM {joined}"
    saved = cluster.save(sql, own.append(_WORKING[1]))
    return _with_ids(cluster, f"SELECT * FROM {saved.name}", own, saved) if are_ids else saved


def _own(rows: Frame) -> pa.Schema:
    return pa.schema([field for field in rows.schema if field not in _WORKING])


def _with_ids(cluster: Cluster, sql: str, own: pa.Schema, rows: Frame) -> Frame:
    schema = pa.schema([*own, _WORKING[1], (ROW_ID, pa.int64())])
    return Frame(cluster.view(f"SELECT *, {POSITION} AS {ROW_ID} FROM ({sql})"), schema, rows.count)
