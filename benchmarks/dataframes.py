"""A PySpark body against its twin in SQL."""

from functools import partial

from benchmarks.orders import BRONZE, RULES, TABLE, ingested, silver_update
from benchmarks.timing import Figures, dq, expect, in_turns

_TABLE = f"@dq.table(name={TABLE!r})\n@dq.expect_all_or_quarantine({RULES!r})\ndef orders():\n"
_IN_SQL = """    return '''
        SELECT order_id, customer_id, product_id, quantity, amount, upper(currency) AS currency, status,
            lower(email) AS email, ordered_at, round(amount * quantity, 2) AS total,
            CASE WHEN amount > 250 THEN 'large' ELSE 'small' END AS size, to_date(ordered_at) AS day
        FROM bronze.orders WHERE status <> 'test'
    '''
"""
_IMPORTS = "from pyspark import pipelines as dp\nfrom pyspark.sql import functions as F\n"
_IN_PYSPARK = """    return (
        spark.readStream.table("bronze.orders")
        .filter(F.col("status") != "test")
        .select(
            "order_id", "customer_id", "product_id", "quantity", "amount", F.upper("currency").alias("currency"),
            "status", F.lower("email").alias("email"), "ordered_at",
        )
        .withColumn("total", F.round(F.col("amount") * F.col("quantity"), 2))
        .withColumn("size", F.when(F.col("amount") > 250, "large").otherwise("small"))
        .withColumn("day", F.to_date("ordered_at"))
    )
"""
TWINS = {"SQL": BRONZE + _TABLE + _IN_SQL, "PySpark": _IMPORTS + BRONZE + _TABLE + _IN_PYSPARK}
_CHECKSUM = f"SELECT checksum FROM system.ledger WHERE table_name = '{TABLE}'"


def run(folder, options):
    sizes, sides, checksums = {"25M": options.rows(25_000_000), "1k": 1000}, {}, {}

    def update(project, rows, pipeline):
        timed = silver_update(project, rows, pipeline)
        [found] = dq(project, "sql", _CHECKSUM).output
        expect("The twin", found, checksum=checksums.setdefault(project, found["checksum"]))
        return timed

    for size, rows in sizes.items():
        project = ingested(folder / size, rows)
        sides |= {f"{name}, {size} rows": partial(update, project, rows, code) for name, code in TWINS.items()}
    figures = Figures(found := in_turns(sides, options.rounds))
    sql, pyspark, small_sql, small_pyspark = (timed.work for timed in found.values())
    figures.at_most("A PySpark body against its SQL twin, with the import of PySpark", pyspark / sql, 1.1)
    figures.beside("The fixed cost of importing PySpark and translating", 1000 * (small_pyspark - small_sql), " ms")
    return figures
