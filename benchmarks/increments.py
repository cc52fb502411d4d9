"""10,000 new rows into a large table against into a small one."""

from functools import partial

from benchmarks.orders import (
    BRONZE,
    KEYS,
    TABLE,
    declare,
    expect_split,
    ingested,
    keep_lake,
    orders_sql,
    restore_lake,
    silver,
    silver_update,
    write,
)
from benchmarks.timing import Figures, contender, dq, in_turns

NEW_ROWS = 10_000
KINDS = {"no keys": BRONZE + silver(), "ascending keys": BRONZE + silver(options=KEYS)}


def run(folder, options):
    sizes, sides = {"250k": options.rows(250_000), "25M": options.rows(25_000_000)}, {}
    for size, rows in sizes.items():
        project = ingested(folder / size, rows)
        write(project / "landing/new.parquet", orders_sql(NEW_ROWS, rows))
        for kind, pipeline in KINDS.items():
            silver_update(project, rows, pipeline)
            keep_lake(project, kind)
            for label, way in (("", small_update), (", whole `dq run`", small_run)):
                sides[f"Into {size}, {kind}{label}"] = partial(_from_kept, way, project, kind, rows)
    figures = Figures(found := in_turns(sides, options.rounds))
    for kind in KINDS:
        small, large = (found[f"Into {size}, {kind}"] for size in sizes)
        figures.at_most(f"10k rows into 25M against into 250k, {kind}", large.work / small.work, 1.5)
        small, large = (found[f"Into {size}, {kind}, whole `dq run`"] for size in sizes)
        figures.at_most("The same as a whole `dq run`", large.seconds / small.seconds, 1.5)
    return figures


def small_update(project, rows, first):
    timed = contender("update", project, "bronze.orders", TABLE)
    expect_split("The update", timed.output[TABLE], rows, first)
    return timed


def small_run(project, rows, first):
    timed = dq(project, "run")
    expect_split("dq run", timed.output["tables"][1], rows, first)
    return timed


def _from_kept(way, project, kind, first):
    restore_lake(project, kind)
    declare(project, KINDS[kind])
    return way(project, NEW_ROWS, first)
