"""Invoice lines of the Online Retail data set (Chen, 2015, UCI Machine Learning Repository, CC BY 4.0).

Copy its daily CSV files into landing/retail, or change the path below to the folder that has them.
"""

import dq_assets as dq

dq.ingest("bronze.retail", "landing/retail", comment="One file of invoice lines for each trading day.")

LINE = """
    InvoiceNo STRING NOT NULL,
    StockCode STRING NOT NULL,
    Description STRING,
    Quantity INT NOT NULL,
    InvoiceDate TIMESTAMP NOT NULL,
    UnitPrice DECIMAL(12,3) NOT NULL,
    CustomerID BIGINT,
    Country STRING NOT NULL
"""


@dq.table(name="silver.retail", schema=LINE)
@dq.expect("has_customer", "CustomerID IS NOT NULL")
@dq.expect_or_quarantine("quantity_is_positive", "Quantity > 0 OR InvoiceNo LIKE 'C%'")
@dq.expect_or_quarantine("price_is_positive", "UnitPrice > 0")
@dq.quarantine(max_rate=0.10)
def lines() -> str:
    """Typed invoice lines. Only a cancellation may have a negative quantity."""
    return "SELECT * FROM bronze.retail"


@dq.materialized_view(name="gold.daily_revenue")
@dq.expect_or_fail("has_day", "day IS NOT NULL")
def daily_revenue() -> str:
    """Invoices and revenue, net of cancellations, for each day and country."""
    return """
        SELECT to_date(InvoiceDate) AS day, Country AS country,
               count(DISTINCT InvoiceNo) AS invoices, sum(Quantity * UnitPrice) AS revenue
        FROM silver.retail
        GROUP BY 1, 2
    """
