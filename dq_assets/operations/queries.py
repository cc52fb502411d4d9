"""Reading the tables."""

import pandas as pd
import pyarrow as pa

from dq_assets.errors import ProjectError, suggest
from dq_assets.pipeline.queries import run_query
from dq_assets.pipeline.runs import Run
from dq_assets.rules.custom_checks import to_pandas
from dq_assets.spec.columns import ROW_ID
from dq_assets.sql.backticks import backticked


def read_table(run: Run, name: str) -> pd.DataFrame:
    known = run.project.readable
    if (name := run.project.qualified(name)) not in known:
        raise ProjectError(f'There is no table "{name}".', fix=suggest(name, known, "tables"), code="unknown_table")
    rows: pa.Table = run_query(run, f"SELECT * FROM {'.'.join(map(backticked, name.split('.')))}")
    return to_pandas(rows.sort_by(ROW_ID) if ROW_ID in rows.column_names else rows)
