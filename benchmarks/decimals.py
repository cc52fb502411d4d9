"""Exact arithmetic on decimals, against the same in doubles."""

import statistics
import sys
import time
from decimal import ROUND_HALF_UP, Decimal
from functools import partial

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.orders import declare, keep_lake, new_project, restore_lake
from benchmarks.timing import Figures, contender, dq, expect, in_turns
from dq_assets_tests.sql.engines import SUBJECT, catalog_in

DIVISION = "SELECT amount / price FROM {}"
QUERIES = {
    "a division": DIVISION,
    "`round(amount * 15 / 100, 2)`": "SELECT round(amount * 15 / 100, 2) FROM {}",
    "an average for each of 1,000 groups": "SELECT avg(amount) FROM {} GROUP BY shop",
}
VIEW = """
dq.ingest("bronze.{name}", "landing/{name}")


@dq.materialized_view(name="gold.{name}")
def {name}():
    return "SELECT amount / price AS quotient FROM bronze.{name}"
"""
ROWS = """
SELECT CAST((hash(i) % 10000000) * 0.01 AS DECIMAL(12,2)) AS amount,
CAST((1 + hash(-i) % 99999) * 0.01 AS DECIMAL(12,2)) AS price,
CAST(i % 1000 AS INT) AS shop FROM range({}) AS r(i)
"""


def run(folder, options):
    exact, figures = duckdb.sql(ROWS.format(options.rows(5_000_000))).to_arrow_table(), Figures()
    doubles = exact.cast(pa.schema([("amount", pa.float64()), ("price", pa.float64()), ("shop", pa.int32())]))
    figures.timings = _updates(folder, {"decimals": exact, "doubles": doubles}, options.rounds)
    slow, fast = figures.timings.values()
    figures.at_most("The update of a view that divides", slow.work / fast.work, 3)
    with catalog_in("UTC", tables={"decimals": exact, "doubles": doubles}) as catalog:

        def timed(query, table):
            started = time.perf_counter()
            rows = catalog.session.read(catalog.query(query.format(table), SUBJECT).sql, SUBJECT)
            return time.perf_counter() - started, rows

        _verify(exact, timed(DIVISION, "decimals")[1][0])
        for measure, query in QUERIES.items():
            rounds = [[timed(query, table)[0] for table in ("decimals", "doubles")] for _ in range(options.rounds)]
            slow, fast = map(statistics.median, zip(*rounds, strict=True))
            figures.beside(f"The query alone: {measure}", slow / fast)
    return figures


def _updates(folder, tables, rounds):
    new_project(folder)
    for name, rows in tables.items():
        (folder / "landing" / name).mkdir()
        pq.write_table(rows, folder / "landing" / name / "rows.parquet")
    declare(folder, "import dq_assets as dq\n" + "".join(VIEW.format(name=name) for name in tables))
    dq(folder, "run", *(f"bronze.{name}" for name in tables))
    keep_lake(folder, "ingested")

    def update(name):
        restore_lake(folder, "ingested")
        timed = contender("update", folder, f"gold.{name}")
        expect("The view", timed.output[f"gold.{name}"], written=tables[name].num_rows)
        return timed

    return in_turns({f"A view of {name}": partial(update, name) for name in tables}, rounds)


def _verify(rows, quotients):
    places = Decimal(1).scaleb(-quotients.type.scale)
    for row, found in zip(rows.slice(0, 10_000).to_pylist(), quotients.slice(0, 10_000).to_pylist(), strict=True):
        if found != (row["amount"] / row["price"]).quantize(places, ROUND_HALF_UP):
            sys.exit(f"The division gave the wrong answer: {found} for {row}")
