"""A `dq replay` of one row in fifty, spread over a whole table, against the `dq run` that loaded that table."""

from functools import partial

from benchmarks.orders import (
    BRONZE,
    KEYS,
    TABLE,
    bad_among,
    declare,
    expect_split,
    keep_lake,
    new_project,
    orders_sql,
    restore_lake,
    silver,
    write,
)
from benchmarks.timing import Figures, dq, expect, in_turns

# Each bad row becomes a later version of the order before it.
AS_NEW_VERSIONS = "SELECT * REPLACE (order_id - (order_id % 50 = 0)::INT AS order_id) FROM ({})"
CASES = {"no keys": ("", False), "new keys": (KEYS, False), "the keys of stored rows": (KEYS, True)}
REPAIRS = (
    "customer_id = coalesce(customer_id, 'C000000')",
    "quantity = greatest(quantity, 1)",
    "amount = abs(amount)",
    "currency = replace(currency, 'XXX', 'USD')",
    "email = replace(email, ' at ', '@')",
)
TOTALS = f"""
    SELECT count(*) AS rows, count(DISTINCT order_id) AS orders, count_if(
        customer_id IS NULL OR quantity = 0 OR amount < 0 OR currency = 'XXX' OR email LIKE '% at %') AS unrepaired
    FROM {TABLE}"""


def run(folder, options):
    rows, figures = options.rows(5_000_000), Figures()
    for case, (keys, replaces) in CASES.items():
        project = new_project(folder / case)
        write(project / "landing/orders.parquet", (AS_NEW_VERSIONS if replaces else "{}").format(orders_sql(rows)))
        dq(project, "run", "bronze.orders")
        keep_lake(project, "ingested")
        sides = {
            f"Load, {case}": partial(_load, project, keys, rows),
            f"Replay, {case}": partial(_replay, project, keys, replaces, rows, False),
            f"Replay of repairs, {case}": partial(_replay, project, keys, replaces, rows, True),
        }
        figures.timings |= (found := in_turns(sides, options.rounds))
        load, *replays = (timed.seconds for timed in found.values())
        figures.at_most(f"The slower replay against the load, with {case}", max(replays) / load, 1)
    return figures


def _load(folder, keys, rows):
    restore_lake(folder, "ingested")
    declare(folder, BRONZE + silver(options=keys))
    timed = dq(folder, "run", TABLE)
    expect_split("dq run", timed.output["tables"][0], rows)
    keep_lake(folder, "loaded")
    return timed


def _replay(folder, keys, replaces, rows, is_repaired):
    bad = len(bad_among(rows))
    restore_lake(folder, "loaded")
    declare(folder, BRONZE + silver(options=keys, action="_or_quarantine" * is_repaired))
    if is_repaired:
        sets = [word for assignment in REPAIRS for word in ("--set", assignment)]
        repair = dq(folder, "quarantine", "repair", TABLE, "--where", "true", *sets, "--reason", "A benchmark")
        expect("dq quarantine repair", repair.output, repaired=bad)
    timed = dq(folder, "replay", TABLE)
    expect("dq replay", timed.output, replayed=bad, still_open=0)
    # The first bad row has no order before it.
    total, unrepaired = rows - (bad - 1) * replaces, 0 if is_repaired else bad
    expect(TABLE, dq(folder, "sql", TOTALS).output[0], rows=total, orders=total, unrepaired=unrepaired)
    expect("dq audit", dq(folder, "audit").output, balanced=True)
    return timed
