"""CSV to bronze: its time against DuckDB's all-text read written straight to Delta, its memory, and many small files.

Each side is timed as a whole process, in turns, on the same file. Run it on an idle machine: make bench
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from dq_assets_tests.benchmarks.whole_run import GENERATE, measure

MOST_TIMES, MOST_MEMORY_GROWTH, MOST_SECONDS = 1.5, 1.25, 60
LARGE_ROWS, SMALL_FILES = 24_000_000, 5000

UNCHECKED = """
import sys, duckdb, deltalake
duckdb.sql("SET enable_progress_bar = false")
rows = duckdb.read_csv(sys.argv[1], all_varchar=True, header=True)
deltalake.write_deltalake(sys.argv[2], rows.to_arrow_reader(1 << 17))
"""

COUNTING_OPENS = """
import sys
from dq_assets.cli.app import main
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(".csv") and print("opened"))
main()
"""


def new_project(folder):
    shutil.rmtree(folder, ignore_errors=True)
    for made in ("pipelines", "landing"):
        (folder / made).mkdir(parents=True)
    (folder / "dq.yaml").write_text("name: benchmark\n")
    (folder / "pipelines/orders.py").write_text('import dq_assets as dq\ndq.ingest("bronze.orders", "landing")\n')
    # Dagster makes its databases once in a project's life.
    measure("-m", "dq_assets", "run", "--project", folder)


def one_file(folder, rows):
    new_project(folder)
    measure("-c", GENERATE.replace("write_parquet", "write_csv"), folder / "landing/orders.csv", rows)
    return (folder / "landing/orders.csv").stat().st_size / 1e9


def load(folder, rows):
    shutil.rmtree(folder / "lake", ignore_errors=True)
    seconds, mib, output = measure("-m", "dq_assets", "run", "--json", "--project", folder)
    [bronze] = json.loads(output)["tables"]
    if (bronze["written"], bronze["quarantined"]) != (rows, 0):
        sys.exit(f"dq run gave the wrong answer: {bronze}")
    return seconds, mib


def copy(folder):
    shutil.rmtree(folder / "copy", ignore_errors=True)
    return measure("-c", UNCHECKED, folder / "landing/orders.csv", folder / "copy")[:2]


def small_files(folder):
    new_project(folder)
    for number in range(SMALL_FILES):
        lines = (f"{number * 20 + at},C{at:06},{at}.50,EUR,2025-03-01 10:00:00\n" for at in range(20))
        (folder / f"landing/{number:04}.csv").write_text("id,customer,amount,currency,at\n" + "".join(lines))
    first, _ = load(folder, SMALL_FILES * 20)
    again, _, output = measure("-c", COUNTING_OPENS, "run", "--project", folder)
    return first, again, output.count(b"opened")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"On {os.cpu_count()} cores; median time and highest memory of {options.rounds} rounds")
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name) / "project", []
        for rows in (options.rows, LARGE_ROWS):
            size = one_file(folder, rows)
            rounds = [(*copy(folder), *load(folder, rows)) for _ in range(options.rounds)]
            copies, copies_mib, runs, runs_mib = zip(*rounds, strict=True)
            results.append((statistics.median(runs) / statistics.median(copies), max(runs_mib)))
            print(
                f"{size:.1f} GB  DuckDB to Delta {statistics.median(copies):5.1f} s {max(copies_mib):5.0f} MiB", end=""
            )
            print(f"  dq run {statistics.median(runs):5.1f} s {max(runs_mib):5.0f} MiB  ratio {results[-1][0]:.2f}")
        first, again, opened = small_files(folder)
    # The smaller file is there for its memory. Its time is nearly half start-up and Dagster, whatever is read.
    ratio, growth = results[1][0], results[1][1] / results[0][1]
    print(f"time ratio, large file {ratio:.2f} (target: at most {MOST_TIMES:g})")
    print(f"memory, large file against small {growth:.2f} (target: at most {MOST_MEMORY_GROWTH:g})")
    print(f"{SMALL_FILES:,} files {first:.1f} s (target: under {MOST_SECONDS}); again {again:.1f} s, opening {opened}")
    sys.exit(ratio > MOST_TIMES or growth > MOST_MEMORY_GROWTH or first > MOST_SECONDS or opened > 0)


if __name__ == "__main__":
    main()
