"""The rows of a Delta table of orders, and a sum of their hashes that no order of rows changes."""

import json
import sys

import deltalake
import duckdb

COLUMNS = "order_id, customer_id, product_id, quantity, amount, currency, status, email, ordered_at"

duckdb.sql("SET enable_progress_bar = false")
duckdb.register("orders", deltalake.DeltaTable(sys.argv[1]).scan(COLUMNS.split(", ")))
rows, ids, hashes = duckdb.sql(f"SELECT count(*), sum(order_id), sum(hash({COLUMNS})) FROM orders").fetchall()[0]
print(json.dumps({"rows": rows, "ids": ids, "hashes": hashes}))
