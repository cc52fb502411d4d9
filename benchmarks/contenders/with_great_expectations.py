"""Validates the Delta table of orders that is its argument, and writes nothing."""

import json
import sys
import time
from datetime import UTC, datetime

import deltalake
import great_expectations as gx
import great_expectations.expectations as e
import pyarrow

EXPECTATIONS = [
    e.ExpectColumnValuesToNotBeNull(column="order_id"),
    e.ExpectColumnValuesToNotBeNull(column="customer_id"),
    e.ExpectColumnValueLengthsToEqual(column="customer_id", value=7),
    e.ExpectColumnValuesToBeBetween(column="product_id", min_value=1, max_value=5000),
    e.ExpectColumnValuesToBeBetween(column="quantity", min_value=0, strict_min=True),
    e.ExpectColumnValuesToBeBetween(column="amount", min_value=0, strict_min=True),
    e.ExpectColumnValuesToBeInSet(column="currency", value_set=["USD", "EUR", "GBP"]),
    e.ExpectColumnValuesToBeInSet(column="status", value_set=["new", "paid", "shipped"]),
    e.ExpectColumnValuesToMatchRegex(column="email", regex=r"^[^@ ]+@[^@ ]+[.][a-z]+$"),
    e.ExpectColumnValuesToBeBetween(column="ordered_at", min_value=datetime(2020, 1, 1, tzinfo=UTC)),
]

context = gx.get_context(mode="ephemeral")
context.variables.progress_bars = {"globally": False}
started = time.perf_counter()
columns = list(dict.fromkeys(one.column for one in EXPECTATIONS))
frame = pyarrow.table(deltalake.DeltaTable(sys.argv[1]).scan(columns)).to_pandas()
orders = context.data_sources.add_pandas("lake").add_dataframe_asset("orders")
batch = orders.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
results = batch.validate(gx.ExpectationSuite("orders", expectations=EXPECTATIONS)).results
failed = sum(one.result["unexpected_count"] for one in results)
print(json.dumps({"work": time.perf_counter() - started, "rules": len(results), "failed": failed}))
