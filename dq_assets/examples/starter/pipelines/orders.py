import pandera.pandas as pa

import dq_assets as dq

dq.ingest("bronze.orders", "landing/orders")


class Order(pa.DataFrameModel):
    order_id: int
    customer_id: str = pa.Field(nullable=True)
    amount: float


@dq.table(name="silver.orders", schema=Order, keys=["order_id"])
@dq.expect("has_customer", "customer_id IS NOT NULL")
@dq.expect_or_quarantine("positive_amount", "amount > 0")
def orders() -> str:
    return "SELECT * FROM bronze.orders"


@dq.materialized_view(name="gold.revenue")
def revenue() -> str:
    return "SELECT customer_id, sum(amount) AS revenue FROM silver.orders GROUP BY customer_id"
