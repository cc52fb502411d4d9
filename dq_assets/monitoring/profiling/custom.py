"""A user's own metrics, in Spark SQL."""

from collections.abc import Sequence

import pyarrow as pa

from dq_assets.engines.catalog import Catalog, Output, Rows
from dq_assets.engines.duckdb.session import Session
from dq_assets.spec.monitors import Monitor
from dq_assets.spec.project import Project
from dq_assets.spec.types import is_number, sql_name
from dq_assets.sql.parse.parser import Subject

_NAME = "profiled.rows"


def metric_output(
    session: Session, project: Project, monitor: Monitor, name: str, rows: pa.Table, keys: Sequence[str]
) -> Output:
    """The keys and then the metric, for each group of the rows."""
    subject, listed = Subject(f'The metric "{name}" of {monitor.table}', monitor.location), ", ".join(keys)
    grouped = f" GROUP BY {listed}" if keys else ""
    sql = f"SELECT {listed}{', ' * bool(keys)}({monitor.metrics[name]}\n) AS _dq_metric FROM {_NAME}{grouped}"
    output = Catalog(session, project, {_NAME: Rows.in_memory(rows)}).query(sql, subject)
    if not is_number(dtype := output.schema.types[-1]) and dtype != pa.bool_():
        raise subject.error(f"gives a {sql_name(dtype)}.", fix="Make it a number.")
    return output


def metric_values(session: Session, output: Output) -> dict[tuple[object, ...], float | None]:
    *keys, value = (f"c{at}" for at in range(len(output.schema)))
    sql = f"SELECT {', '.join([*keys, f'CAST({value} AS DOUBLE)'])} FROM ({output.sql})"
    rows = zip(*(column.to_pylist() for column in session.read(sql, output.subject).columns), strict=True)
    return {row[:-1]: row[-1] for row in rows}
