"""A shop's orders, priced in dollars by a file of exchange rates."""

import pandas as pd
import pandera.pandas as pa

import dq_assets as dq

dq.ingest("bronze.orders", "landing/orders", comment="The shop's daily order exports, as written.")
dq.ingest("bronze.rates", "landing/rates", comment="Exchange rates from finance, as written.")
dq.monitor("bronze.orders", timestamp="updated_at", profile=False)


@dq.table(name="silver.rates", schema="currency STRING NOT NULL, usd_rate DECIMAL(10,4) NOT NULL", keys=["currency"])
@dq.expect_or_fail("rate_is_positive", "usd_rate > 0")
def rates() -> str:
    """The latest dollar rate of each currency."""
    return "SELECT * FROM bronze.rates"


class Order(pa.DataFrameModel):
    order_id: int
    customer_id: str = pa.Field(nullable=True)
    amount: pa.Decimal = pa.Field(gt=0, dtype_kwargs={"precision": 12, "scale": 2})
    currency: str
    usd_rate: pa.Decimal = pa.Field(nullable=True, dtype_kwargs={"precision": 10, "scale": 4})
    updated_at: pd.Timestamp


@dq.table(name="silver.orders", schema=Order, keys=["order_id"], sequence_by="updated_at")
@dq.expect("has_customer", "customer_id IS NOT NULL")
@dq.expect_or_drop("not_a_test", "customer_id IS DISTINCT FROM 'TEST'")
@dq.expect_or_quarantine("known_currency", "usd_rate IS NOT NULL")
@dq.quarantine(max_rate=0.05, replay_at_rows=100, replay_at_age="24h")
@dq.monitor(timestamp="updated_at", slices=["currency"], metrics={"revenue_usd": "sum(amount * usd_rate)"})
def orders() -> str:
    """The latest version of each order, with its dollar rate."""
    return """
        SELECT o.*, r.usd_rate
        FROM bronze.orders o
        LEFT JOIN silver.rates r ON r.currency = o.currency
    """


@dq.materialized_view(name="gold.daily_revenue", inputs={"orders": "silver.orders"})
@dq.expect_or_fail("revenue_is_sane", "revenue_usd >= 0")
@dq.monitor(timestamp="day", profile=False)
def daily_revenue(orders: pd.DataFrame) -> pd.DataFrame:
    """Orders and dollar revenue for each day."""
    priced = orders.assign(day=orders["updated_at"].dt.date, usd=orders["amount"] * orders["usd_rate"])
    days = priced.groupby("day").agg(orders=("order_id", "size"), revenue_usd=("usd", "sum"))
    return days.assign(revenue_usd=[round(total, 2) for total in days["revenue_usd"]])


dq.check(
    "no_future_orders",
    on="silver.orders",
    query="SELECT * FROM silver.orders WHERE updated_at > current_timestamp()",
    blocking=True,
)
