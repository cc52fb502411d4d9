"""A whole `dq run`, Parquet to bronze to silver and quarantine, against two unchecked Delta copies."""

import shutil

from benchmarks.orders import expect_split, new_project
from benchmarks.timing import Figures, Timed, contender, dq, expect, in_turns


def run(folder, options):
    rows = options.rows(5_000_000)
    new_project(folder, rows)
    sides = {"Two unchecked copies": lambda: _copies(folder, rows), "`dq run`": lambda: whole_run(folder, rows)}
    figures = Figures(found := in_turns(sides, options.rounds))
    copies, ours = found.values()
    figures.at_most("Whole `dq run` against two unchecked copies", ours.seconds / copies.seconds, 2.25)
    return figures


def whole_run(folder, rows):
    shutil.rmtree(folder / "lake", ignore_errors=True)
    timed = dq(folder, "run")
    expect_split("dq run", timed.output["tables"][1], rows)
    return timed


def _copies(folder, rows):
    for made in ("first", "second"):
        shutil.rmtree(folder / made, ignore_errors=True)
    first = contender("unchecked_copy", folder / "landing/orders.parquet", folder / "first")
    second = contender("unchecked_copy", folder / "first", folder / "second")
    expect("The second copy", second.output, rows=rows)
    return Timed(first.seconds + second.seconds, max(first.mib, second.mib))
