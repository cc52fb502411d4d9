"""The same silver update on DuckDB, and through Spark Connect on Sail as a local cluster."""

import re
from pathlib import Path

from benchmarks.orders import BRONZE, KEYS, ingested, silver, silver_update
from benchmarks.timing import Figures, in_turns
from dq_assets_tests.services.sail_server import SailServer


def run(folder, options):
    rows, few = options.rows(5_000_000), options.rows(10_000)
    large, small = ingested(folder / "large", rows), ingested(folder / "small", few)
    with SailServer(folder) as server:

        def update(project, count, engine, more=""):
            return lambda: silver_update(project, count, BRONZE + silver(options=f"{more}, engine={engine!r}"))

        sides = {
            f"{name}, {size}": update(project, count, engine, more)
            for size, project, count, more in (
                ("5M rows", large, rows, ""),
                ("5M rows, keyed", large, rows, KEYS),
                ("10,000 rows", small, few, ""),
            )
            for name, engine in (("DuckDB", "duckdb"), ("Spark Connect", server.address))
        }
        figures = Figures(found := in_turns(sides, options.rounds))
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) / 1024
    duckdb, spark, duckdb_keyed, spark_keyed, duckdb_few, spark_few = found.values()
    figures.beside("Spark Connect against DuckDB", spark.work / duckdb.work)
    figures.beside("The same with keys", spark_keyed.work / duckdb_keyed.work)
    figures.beside("The same with 10,000 rows", spark_few.work / duckdb_few.work)
    figures.at_most("The client's memory at 5M rows against 10,000", spark.mib / spark_few.mib, 1.25)
    figures.beside("Sail's peak memory", peak, " MiB")
    return figures
