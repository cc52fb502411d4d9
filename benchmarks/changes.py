"""A recall from a large table against from a small one, and a snapshot that changes little against its first load."""

import shutil
from functools import partial

from benchmarks.increments import KINDS, NEW_ROWS, small_update
from benchmarks.orders import (
    BRONZE,
    TABLE,
    bad_among,
    declare,
    expect_split,
    ingested,
    keep_lake,
    new_project,
    orders_sql,
    restore_lake,
    silver,
    silver_update,
    write,
)
from benchmarks.timing import Figures, contender, dq, expect, in_turns

NEW_FILE = "landing/new.parquet"
SNAPSHOTS = BRONZE.replace('"landing"', '"landing", snapshot=True') + silver(options=', keys="order_id"')
# No changed row is one of the bad ones.
CHANGED = "SELECT * REPLACE (quantity + (order_id % 100 = 1)::INT AS quantity) FROM ({})"
TOTALS = f"SELECT count(*) AS rows, sum(quantity) AS quantity FROM {TABLE}"
MOST_MIB = 1536


def run(folder, options):
    figures = Figures()
    _recalls(folder, options, figures)
    _snapshots(folder, options, figures)
    return figures


def _recalls(folder, options, figures):
    sizes, sides = {"250k": options.rows(250_000), "25M": options.rows(25_000_000)}, {}
    for size, rows in sizes.items():
        project = ingested(folder / size, rows)
        write(project / NEW_FILE, orders_sql(NEW_ROWS, rows))
        for kind, pipeline in KINDS.items():
            silver_update(project, rows, pipeline)
            small_update(project, NEW_ROWS, rows)
            keep_lake(project, kind)
            sides[f"Recall from {size}, {kind}"] = partial(_recall, project, kind, rows)
    figures.timings |= (found := in_turns(sides, options.rounds))
    for kind in KINDS:
        small, large = (found[f"Recall from {size}, {kind}"] for size in sizes)
        figures.at_most(f"Recalling 10k rows from 25M against from 250k, {kind}", large.work / small.work, 2)
    figures.at_most("Peak memory of a recall", max(timed.mib for timed in found.values()), MOST_MIB, " MiB")
    for size in sizes:
        shutil.rmtree(folder / size)


def _recall(project, kind, rows):
    restore_lake(project, kind)
    declare(project, KINDS[kind])
    timed = contender("recall", project, NEW_FILE, TABLE)
    expect("The recall", timed.output[TABLE], written=0, deleted=NEW_ROWS - len(bad_among(NEW_ROWS, rows)))
    expect(TABLE, dq(project, "sql", TOTALS).output[0], rows=rows - len(bad_among(rows)))
    return timed


def _snapshots(folder, options, figures):
    rows = options.rows(5_000_000)
    project = new_project(folder / "snapshots", rows, SNAPSHOTS)
    write(project / "second.parquet", CHANGED.format(orders_sql(rows)))
    sides = {"First snapshot": partial(_first, project, rows), "Second snapshot": partial(_second, project, rows)}
    figures.timings |= (found := in_turns(sides, options.rounds))
    first, second = found.values()
    figures.at_most("A snapshot of 5M rows with 1% changed against its first load", second.work / first.work, 2)
    figures.at_most("Peak memory of a snapshot", max(first.mib, second.mib), MOST_MIB, " MiB")


def _first(project, rows):
    shutil.rmtree(project / "lake", ignore_errors=True)
    (project / "landing/second.parquet").unlink(missing_ok=True)
    timed = contender("update", project, "bronze.orders", TABLE)
    expect_split("The first snapshot", timed.output[TABLE], rows)
    return timed


def _second(project, rows):
    before, changed = dq(project, "sql", TOTALS).output[0], len(range(1, rows, 100))
    shutil.copy(project / "second.parquet", project / "landing")
    timed = contender("update", project, "bronze.orders", TABLE)
    expect(TABLE, dq(project, "sql", TOTALS).output[0], rows=before["rows"], quantity=before["quantity"] + changed)
    expect("dq audit", dq(project, "audit").output, balanced=True)
    return timed
