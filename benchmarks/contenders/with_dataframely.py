"""Arguments: the Delta table of orders, and a folder for the good rows and the held ones."""

import json
import sys
import time
from datetime import UTC, datetime

import dataframely as dy
import polars as pl


class Orders(dy.Schema):
    order_id = dy.Int64(nullable=False)
    customer_id = dy.String(nullable=False, min_length=7, max_length=7)
    product_id = dy.Int32(min=1, max=5000)
    quantity = dy.Int32(min_exclusive=0)
    amount = dy.Float64(min_exclusive=0)
    currency = dy.String(check=lambda column: column.is_in(["USD", "EUR", "GBP"]))
    status = dy.String(check=lambda column: column.is_in(["new", "paid", "shipped"]))
    email = dy.String(regex=r"^[^@ ]+@[^@ ]+[.][a-z]+$")
    ordered_at = dy.Datetime(min=datetime(2020, 1, 1, tzinfo=UTC), time_zone="UTC")


started = time.perf_counter()
good, failures = Orders.filter(pl.read_delta(sys.argv[1], columns=Orders.column_names()), cast=True)
good.write_delta(f"{sys.argv[2]}/good")
failures.invalid().write_delta(f"{sys.argv[2]}/held")
print(json.dumps({"work": time.perf_counter() - started}))
