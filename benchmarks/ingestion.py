"""CSV to bronze: its time against DuckDB's all-text read written to Delta, its memory, and many small files."""

import shutil
from functools import partial

from benchmarks.orders import BRONZE, new_project, orders_sql, write
from benchmarks.timing import Figures, contender, dq, expect, in_turns, measure

COUNTING_OPENS = """
import sys
from dq_assets.cli.app import main
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(".csv") and print("opened"))
main()
"""


def run(folder, options):
    sides = {}
    for size, rows in {"0.4 GB": options.rows(5_000_000), "2 GB": options.rows(24_000_000)}.items():
        project = new_project(folder / size, pipeline=BRONZE)
        write(project / "landing/orders.csv", orders_sql(rows))
        sides[f"{size}, DuckDB to Delta"] = partial(_copy, project, rows)
        sides[f"{size}, `dq run`"] = partial(_load, project, rows)
    found = in_turns(sides, options.rounds) | _small_files(folder / "small", options.rows(5000))
    figures, (_, small, copy, large, files, _) = Figures(found), found.values()
    figures.at_most("2 GB of CSV to bronze against DuckDB's unchecked read", large.seconds / copy.seconds, 1.5)
    figures.at_most("Its memory against that for 0.4 GB", large.mib / small.mib, 1.25)
    figures.at_most("5,000 CSV files of 20 rows", files.seconds, 60, " s")
    return figures


def _load(folder, rows):
    shutil.rmtree(folder / "lake", ignore_errors=True)
    timed = dq(folder, "run")
    expect("dq run", timed.output["tables"][0], written=rows, quarantined=0)
    return timed


def _copy(folder, rows):
    shutil.rmtree(folder / "copy", ignore_errors=True)
    timed = contender("unchecked_copy", folder / "landing/orders.csv", folder / "copy")
    expect("The copy", timed.output, rows=rows)
    return timed


def _small_files(folder, files):
    new_project(folder, pipeline=BRONZE)
    for number in range(files):
        lines = (f"{number * 20 + at},C{at:06},{at}.50,EUR,2025-03-01 10:00:00\n" for at in range(20))
        (folder / f"landing/{number:04}.csv").write_text("id,customer,amount,currency,at\n" + "".join(lines))
    first, again = _load(folder, files * 20), measure("-c", COUNTING_OPENS, "run", "--project", folder)
    expect("The next run", {"opened": again.output.count(b"opened")}, opened=0)
    return {"5,000 small files": first, "The next run, which opens none": again}
