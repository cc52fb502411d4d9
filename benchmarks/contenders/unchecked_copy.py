"""Arguments: a Parquet or CSV file, or a Delta table; a new Delta table; and how many of the columns, if not all."""

import json
import sys
import time

import deltalake

source, target, *width = sys.argv[1:]
if source.endswith(".parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

    started, file = time.perf_counter(), pq.ParquetFile(source)
    rows = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
elif source.endswith(".csv"):
    import duckdb

    started = time.perf_counter()
    duckdb.sql("SET enable_progress_bar = false")
    rows = duckdb.read_csv(source, all_varchar=True, header=True).to_arrow_reader(1 << 17)
else:
    started, table = time.perf_counter(), deltalake.DeltaTable(source)
    rows = table.scan([field.name for field in table.schema().fields][: int(width[0])] if width else None)
deltalake.write_deltalake(target, rows)
work = time.perf_counter() - started
print(json.dumps({"work": work, "rows": deltalake.DeltaTable(target).count()}))
