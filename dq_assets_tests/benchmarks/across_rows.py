"""The memory of a batch that `dq.unique` and `dq.references` judge against large tables.

The keys are 32 characters of hash, so no file can be skipped. Run it on an idle machine: make bench
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from dq_assets_tests.benchmarks.replay import dq, expect, restore
from dq_assets_tests.benchmarks.whole_run import MOST_MIB, measure

PIPELINE = """
import dq_assets as dq

dq.ingest("bronze.customers", "customers")
dq.ingest("bronze.orders", "orders")

@dq.table(name="silver.orders")
@dq.expect_all_or_quarantine({%s})
def orders():
    return "SELECT * FROM bronze.orders"
"""
UNIQUE = '"once": dq.unique("order_id", "line"),'
REFERENCES = '"known": dq.references("customer_id", "bronze.customers.id"),'
CASES = {"no rule": "", "unique": UNIQUE, "references": REFERENCES, "both": UNIQUE + REFERENCES}

GENERATE = """
import sys, duckdb
duckdb.sql("SET enable_progress_bar = false")
duckdb.sql(sys.argv[2]).write_parquet(sys.argv[1])
"""
CUSTOMERS = "SELECT md5('c' || i) AS id, i % 50 AS region FROM range({rows}) AS t(i)"
ORDERS = "SELECT md5('o' || i) AS order_id, 1 AS line, md5('c' || i) AS customer_id FROM range({rows}) AS t(i)"
# Of each hundred, one repeats a stored order, one repeats the row before it, and one has no customer.
BATCH = """
    SELECT md5(CASE i % 100 WHEN 0 THEN 'o' || i * ({rows} // {batch}) WHEN 2 THEN 'n' || i - 1 ELSE 'n' || i END)
        AS order_id, 1 AS line, md5(CASE i % 100 WHEN 50 THEN 'x' ELSE 'c' END || hash(i) % {rows}) AS customer_id
    FROM range({batch}) AS t(i)"""


def one_batch(folder, rules, batch):
    restore(folder / "loaded", folder / "lake")
    (folder / "pipelines/orders.py").write_text(PIPELINE % rules)
    seconds, mib, result = dq(folder, "run", "silver.orders")
    held = batch // 100 * (2 * (UNIQUE in rules) + (REFERENCES in rules))
    expect("dq run", result["tables"][0], written=batch - held, quarantined=held)
    return seconds, mib


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=25_000_000)
    parser.add_argument("--batch", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{options.batch:,} rows against {options.rows:,} on {os.cpu_count()} cores; {options.rounds} rounds")
    peaks = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for made in ("pipelines", "customers", "orders"):
            (folder / made).mkdir()
        (folder / "dq.yaml").write_text("name: benchmark\n")
        (folder / "pipelines/orders.py").write_text(PIPELINE % "")
        for file, query in (("customers/all.parquet", CUSTOMERS), ("orders/earlier.parquet", ORDERS)):
            measure("-c", GENERATE, folder / file, query.format(**vars(options)))
        dq(folder, "run")
        measure("-c", GENERATE, folder / "orders/new.parquet", BATCH.format(**vars(options)))
        dq(folder, "run", "bronze.orders")
        restore(folder / "lake", folder / "loaded")
        for label, rules in CASES.items():
            seconds, mib = zip(*(one_batch(folder, rules, options.batch) for _ in range(options.rounds)), strict=True)
            peaks.append(max(mib))
            print(f"{label:12} {statistics.median(seconds):5.1f} s  {max(mib):5.0f} MiB", flush=True)
    print(f"highest memory {max(peaks):.0f} MiB (target: at most {MOST_MIB})")
    sys.exit(max(peaks) > MOST_MIB)


if __name__ == "__main__":
    main()
