"""Arguments: the Delta table of orders, and a folder for the good rows and the held ones."""

import json
import sys
import time

import deltalake
import pandas as pd
import pandera.pandas as pa
import pyarrow

SCHEMA = pa.DataFrameSchema(
    {
        "order_id": pa.Column("int64"),
        "customer_id": pa.Column(str, pa.Check.str_length(7, 7)),
        "product_id": pa.Column("int32", pa.Check.in_range(1, 5000)),
        "quantity": pa.Column("int32", pa.Check.gt(0)),
        "amount": pa.Column("float64", pa.Check.gt(0)),
        "currency": pa.Column(str, pa.Check.isin(["USD", "EUR", "GBP"])),
        "status": pa.Column(str, pa.Check.isin(["new", "paid", "shipped"])),
        "email": pa.Column(str, pa.Check.str_matches(r"^[^@ ]+@[^@ ]+[.][a-z]+$")),
        "ordered_at": pa.Column(checks=pa.Check.ge(pd.Timestamp("2020-01-01", tz="UTC"))),
    }
)

started = time.perf_counter()
frame = pyarrow.table(deltalake.DeltaTable(sys.argv[1]).scan(list(SCHEMA.columns))).to_pandas()
try:
    SCHEMA.validate(frame, lazy=True)
    failing = []
except pa.errors.SchemaErrors as errors:
    failing = errors.failure_cases["index"].dropna().unique()
is_bad = frame.index.isin(failing)
for name, rows in (("good", frame[~is_bad]), ("held", frame[is_bad])):
    deltalake.write_deltalake(f"{sys.argv[2]}/{name}", pyarrow.Table.from_pandas(rows, preserve_index=False))
print(json.dumps({"work": time.perf_counter() - started}))
