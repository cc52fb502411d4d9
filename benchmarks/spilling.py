"""A join, a deduplication and an aggregate of 20 million rows, with and without a `memory_limit`."""

from functools import partial

from benchmarks.orders import BRONZE, KEYS, declare, ingested, restore_lake, silver
from benchmarks.timing import Figures, contender, expect, in_turns

LIMITS = {"no limit": "", "512MB": "memory_limit: 512MB\n"}
TABLE = "gold.result"
VIEW = f"{BRONZE}\n@dq.materialized_view(name={TABLE!r})\ndef result():\n    return %r\n"
HALVED = "SELECT order_id DIV 2 AS order_id, * EXCEPT (order_id) FROM bronze.orders"
JOIN = """SELECT a.order_id, b.email, b.customer_id, b.ordered_at
    FROM bronze.orders a JOIN bronze.orders b ON a.order_id = b.order_id + 1"""
AGGREGATE = "SELECT order_id DIV 2 AS pair, email, sum(amount) AS amount FROM bronze.orders GROUP BY 1, 2"
CASES = {
    "Join": VIEW % JOIN,
    "Deduplication": BRONZE + silver(TABLE, KEYS, query=HALVED),
    "Aggregate": VIEW % AGGREGATE,
}


def run(folder, options):
    ingested(folder, options.rows(20_000_000))
    sides = {f"{case}, {limit}": partial(_update, folder, case, limit) for case in CASES for limit in LIMITS}
    figures = Figures(found := in_turns(sides, 1))
    for case in CASES:
        free, limited = (found[f"{case}, {limit}"] for limit in LIMITS)
        expect(case, limited.output[TABLE], **free.output[TABLE])
        figures.beside(f"{case}: memory but for mapped files, with no limit", free.own_mib, " MiB")
        figures.beside("The same under `memory_limit: 512MB`", limited.own_mib, " MiB")
    return figures


def _update(folder, case, limit):
    restore_lake(folder, "ingested")
    (folder / "dq.yaml").write_text(f"name: benchmark\n{LIMITS[limit]}")
    declare(folder, CASES[case])
    return contender("update", folder, TABLE)
