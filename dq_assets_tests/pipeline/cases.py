"""A small lake on the eve of each kind of commit, and what that commit must leave, however it is interrupted."""

from dataclasses import dataclass, field

from dq_assets.audit.reconcile import reconcile
from dq_assets_tests.pipeline.workers import Command

RULES = 'expect_or_quarantine("positive", "n > 0")', 'expect_or_drop("lucky", "n <> 7")'
FIRST_FILE = "id,n / 1,1 / 2,2 / 2,-2 / 3,-3"
SECOND_FILE = "id,n / 1,10 / 4,4 / 5,-5 / 6,7 / 9,9,too long"
SECOND_FLOW = """
dq.ingest("bronze.w", "west")
@dq.append_flow(target="silver.t")
def west(): return "SELECT * FROM bronze.w"
"""

INGEST, UPDATE, REPLAY = Command("update", "bronze.t"), Command("update"), Command("replay")
REPAIR = Command("repair", where="n = -2", assignment="n = 20")
DISCARD = Command("discard", where="n = -3")


@dataclass(frozen=True)
class Case:
    command: Command
    rows: list
    """Each `n` in the table afterwards."""
    held: list
    ledger: list
    """After the first batch: kind, written, dropped, quarantined and replaced."""
    audit_log: list = field(default_factory=list)
    after: tuple = ()
    """The commands between the first load and this one."""
    keys: tuple = ()

    def prepare(self, shop):
        shop.silver(*RULES, schema="id INT, n INT", keys=list(self.keys))
        shop.land(FIRST_FILE)
        shop.update()
        shop.land(SECOND_FILE)
        for command in self.after:
            command.perform(shop.root)

    def verify(self, shop):
        name = self.command.table
        assert shop.rows(name, "n") == self.rows
        assert shop.rows(f"quarantine.{name.replace('.', '_')}", "n _status _repairs") == self.held
        self.verify_ledger(shop, name)
        assert lines(shop, "system.audit_log", name, "batch action row_id") == self.audit_log
        run = shop.start()
        assert not run.lake.staging(name).exists()
        assert not list(run.lake.root.glob("_dq/standing/.*"))
        assert reconcile(run, run.project.find(name)).differences == []

    def verify_ledger(self, shop, name):
        ledger = lines(shop, "system.ledger", name, "batch kind written dropped quarantined replaced")
        assert ledger[1:] == [(batch, *line) for batch, line in enumerate(self.ledger, start=2)]


class OfTwoFlows(Case):
    """A second flow, from bronze.w, has rows of the same numbers. Each line of the ledger begins with its batch."""

    def prepare(self, shop):
        shop.silver(*RULES, schema="id INT, n INT", keys=list(self.keys), more=SECOND_FLOW)
        shop.land(FIRST_FILE)
        shop.land("id,n / 11,11 / 1,12 / 12,-12", "west")
        shop.update()
        shop.land(SECOND_FILE)
        shop.land("id,n / 4,14 / 15,-15", "west")
        for command in self.after:
            command.perform(shop.root)

    def verify_ledger(self, shop, name):
        assert lines(shop, "system.ledger", name, "batch flow kind written dropped quarantined")[2:] == self.ledger


def lines(shop, log, table, columns):
    if not shop.lake.joinpath(*log.split("."), "_delta_log").exists():
        return []
    return [line[1:] for line in shop.rows(log, f"table_name {columns}") if line[0] == table]


def log_sizes(shop):
    """But for the files that were only looked at again, as they are in each copy of a project."""
    sizes = {log.name: shop.delta(f"system.{log.name}").count() for log in shop.lake.glob("system/*")}
    return sizes | {"files": sizes["files"] - shop.rows("system.files", "status").count("touched")}


def copy_of(shop, folder):
    return shop.copy(folder)


_REPAIRED = '{"n": "20"}'
_REPAIR_LINE, _DISCARD_LINE = ("repair", 0, 0, 0, 0), ("discard", 0, 0, 0, 0)
_ALL_OPEN = [(-5, "open", None), (-3, "open", None), (-2, "open", None)]

CASES = {
    "ingestion": Case(
        INGEST,
        rows=["-2", "-3", "-5", "1", "10", "2", "4", "7"],
        held=[(None, "open", None)],
        ledger=[("update", 4, 0, 1, 0)],
    ),
    "append": Case(UPDATE, after=(INGEST,), rows=[1, 2, 4, 10], held=_ALL_OPEN, ledger=[("update", 2, 1, 1, 0)]),
    "merge": Case(
        UPDATE, after=(INGEST,), keys=("id",), rows=[2, 4, 10], held=_ALL_OPEN, ledger=[("update", 2, 1, 1, 1)]
    ),
    "repair": Case(
        REPAIR,
        rows=[1, 2],
        held=[(-3, "open", None), (-2, "open", _REPAIRED)],
        ledger=[_REPAIR_LINE],
        audit_log=[(2, "repair", 3)],
    ),
    "discard": Case(
        DISCARD,
        rows=[1, 2],
        held=[(-3, "discarded", None), (-2, "open", None)],
        ledger=[_DISCARD_LINE],
        audit_log=[(2, "discard", 4)],
    ),
    "replay": Case(
        REPLAY,
        after=(REPAIR, DISCARD),
        keys=("id",),
        rows=[1, 20],
        held=[(-3, "discarded", None), (-2, "replayed", _REPAIRED)],
        ledger=[_REPAIR_LINE, _DISCARD_LINE, ("replay", 1, 0, 0, 1)],
        audit_log=[(2, "repair", 3), (3, "discard", 4), (4, "replay", 3)],
    ),
    "full refresh": Case(
        Command("refresh"),
        after=(REPAIR,),
        rows=[1, 2, 20],
        held=[(-3, "open", None), (-2, "replayed", _REPAIRED)],
        ledger=[_REPAIR_LINE, ("refresh", 3, 0, 1, 0)],
        audit_log=[(2, "repair", 3), (3, "full_refresh", None), (3, "rejudge", 3)],
    ),
    "merge of two flows": OfTwoFlows(
        UPDATE,
        after=(INGEST, Command("update", "bronze.w")),
        keys=("id",),
        rows=[2, 10, 11, 14],
        held=[(-15, "open", None), (-12, "open", None), *_ALL_OPEN],
        ledger=[(2, "silver.t", "update", 1, 1, 1), (2, "west", "update", 1, 0, 1)],
    ),
    # The two repaired rows are each the third of their bronze tables.
    "replay of two flows": OfTwoFlows(
        REPLAY,
        after=(Command("repair", where="n IN (-2, -12)", assignment="n = -10 * n"), DISCARD),
        rows=[1, 2, 11, 12, 20, 120],
        held=[(-12, "replayed", '{"n": "120"}'), (-3, "discarded", None), (-2, "replayed", _REPAIRED)],
        ledger=[
            (2, None, "repair", 0, 0, 0),
            (3, None, "discard", 0, 0, 0),
            (4, "silver.t", "replay", 1, 0, 0),
            (4, "west", "replay", 1, 0, 0),
        ],
        audit_log=[(2, "repair", 3), (2, "repair", 7), (3, "discard", 4), (4, "replay", 3), (4, "replay", 7)],
    ),
}
