"""A materialized view by day, after 10,000 new rows: only their day recomputed, against all of 58."""

from functools import partial

from benchmarks.orders import BRONZE, declare, keep_lake, new_project, orders_sql, restore_lake, write
from benchmarks.timing import Figures, contender, dq, expect, in_turns

VIEW = """
@dq.materialized_view(name="gold.spend", partition_cols="day")
def spend():
    return "SELECT day, customer_id, sum(quantity) AS items FROM bronze.orders GROUP BY day, customer_id"
"""
TOTALS = "SELECT count(*) AS n, sum(items * length(customer_id) * dayofyear(day)) AS total FROM gold.spend"


def run(folder, options):
    rows, answers = options.rows(5_000_000), []
    new_project(folder)
    declare(folder, BRONZE + VIEW)
    for name, query in (("old", orders_sql(rows)), ("new", orders_sql(10_000, rows))):
        write(folder / f"landing/{name}.parquet", f"SELECT *, ordered_at::DATE AS day FROM ({query})")
        dq(folder, "run", *["bronze.orders"] * (name == "new"))
    keep_lake(folder, "behind")

    def refresh(forgets):
        restore_lake(folder, "behind")
        if forgets:
            (folder / "lake/_dq/partitions/gold.spend.json").unlink()
        timed = contender("update", folder, "gold.spend")
        answers.extend(dq(folder, "sql", TOTALS).output)
        expect("The view", answers[-1], **answers[0])
        return timed

    sides = {"All partitions": partial(refresh, True), "Changed partitions": partial(refresh, False)}
    figures = Figures(found := in_turns(sides, options.rounds))
    whole, changed = found.values()
    figures.beside("Changed partitions against all", changed.work / whole.work)
    return figures
