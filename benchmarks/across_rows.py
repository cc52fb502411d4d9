"""The memory of a batch that `dq.unique` and `dq.references` judge against large tables.

The keys are 32 characters of hash, so no file can be skipped.
"""

from functools import partial

from benchmarks.orders import declare, keep_lake, new_project, restore_lake, write
from benchmarks.timing import Figures, dq, expect, in_turns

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
CASES = {"No rule": "", "`dq.unique`": UNIQUE, "`dq.references`": REFERENCES, "Both": UNIQUE + REFERENCES}

CUSTOMERS = "SELECT md5('c' || i) AS id, i % 50 AS region FROM range({rows}) AS t(i)"
ORDERS = "SELECT md5('o' || i) AS order_id, 1 AS line, md5('c' || i) AS customer_id FROM range({rows}) AS t(i)"
# Of each hundred, one repeats a stored order, one repeats the row before it, and one has no customer.
BATCH = """
    SELECT md5(CASE i % 100 WHEN 0 THEN 'o' || i * ({rows} // {batch}) WHEN 2 THEN 'n' || i - 1 ELSE 'n' || i END)
        AS order_id, 1 AS line, md5(CASE i % 100 WHEN 50 THEN 'x' ELSE 'c' END || hash(i) % {rows}) AS customer_id
    FROM range({batch}) AS t(i)"""


def run(folder, options):
    sizes = {"rows": options.rows(25_000_000), "batch": max(100, options.rows(1000) * 100)}
    new_project(folder, pipeline=PIPELINE % "")
    for file, query in (("customers/all.parquet", CUSTOMERS), ("orders/earlier.parquet", ORDERS)):
        write(folder / file, query.format(**sizes))
    dq(folder, "run")
    write(folder / "orders/new.parquet", BATCH.format(**sizes))
    dq(folder, "run", "bronze.orders")
    keep_lake(folder, "loaded")
    sides = {label: partial(_batch, folder, rules, sizes["batch"]) for label, rules in CASES.items()}
    figures = Figures(found := in_turns(sides, options.rounds))
    peak = max(timed.mib for timed in found.values())
    figures.at_most("Peak memory of rules across rows, 100,000 against 25M", peak, 1536, " MiB")
    return figures


def _batch(folder, rules, batch):
    restore_lake(folder, "loaded")
    declare(folder, PIPELINE % rules)
    timed = dq(folder, "run", "silver.orders")
    held = batch // 100 * (2 * (UNIQUE in rules) + (REFERENCES in rules))
    expect("dq run", timed.output["tables"][0], written=batch - held, quarantined=held)
    return timed
