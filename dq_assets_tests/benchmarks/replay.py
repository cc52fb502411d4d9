"""A `dq replay` of one row in fifty, spread over a whole table, against the `dq run` that loaded that table.

Each side is timed as a whole process, on the same lake. Run it on an idle machine: make bench
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dq_assets_tests.benchmarks.whole_run import GENERATE, PIPELINE, measure

TABLE = "silver.orders"

# Each bad row becomes a later version of the order before it.
AS_NEW_VERSIONS = """
import sys, pyarrow.parquet as pq
orders = pq.read_table(sys.argv[1])
ids = orders["order_id"].to_numpy()
pq.write_table(orders.set_column(0, "order_id", [ids - (ids % 50 == 0)]), sys.argv[1], row_group_size=122880)
"""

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


@dataclass(frozen=True)
class Case:
    name: str
    has_keys: bool = False
    replaces: bool = False

    def declare(self, folder, holds=True):
        keys = ', keys="order_id", sequence_by="ordered_at"' * self.has_keys
        pipeline = PIPELINE.replace(f'name="{TABLE}"', f'name="{TABLE}"{keys}')
        (folder / "pipelines/orders.py").write_text(pipeline if holds else pipeline.replace("_or_quarantine", ""))


CASES = (Case("no keys"), Case("new keys", has_keys=True), Case("stored keys", has_keys=True, replaces=True))


def dq(folder, *arguments):
    seconds, mib, output = measure("-m", "dq_assets", *arguments, "--json", "--project", folder)
    return seconds, mib, json.loads(output)


def expect(what, found, **expected):
    if any(found[name] != value for name, value in expected.items()):
        sys.exit(f"{what} gave the wrong answer: {found}, and not {expected}")


def restore(source, target):
    shutil.rmtree(target, ignore_errors=True)
    # Neither Delta nor the lake's bookkeeping changes a file in place.
    shutil.copytree(source, target, copy_function=os.link)


def one_replay(folder, case, rows, is_repaired):
    bad = len(range(0, rows, 50))
    restore(folder / "loaded", folder / "lake")
    case.declare(folder, holds=is_repaired)
    if is_repaired:
        sets = [word for assignment in REPAIRS for word in ("--set", assignment)]
        result = dq(folder, "quarantine", "repair", TABLE, "--where", "true", *sets, "--reason", "A benchmark")[2]
        expect("dq quarantine repair", result, repaired=bad)
    seconds, mib, result = dq(folder, "replay", TABLE)
    expect("dq replay", result, replayed=bad, still_open=0)
    # The first bad row has no order before it.
    total = rows - (bad - 1) * case.replaces
    expect(TABLE, dq(folder, "sql", TOTALS)[2][0], rows=total, orders=total, unrepaired=0 if is_repaired else bad)
    expect("dq audit", dq(folder, "audit")[2], balanced=True)
    return seconds, mib


def one_round(folder, case, rows):
    """Seconds and MiB of the load, of a replay after the rules were eased, and of one after a repair."""
    bad = len(range(0, rows, 50))
    restore(folder / "ingested", folder / "lake")
    case.declare(folder)
    *load, result = dq(folder, "run", TABLE)
    expect("dq run", result["tables"][0], written=rows - bad, quarantined=bad)
    restore(folder / "lake", folder / "loaded")
    return load, one_replay(folder, case, rows, False), one_replay(folder, case, rows, True)


def all_rounds(case, rows, rounds):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "pipelines").mkdir()
        (folder / "landing").mkdir()
        (folder / "dq.yaml").write_text("name: benchmark\n")
        case.declare(folder)
        measure("-c", GENERATE, folder / "landing/orders.parquet", rows)
        if case.replaces:
            measure("-c", AS_NEW_VERSIONS, folder / "landing/orders.parquet")
        dq(folder, "run", "bronze.orders")
        restore(folder / "lake", folder / "ingested")
        return [one_round(folder, case, rows) for _ in range(rounds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"{options.rows:,} rows on {os.cpu_count()} cores; median time and highest memory of {options.rounds} rounds")
    ratios = []
    for case in CASES:
        sides = zip(*all_rounds(case, options.rows, options.rounds), strict=True)
        figures = [(statistics.median(seconds for seconds, _ in side), max(mib for _, mib in side)) for side in sides]
        for label, (seconds, mib) in zip(("load", "replay", "replay of repairs"), figures, strict=True):
            line = f"{case.name:12} {label:18} {seconds:5.1f} s  {mib:5.0f} MiB"
            if label != "load":
                ratios.append(seconds / figures[0][0])
                line += f"  ratio {ratios[-1]:.2f}"
            print(line, flush=True)
    print(f"highest ratio {max(ratios):.2f} (target: below 1)")
    sys.exit(max(ratios) >= 1)


if __name__ == "__main__":
    main()
