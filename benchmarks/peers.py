"""A silver update beside an unchecked copy and beside other libraries, each on the same bronze table."""

import shutil

from benchmarks.orders import bad_among, ingested, silver_update
from benchmarks.timing import Figures, contender, expect, in_turns

OURS, COPY, NARROW = "Silver update", "Unchecked copy of bronze", "Unchecked copy of its 9 own columns"
BARE = "Bare loop"
PANDERA, GX, POLARS = "pandas, Pandera, `write_deltalake`", "Great Expectations, validating", "Polars and dataframely"


def run(folder, options):
    rows, out = options.rows(5_000_000), folder / "out"
    bronze, bad, answers = ingested(folder, rows) / "ingested/bronze/orders", bad_among(rows), []

    def same_as_the_others(name, good, held):
        answers.append([contender("totals", table).output for table in (good, held)])
        expect(name, answers[-1][1], rows=len(bad), ids=sum(bad))
        for found, first in zip(answers[-1], answers[0], strict=True):
            expect(name, found, **first)

    def ours():
        timed = silver_update(folder, rows)
        same_as_the_others(OURS, folder / "lake/silver/orders", folder / "lake/quarantine/silver_orders")
        return timed

    def copy(*width):
        shutil.rmtree(out, ignore_errors=True)
        timed = contender("unchecked_copy", bronze, out, *width)
        expect(COPY, timed.output, rows=rows)
        return timed

    def splitting(script, **where):
        shutil.rmtree(out, ignore_errors=True)
        timed = contender(script, bronze, out, **where)
        same_as_the_others(script, out / "good", out / "held")
        return timed

    def bare():
        shutil.rmtree(out, ignore_errors=True)
        timed = contender("bare_loop", bronze, out)
        expect(BARE, contender("totals", out).output, **answers[0][0])
        return timed

    def validating():
        timed = contender("with_great_expectations", bronze, python=options.peers)
        expect(GX, timed.output, rules=10, failed=len(bad))
        return timed

    sides = {
        COPY: copy,
        NARROW: lambda: copy(9),
        OURS: ours,
        BARE: bare,
        POLARS: lambda: splitting("with_dataframely", python=options.peers),
        PANDERA: lambda: splitting("with_pandera"),
        GX: validating,
    }
    figures = Figures(found := in_turns(sides, options.rounds))
    work = {name: timed.work / found[OURS].work for name, timed in found.items()}
    figures.at_most("Silver update against an unchecked copy of bronze", 1 / work[COPY], 1.5)
    figures.beside("The same against a copy of only the 9 columns", 1 / work[NARROW])
    figures.beside("A bare loop against the copy of bronze", work[BARE] / work[COPY])
    figures.at_least("Faster than pandas and Pandera by", work[PANDERA], 7)
    figures.at_least("Faster than Great Expectations by", work[GX], 10)
    figures.at_most("Time against Polars and dataframely", 1 / work[POLARS], 1.2)
    figures.at_most("Memory against Polars and dataframely", found[OURS].mib / found[POLARS].mib, 1)
    return figures
