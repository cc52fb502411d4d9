"""What each rule does to a row that fails it, and whom it binds."""

from collections.abc import Iterator
from dataclasses import dataclass

from dq_assets.pipeline.rules.constraints import State, bindings
from dq_assets.pipeline.runs import Run
from dq_assets.rules.texts import kind_of
from dq_assets.spec.rules import Action
from dq_assets.spec.tables import Kind, Table

EVERY_WRITER, OURSELVES = "every writer", "dq-assets"
_EFFECTS = {Action.FAIL: "blocks", Action.QUARANTINE: "holds", Action.DROP: "drops", Action.WARN: "warns"}


@dataclass(frozen=True)
class Enforcement:
    table: str
    name: str
    kind: str
    condition: str
    effect: str
    """In an update by dq-assets. Another writer that is bound is refused."""
    binds: str
    state: State | None = None
    """Of what is, or is to be, a constraint of the Delta table."""
    stored: str | None = None


def enforcement(run: Run, table: Table) -> Iterator[Enforcement]:
    found = bindings(run.project, table, run.lake.open(table.name))
    by_rule = {one.name: one for one in found if one.rule}
    for rule in run.project.rules_of(table):
        state, stored = (one.state, one.stored) if (one := by_rule.get(rule.name)) else (None, None)
        binds = EVERY_WRITER if stored else OURSELVES
        yield Enforcement(
            table.name, rule.name, kind_of(rule), rule.description, _EFFECTS[rule.action], binds, state, stored
        )
    for one in (one for one in found if one.rule is None):
        kind, effect = (
            ("not null", "none") if one.column else ("constraint", "blocks" if table.kind is Kind.INGESTED else "holds")
        )
        yield Enforcement(table.name, one.name, kind, str(one.stored), effect, EVERY_WRITER, one.state, one.stored)
    for check in run.project.checks_on(table):
        effect, demand = "blocks" if check.blocking else "warns", f"no rows from {' '.join(check.sql.split())}"
        yield Enforcement(table.name, check.name, "check", demand, effect, "downstream" if check.blocking else "nobody")
