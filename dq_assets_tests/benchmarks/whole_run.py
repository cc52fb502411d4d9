"""A whole `dq run`, Parquet to bronze to silver and quarantine, against two unchecked Delta copies.

Each side is timed as whole processes, in turns, on the same file. Run it on an idle machine: make bench
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_TIMES, MOST_MIB = 3.0, 1536

PIPELINE = '''
import dq_assets as dq

dq.ingest("bronze.orders", "landing")

@dq.table(name="silver.orders", schema="""
    order_id BIGINT, customer_id STRING, product_id INT, quantity INT, amount DOUBLE,
    currency STRING, status STRING, email STRING, ordered_at TIMESTAMP""")
@dq.expect_all_or_quarantine({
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
})
def orders():
    return "SELECT * FROM bronze.orders"
'''

# One row in fifty breaks one of five rules.
GENERATE = """
import sys, duckdb
duckdb.sql("SET enable_progress_bar = false")
duckdb.sql(f'''
    SELECT i AS order_id,
        CASE WHEN i % 250 <> 0 THEN printf('C%06d', hash(i, 1) % 200000) END AS customer_id,
        (1 + hash(i, 2) % 5000)::INT AS product_id,
        CASE WHEN i % 250 = 50 THEN 0 ELSE 1 + hash(i, 3) % 9 END::INT AS quantity,
        (CASE WHEN i % 250 = 100 THEN -1 ELSE 1 END * (1 + hash(i, 4) % 50000) / 100)::DOUBLE AS amount,
        CASE WHEN i % 250 = 150 THEN 'XXX' ELSE ['USD', 'EUR', 'GBP'][1 + (hash(i, 5) % 3)::INT] END AS currency,
        ['new', 'paid', 'shipped'][1 + (hash(i, 6) % 3)::INT] AS status,
        'user' || hash(i, 1) % 200000 || CASE WHEN i % 250 = 200 THEN ' at ' ELSE '@' END || 'example.com' AS email,
        make_timestamptz(1735689600000000 + i * 1000000) AS ordered_at
    FROM range({int(sys.argv[2])}) AS t(i)
''').write_parquet(sys.argv[1])
"""

COPY_FROM_PARQUET = """
import sys, pyarrow, pyarrow.parquet, deltalake
file = pyarrow.parquet.ParquetFile(sys.argv[1])
deltalake.write_deltalake(sys.argv[2], pyarrow.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches()))
"""

COPY_FROM_DELTA = """
import sys, deltalake
deltalake.write_deltalake(sys.argv[2], deltalake.DeltaTable(sys.argv[1]).scan())
"""


def measure(*arguments):
    """Seconds, peak MiB and standard output of one Python process."""
    environment = {name: value for name, value in os.environ.items() if name != "DAGSTER_HOME"}
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"A measured process failed: {output.decode()}")
    return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output


def one_round(folder, rows):
    for made in ("first", "second", "lake", "dagster_home"):
        shutil.rmtree(folder / made, ignore_errors=True)
    first = measure("-c", COPY_FROM_PARQUET, folder / "landing/orders.parquet", folder / "first")
    second = measure("-c", COPY_FROM_DELTA, folder / "first", folder / "second")
    seconds, mib, output = measure("-m", "dq_assets", "run", "--json", "--project", folder)
    silver, bad = json.loads(output)["tables"][1], len(range(0, rows, 50))
    if (silver["written"], silver["quarantined"]) != (rows - bad, bad):
        sys.exit(f"dq run gave the wrong answer: {silver}")
    return first[0] + second[0], max(first[1], second[1]), seconds, mib


def measured_rounds(description, one_round):
    """What each round gives, in a project with the orders and their pipeline. Prints the heading of the results."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "pipelines").mkdir()
        (folder / "landing").mkdir()
        (folder / "dq.yaml").write_text("name: benchmark\n")
        (folder / "pipelines/orders.py").write_text(PIPELINE)
        measure("-c", GENERATE, folder / "landing/orders.parquet", options.rows)
        rounds = [one_round(folder, options.rows) for _ in range(options.rounds)]
    print(f"{options.rows:,} rows on {os.cpu_count()} cores; median time and highest memory of {options.rounds} rounds")
    return rounds


def main():
    rounds = measured_rounds(__doc__, one_round)
    copies, copies_mib, runs, runs_mib = zip(*rounds, strict=True)
    ratio = statistics.median(runs) / statistics.median(copies)
    print(f"two unchecked copies  {statistics.median(copies):5.1f} s  {max(copies_mib):5.0f} MiB")
    print(f"dq run                {statistics.median(runs):5.1f} s  {max(runs_mib):5.0f} MiB")
    print(f"ratio {ratio:.2f} (target: at most {MOST_TIMES:g}, in at most {MOST_MIB} MiB)")
    sys.exit(ratio > MOST_TIMES or max(runs_mib) > MOST_MIB)


if __name__ == "__main__":
    main()
