"""What flushing and checksums cost: updates as they are, and with each of those switched off."""

from functools import partial

from benchmarks.orders import (
    TABLE,
    expect_split,
    ingested,
    keep_lake,
    orders_sql,
    restore_lake,
    silver_update,
    write,
)
from benchmarks.timing import Figures, contender, dq, expect, in_turns

WITHOUT = {"": "nothing", ", with no flush": "flushes", ", with no checksum": "checksums"}
SMALL = 1000


def run(folder, options):
    rows = options.rows(5_000_000)
    silver_update(ingested(folder, rows), rows)
    keep_lake(folder, "built")

    def large(without):
        restore_lake(folder, "ingested")
        timed = contender("update_without", without, folder, TABLE)
        expect_split("The update", timed.output[TABLE], rows)
        return timed

    def small(without):
        restore_lake(folder, "built")
        timed = contender("update_without", without, folder, "bronze.orders", TABLE)
        expect_split("The small update", timed.output[TABLE], SMALL, rows)
        return timed

    def audit():
        restore_lake(folder, "built")
        expect("The audit", (timed := dq(folder, "audit")).output, balanced=True)
        return timed

    sides = {f"Silver update{name}": partial(large, without) for name, without in WITHOUT.items()}
    found = in_turns(sides | {"`dq audit` of bronze and silver": audit}, options.rounds)
    write(folder / "landing/more.parquet", orders_sql(SMALL, rows))
    sides = {f"1,000 more rows into both{name}": partial(small, without) for name, without in WITHOUT.items()}
    figures = Figures(found := found | in_turns(sides, options.rounds))
    for update in ("Silver update", "1,000 more rows into both"):
        for name, without in list(WITHOUT.items())[1:]:
            figures.beside(
                f"{update}, against the same without {without}", found[update].work / found[update + name].work
            )
    return figures
