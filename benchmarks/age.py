"""A small update after 2,000 batches against after 10, with nightly upkeep. Every file stays in the landing folder."""

from functools import partial

from benchmarks.increments import small_run, small_update
from benchmarks.orders import keep_lake, new_project, orders_sql, restore_lake, write
from benchmarks.timing import Figures, contender, dq, expect, in_turns

ROWS = 1000


def run(folder, options):
    ages, sides = {"10": 10, "2,000": max(30, options.rows(2000))}, {}
    write(folder / "orders.parquet", orders_sql(ROWS * max(ages.values())))
    for age, batches in ages.items():
        project = new_project(folder / str(batches))
        contender("ageing", project, folder / "orders.parquet", ROWS, 0, batches)
        expect("dq audit", dq(project, "audit").output, balanced=True)
        keep_lake(project, "aged")
        write(project / "landing/new.parquet", orders_sql(ROWS, ROWS * batches))
        for label, way in (("", small_update), (", whole `dq run`", small_run)):
            sides[f"After {age} batches{label}"] = partial(_from_kept, way, project, ROWS * batches)
    figures = Figures(found := in_turns(sides, options.rounds))
    young, young_run, old, old_run = found.values()
    figures.at_most("A small update after 2,000 batches against after 10", old.work / young.work, 1.5)
    figures.at_most("The same as a whole `dq run`", old_run.seconds / young_run.seconds, 1.5)
    return figures


def _from_kept(way, project, first):
    restore_lake(project, "aged")
    return way(project, ROWS, first)
