"""The least that our libraries can do: scan, judge, filter and write the good rows, with their lineage.

It plans nothing, counts no rule, and writes no quarantine or ledger. Arguments: the table of orders, and a new one.
"""

import json
import sys
import time
from functools import reduce
from pathlib import Path

import pandas  # noqa: F401  pyarrow would import it in the middle of the work.
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.orders import RULES, SCHEMA
from dq_assets.engines.duckdb.session import Session
from dq_assets.spec.types import with_views
from dq_assets.spec.values import most_of
from dq_assets.sql.parse.parser import Subject
from dq_assets.storage.delta.table import Snapshot

COLUMNS = [*(column.split()[0] for column in SCHEMA.split(",")), "_source_file", "_row_id"]
CONDITIONS = [rule.replace("RLIKE", "~").replace("TIMESTAMP", "TIMESTAMPTZ") for rule in RULES.values()]


def good_rows():
    for rows in session.stream(query, Subject("The rules", None)):
        passed = reduce(pc.and_, rows.columns[len(COLUMNS) :])
        good = most_of(rows.select(COLUMNS), passed).columns
        yield pa.RecordBatch.from_arrays([*good, good[-1], good[-1]], schema.names)


started, bronze = time.perf_counter(), Snapshot.open(Path(sys.argv[1]))
schema = pa.schema([*bronze.select(COLUMNS), ("_source_row_id", pa.int64()), ("_origin_row_id", pa.int64())])
with Session("UTC") as session:
    orders = session.register(with_views(bronze.select(COLUMNS)), lambda: bronze.scan_for_sql(COLUMNS))
    query = f"SELECT *, {', '.join(CONDITIONS)} FROM {orders} AS orders({', '.join(COLUMNS)})"
    Snapshot.create(Path(sys.argv[2]), schema).append(schema, good_rows(), {})
work = time.perf_counter() - started
print(json.dumps({"work": work}))
