"""The benchmark. Run it on an idle machine: make bench

At full size it writes its figures into docs/reference/benchmark.md.
A wrong answer stops it; a miss is exit status 1.
"""

import argparse
import importlib
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PARTS = (
    *("peers", "whole_run", "size", "increments", "changes", "age", "startup", "safety", "compiling", "decimals"),
    *("spilling", "partitions", "ingestion", "replay", "across_rows", "profiling", "spark_connect"),
    *("continuous", "dataframes"),
)
PAGE = Path(__file__).parents[1] / "docs/reference/benchmark.md"


@dataclass(frozen=True)
class Options:
    rounds: int
    scale: float
    peers: str

    def rows(self, at_full_size):
        return max(1, round(at_full_size * self.scale))


def as_markdown(figures):
    verdicts = {True: "holds", False: "**missed**", None: ""}
    ratios = [[*row[:3], verdicts[row[3]]] for row in figures.ratios]
    timings = [
        [name, f"{timed.seconds:.2f}", f"{timed.work:.2f}" if timed.work else "", f"{timed.mib:,.0f}"]
        for name, timed in figures.timings.items()
    ]
    tables = (["Measure", "Figure", "Target", ""], ratios), (["", "Process, s", "Work, s", "Peak MiB"], timings)
    return "\n\n".join(_table(header, rows) for header, rows in tables)


def with_figures(page, part, markdown):
    place = re.compile(rf"(<!-- {part} -->\n).*?(<!-- end -->)", re.DOTALL)
    if not place.search(page):
        sys.exit(f"{PAGE.name} has no place for the part {part}.")
    return place.sub(lambda found: f"{found[1]}\n{markdown}\n\n{found[2]}", page)


def _table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Default: all of {', '.join(PARTS)}.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="A share of every size, for a quick try.")
    parser.add_argument("--peers", default=sys.executable, help="A Python that has what peers.txt lists.")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}. The parts are {', '.join(PARTS)}.")
    options, missed = Options(given.rounds, given.scale, given.peers), []
    for part in given.parts or PARTS:
        print(f"\n{part}", flush=True)
        with tempfile.TemporaryDirectory(prefix="dq-benchmark-") as folder:
            figures = importlib.import_module(f"{__package__}.{part}").run(Path(folder), options)
        print(f"\n{as_markdown(figures)}", flush=True)
        missed += [f"{part}: {measure}" for measure, _, _, holds in figures.ratios if holds is False]
        if options.scale == 1:
            PAGE.write_text(
                with_figures(PAGE.read_text(), part, f"{as_markdown(figures)}\n\nRounds: {options.rounds}.")
            )
    sys.exit("\n".join(["\nMissed:", *missed]) if missed else 0)


if __name__ == "__main__":
    main()
