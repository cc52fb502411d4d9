"""What a command takes when it has next to nothing to do."""

from benchmarks.orders import BRONZE, new_project, rules_like_those, silver
from benchmarks.timing import Figures, contender, dq, expect, in_turns, measure

ROUNDS_EACH = 3
"""These are short, and so take more rounds."""


def run(folder, options):
    ten, many = _project(folder / "ten", 10), _project(folder / "many", tables := max(10, options.rows(200)))
    dq(ten, "run")

    def nothing_new():
        timed = dq(ten, "run")
        statuses = [table["status"] for table in timed.output["tables"]]
        expect("dq run", {"statuses": statuses}, statuses=["unchanged"] * 10)
        return timed

    def checked(timed, **expected):
        expect("A contender", timed.output, **expected)
        return timed

    sides = {
        "Dagster job of 10 empty assets": lambda: checked(contender("empty_assets", many / "dagster_home"), assets=10),
        "`dq run`, 10 tables, nothing new": nothing_new,
        "`import dagster`": lambda: measure("-c", "import dagster"),
        "`dq --help`": lambda: measure("-m", "dq_assets", "--help"),
        "`dq status`, 10 tables": lambda: dq(ten, "status"),
        "Definitions of 200 tables": lambda: checked(contender("definitions", many), assets=2 * tables + 4),
    }
    figures = Figures(found := in_turns(sides, options.rounds * ROUNDS_EACH))
    empty, idle, dagster, usage, status, definitions = (timed.seconds for timed in found.values())
    figures.at_most("`dq run` with nothing new against 10 empty assets", idle / empty, 1.5)
    figures.at_most("`dq --help` against `import dagster`", usage / dagster, 0.3)
    figures.at_most("`dq status` against `import dagster`", status / dagster, 1)
    figures.at_most("Definitions of 200 tables against `import dagster`", definitions / dagster, 6)
    return figures


def _project(folder, tables):
    """One of them is bronze. Each of the others is in a file of its own, and has rules of its own."""
    new_project(folder, 10_000, BRONZE)
    for number in range(tables - 1):
        code = "import dq_assets as dq\n" + silver(f"silver.orders_{number}", rules=rules_like_those(number))
        (folder / f"pipelines/orders_{number}.py").write_text(code)
    return folder
