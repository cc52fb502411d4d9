"""Translating SQL for DuckDB, with four times the text."""

import gc
import statistics
import time

from benchmarks.timing import Figures
from dq_assets_tests.sql.large_queries import LONG, nested, translated

QUERIES = {
    "A sum of 400 terms against 100": lambda n: LONG["sum"](n)[0],
    "400 tests joined by AND against 100": lambda n: LONG["AND"](n)[0],
    "A CASE of 400 branches against 100": lambda n: LONG["CASE"](n)[0],
    "400 columns that need casts against 100": lambda n: LONG["columns"](n)[0],
    "A UNION of 400 queries against 100": lambda n: LONG["UNION"](n)[0],
    "400 WITH clauses against 100": lambda n: LONG["WITH"](n)[0],
    "`nullif` nested 100 deep against 25": lambda n: f"SELECT {nested('nullif(@, 2)', 'i', n // 4)} FROM t",
}


def run(_, options):
    figures = Figures()
    for measure, query in QUERIES.items():
        translated(query(4))
        # In turns, and with as much text on each side, so that both pay alike for collecting garbage.
        rounds = [(_seconds(query(100), 4), _seconds(query(400), 1)) for _ in range(options.rounds)]
        short, long = map(statistics.median, zip(*rounds, strict=True))
        figures.at_most(measure, long / short, 6)
    return figures


def _seconds(sql, times):
    gc.collect()
    started = time.process_time()
    for _ in range(times):
        translated(sql)
    return (time.process_time() - started) / times
