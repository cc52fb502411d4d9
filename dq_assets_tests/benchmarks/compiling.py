"""Translating SQL for DuckDB, with four times the text."""

import time

from dq_assets_tests.benchmarks.timing import Figures
from dq_assets_tests.sparksql.large_queries import LONG, nested, translated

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
    def seconds(sql):
        started = time.process_time()
        translated(sql)
        return time.process_time() - started

    figures = Figures()
    for measure, query in QUERIES.items():
        # The first round also pays for what is loaded on first use.
        short, long = (min(seconds(query(n)) for _ in range(options.rounds + 1)) for n in (100, 400))
        figures.at_most(measure, long / short, 6)
    return figures
