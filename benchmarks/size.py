"""A silver update with ten times the rows, with keys, and with ten times the rules."""

from benchmarks.orders import (
    BRONZE,
    KEYS,
    RULES,
    ingested,
    rules_like_those,
    silver,
    silver_update,
)
from benchmarks.timing import Figures, in_turns
from benchmarks.whole_run import whole_run


def run(folder, options):
    rows, many = options.rows(5_000_000), options.rows(50_000_000)
    small, large = ingested(folder / "small", rows), ingested(folder / "large", many)
    hundred = RULES | {name: sql for number in range(9) for name, sql in rules_like_those(number).items()}
    sides = {
        "5M rows": lambda: silver_update(small, rows),
        "5M rows, keyed": lambda: silver_update(small, rows, BRONZE + silver(options=KEYS)),
        "5M rows, 100 rules": lambda: silver_update(small, rows, BRONZE + silver(rules=hundred)),
        "50M rows": lambda: silver_update(large, many),
    }
    found = in_turns(sides, options.rounds) | in_turns({"50M rows, whole `dq run`": lambda: whole_run(large, many)}, 1)
    figures, (plain, keyed, ruled, tenfold, whole) = Figures(found), found.values()
    figures.at_most("Peak memory at 50M rows", max(tenfold.mib, whole.mib), 1280, " MiB")
    figures.at_most("50M rows against 5M", tenfold.work / plain.work, 11)
    figures.at_most("First load with keys against without", keyed.work / plain.work, 2)
    figures.at_most("100 rules against 10", ruled.work / plain.work, 4)
    return figures
