"""Exact arithmetic on decimals, against the same in doubles."""

import statistics
import sys
import time
from decimal import ROUND_HALF_UP, Decimal

import duckdb
import pyarrow as pa

from dq_assets_tests.benchmarks.timing import Figures
from dq_assets_tests.sparksql.engines import SUBJECT, catalog_in

DIVISION = "SELECT amount / price FROM {}"
QUERIES = {
    "A division": DIVISION,
    "A commission: `round(amount * 15 / 100, 2)`": "SELECT round(amount * 15 / 100, 2) FROM {}",
    "An average for each of 1,000 groups": "SELECT avg(amount) FROM {} GROUP BY shop",
}
ROWS = """
SELECT CAST((hash(i) % 10000000) * 0.01 AS DECIMAL(12,2)) AS amount,
CAST((1 + hash(-i) % 99999) * 0.01 AS DECIMAL(12,2)) AS price,
CAST(i % 1000 AS INT) AS shop FROM range({}) AS r(i)
"""


def run(_, options):
    exact, figures = duckdb.sql(ROWS.format(options.rows(5_000_000))).to_arrow_table(), Figures()
    doubles = exact.cast(pa.schema([("amount", pa.float64()), ("price", pa.float64()), ("shop", pa.int32())]))
    with catalog_in("UTC", tables={"decimals": exact, "doubles": doubles}) as catalog:

        def timed(query, table):
            started = time.perf_counter()
            rows = catalog.session.read(catalog.query(query.format(table), SUBJECT).sql, SUBJECT)
            return time.perf_counter() - started, rows

        _verify(exact, timed(DIVISION, "decimals")[1][0])
        for measure, query in QUERIES.items():
            rounds = [[timed(query, table)[0] for table in ("decimals", "doubles")] for _ in range(options.rounds)]
            slow, fast = map(statistics.median, zip(*rounds, strict=True))
            figures.at_most(measure, slow / fast, 3) if query == DIVISION else figures.beside(measure, slow / fast)
    return figures


def _verify(rows, quotients):
    places = Decimal(1).scaleb(-quotients.type.scale)
    for row, found in zip(rows.slice(0, 10_000).to_pylist(), quotients.slice(0, 10_000).to_pylist(), strict=True):
        if found != (row["amount"] / row["price"]).quantize(places, ROUND_HALF_UP):
            sys.exit(f"The division gave the wrong answer: {found} for {row}")
