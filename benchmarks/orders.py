"""The workload: orders with 9 columns and 10 rules, of which one row in fifty breaks one."""

import os
import shutil

from benchmarks.timing import contender, dq, expect, measure

TABLE = "silver.orders"
SCHEMA = """order_id BIGINT, customer_id STRING, product_id INT, quantity INT, amount DOUBLE,
    currency STRING, status STRING, email STRING, ordered_at TIMESTAMP"""
RULES = {
    "has_id": "order_id IS NOT NULL",
    "has_customer": "customer_id IS NOT NULL",
    "customer_form": "length(customer_id) = 7",
    "known_product": "product_id BETWEEN 1 AND 5000",
    "positive_quantity": "quantity > 0",
    "positive_amount": "amount > 0",
    "known_currency": "currency IN ('USD', 'EUR', 'GBP')",
    "known_status": "status IN ('new', 'paid', 'shipped')",
    "email_form": "email RLIKE '^[^@ ]+@[^@ ]+[.][a-z]+$'",
    "plausible_time": "ordered_at >= TIMESTAMP '2020-01-01 00:00:00'",
}
BRONZE = 'import dq_assets as dq\ndq.ingest("bronze.orders", "landing")\n'
KEYS = ', keys="order_id", sequence_by="ordered_at"'

_ORDERS = """
    SELECT i AS order_id,
        CASE WHEN i % 250 <> 0 THEN printf('C%06d', hash(i, 1) % 200000) END AS customer_id,
        (1 + hash(i, 2) % 5000)::INT AS product_id,
        CASE WHEN i % 250 = 50 THEN 0 ELSE 1 + hash(i, 3) % 9 END::INT AS quantity,
        (CASE WHEN i % 250 = 100 THEN -1 ELSE 1 END * (1 + hash(i, 4) % 50000) / 100)::DOUBLE AS amount,
        CASE WHEN i % 250 = 150 THEN 'XXX' ELSE ['USD', 'EUR', 'GBP'][1 + (hash(i, 5) % 3)::INT] END AS currency,
        ['new', 'paid', 'shipped'][1 + (hash(i, 6) % 3)::INT] AS status,
        'user' || hash(i, 1) % 200000 || CASE WHEN i % 250 = 200 THEN ' at ' ELSE '@' END || 'example.com' AS email,
        make_timestamptz(1735689600000000 + i * 1000000) AS ordered_at
    FROM range({first}, {end}) AS t(i)"""
_WRITE = """
import sys, duckdb
duckdb.sql("SET enable_progress_bar = false")
rows = duckdb.sql(sys.argv[2])
rows.write_csv(sys.argv[1]) if sys.argv[1].endswith(".csv") else rows.write_parquet(sys.argv[1])
"""


def silver(name=TABLE, options="", rules=RULES, action="_or_quarantine", query="SELECT * FROM bronze.orders"):
    return (
        f"\n@dq.table(name={name!r}, schema={SCHEMA!r}{options})\n@dq.expect_all{action}({rules!r})\n"
        f"def orders():\n    return {query!r}\n"
    )


def rules_like_those(number):
    """Ten of the same kinds, with the same verdicts, none of whose texts another number has."""
    slack = f"{number + 1}"
    return {
        f"has_id_{number}": f"coalesce(order_id, -{slack}) > -{slack}",
        f"has_customer_{number}": f"customer_id <> 'none {slack}'",
        f"customer_form_{number}": f"length(customer_id) BETWEEN 7 AND {7 + number}",
        f"known_product_{number}": f"product_id BETWEEN 1 AND {5001 + number}",
        f"positive_quantity_{number}": f"quantity BETWEEN 1 AND {10 + number}",
        f"positive_amount_{number}": f"amount > {slack}e-9",
        f"known_currency_{number}": f"currency IN ('USD', 'EUR', 'GBP', 'C{slack}')",
        f"known_status_{number}": f"status IN ('new', 'paid', 'shipped', 'step {slack}')",
        f"email_form_{number}": f"email RLIKE '^[^@ ]+@[^@ ]+[.][a-z]{{2,{3 + number}}}$'",
        f"plausible_time_{number}": f"ordered_at >= TIMESTAMP '{2019 - number}-01-01 00:00:00'",
    }


def orders_sql(rows, first=0):
    return _ORDERS.format(first=first, end=first + rows)


def write(file, query):
    file.parent.mkdir(parents=True, exist_ok=True)
    measure("-c", _WRITE, file, query)


def bad_among(rows, first=0):
    return range(first + -first % 50, first + rows, 50)


def new_project(folder, rows=0, pipeline=None, settings=""):
    """With a Dagster instance, whose databases are made once in a project's life, and with no lake."""
    for made in ("pipelines", "landing"):
        (folder / made).mkdir(parents=True)
    (folder / "dq.yaml").write_text(f"name: benchmark\n{settings}")
    declare(folder, BRONZE)
    dq(folder, "run")
    shutil.rmtree(folder / "lake")
    declare(folder, pipeline or BRONZE + silver())
    if rows:
        write(folder / "landing/orders.parquet", orders_sql(rows))
    return folder


def ingested(folder, rows):
    """A project whose lake has bronze alone, and is kept as "ingested"."""
    dq(new_project(folder, rows), "run", "bronze.orders")
    keep_lake(folder, "ingested")
    return folder


def declare(folder, pipeline):
    (folder / "pipelines/orders.py").write_text(pipeline)


def keep_lake(folder, name):
    _copy(folder / "lake", folder / name)


def restore_lake(folder, name):
    _copy(folder / name, folder / "lake")


def silver_update(folder, rows, pipeline=None):
    """From the lake "ingested"."""
    restore_lake(folder, "ingested")
    declare(folder, pipeline or BRONZE + silver())
    timed = contender("update", folder, TABLE)
    expect_split("The update", timed.output[TABLE], rows)
    return timed


def expect_split(what, counts, rows, first=0):
    bad = len(bad_among(rows, first))
    expect(what, counts, written=rows - bad, quarantined=bad)


def _copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    # Delta changes no file in place, and the lake's bookkeeping is replaced whole.
    shutil.copytree(source, target, copy_function=os.link)
