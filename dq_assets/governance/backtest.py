"""What a rule would do to a table's history.

It is the full refresh itself, under the rule, stopped short of its commit. So keys, repairs, discards and the other
rules all have their say, and the prediction cannot drift from what a refresh does.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from dq_assets.declare.flows import with_streams
from dq_assets.errors import DqError, ProjectError, suggest
from dq_assets.governance.backtest_counts import Rate, TrialCounts
from dq_assets.governance.rule_validation import (
    WHY_ALL_FAIL,
    judged_columns,
    read_action,
    read_rule,
    slips_in,
    takes_rules,
    verify_runs,
)
from dq_assets.pipeline.flows.checkpoints import follow_flows
from dq_assets.pipeline.lineage import Lineage
from dq_assets.pipeline.rules.constraints import as_stored, binding_notes
from dq_assets.pipeline.rules.history import verify_governable
from dq_assets.pipeline.rules.stored_rules import name_key
from dq_assets.pipeline.runner import pin_tables
from dq_assets.pipeline.runs import Request, Run
from dq_assets.pipeline.start import Start
from dq_assets.pipeline.streaming import update_streaming
from dq_assets.pipeline.views.clock import clock_uses, is_computed_at
from dq_assets.pipeline.views.refresh import update_materialized
from dq_assets.rules.texts import condition_of
from dq_assets.spec.project import Project
from dq_assets.spec.rules import Action, Casts, Condition, Constraint, NotNull, Rule, Unique
from dq_assets.spec.tables import Kind, Table
from dq_assets.spec.text import some
from dq_assets.storage.rule_log import read_rulebook
from dq_assets.storage.staging import recover_commit


@dataclass(frozen=True)
class Trial:
    """What is None stays as the table's rule of that name has it."""

    name: str
    condition: str | None = None
    action: str | None = None
    retire: bool = False
    day: str | None = None
    """The column that gives a row its day."""


@dataclass(frozen=True)
class Backtest:
    table: str
    name: str
    condition: str
    action: str | None
    """None for a rule that would be retired."""
    rows: int
    failed: int
    failure_rate: float
    newly_held: int
    released: int
    still_open: int
    closed: dict[str, int]
    """The open rows that would close without being written, by status."""
    dropped: int
    rows_before: int
    rows_after: int
    stopped_by: list[str]
    """The fail rules that would stop the refresh."""
    day_column: str | None
    by_day: list[dict[str, Any]]
    by_file: list[dict[str, Any]]
    samples: dict[str, list[dict[str, Any]]]
    notes: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        fails = f"{self.failed:,} of {some(self.rows, 'row')} ({self.failure_rate:.1%})"
        return f'The rule "{self.name}" ({self.action or "retired"}) fails {fails} in the history of {self.table}.'


def backtest(run: Run, name: str, trial: Trial) -> Backtest:
    """It takes the table's lock, as a refresh would, but heeds no gate."""
    table = takes_rules(run.project, name)
    verify_governable(run, table, read_rulebook(run.lake), run.lake.state(table.name))
    project, rule = _under_trial(run, table, trial)
    run, table = replace(run, project=project, is_dry=True), project.tables[table.name]
    if waiting := _awaited(project, table, lambda name: not project.owner(name) or bool(run.lake.open(name))):
        raise ProjectError(f"{table.name} has no history yet, as {waiting[0]} has not been built.", fix="Run: dq run")
    with run.lake.lock(table.name, on_wait=lambda: run.progress(table.name, "waiting for another run")):
        target, state = recover_commit(run.lake, table)
        inputs = pin_tables(run, table.name, table.reads, heeds_gates=False)
        if waiting := _awaited(project, table, inputs.__contains__):
            raise ProjectError(
                f"{table.name} has no history yet, as {waiting[0]} has no rows.", fix="Land a file: dq run"
            )
        start = Start(run, as_stored(project, table, target), target, state, inputs)
        try:
            with start.session() as session:
                counts = TrialCounts(start, session, trial.name, trial.day)
                refresh = update_streaming if table.kind is Kind.STREAMING else update_materialized
                outcome = refresh(replace(start, observer=counts), Request(full_refresh=True, quarantine_failures=True))
        finally:
            with suppress(DqError, OSError):
                recover_commit(run.lake, table)
    total, outcomes = counts.total, counts.outcomes
    return Backtest(
        table=table.name,
        name=trial.name,
        condition=condition_of(rule, table),
        action=None if trial.retire else rule.action.value,
        rows=outcome.counts.rows_in,
        failed=total.failed,
        failure_rate=total.failure_rate,
        newly_held=outcomes.newly_held,
        released=outcomes.released,
        still_open=outcomes.still_open,
        closed=outcomes.closed,
        dropped=outcome.counts.dropped,
        rows_before=start.built.row_count if start.built else 0,
        rows_after=outcome.counts.written,
        stopped_by=counts.stopped_by,
        day_column=counts.day_column,
        by_day=_listed("day", counts.by_day),
        by_file=_listed("file", counts.by_file),
        samples={
            "failed": counts.sample,
            "newly_held": outcomes.newly_held_sample,
            "released": outcomes.released_sample,
        },
        notes=[*slips_in(rule), *_notes(start, counts)],
    )


def _awaited(project: Project, table: Table, is_there: Callable[[str], bool]) -> list[str]:
    """The inputs that it lacks, unless one of its flows has all that it needs."""
    return min(([name for name in project.inputs(one.queried) if not is_there(name)] for one in table.by_flow), key=len)


def _under_trial(run: Run, table: Table, trial: Trial) -> tuple[Project, Rule]:
    """A rule that is to be retired is tried as one that warns, which decides nothing and is still counted."""
    project = run.project
    owners = [*project.views(table.reads), table]
    found = [(one, rule) for one in owners for rule in one.rules if name_key(rule.name) == name_key(trial.name)]
    owner, old = found[0] if found else (table, None)
    if old and old.name != trial.name:
        raise ProjectError(f'{table.name} has the rule "{old.name}".', fix="Name that, or choose a name unlike it.")
    if trial.retire and not (trial.condition is None and trial.action is None):
        raise ProjectError("--retire stands in place of --condition and --action.", fix="Leave those out.")
    action = Action.WARN if trial.retire else None if trial.action is None else read_action(trial.action)
    if trial.condition is not None:
        rule = read_rule(trial.name, trial.condition, action or (old.action if old else Action.QUARANTINE))
        if old and isinstance(old.test, Constraint) and isinstance(rule.test, Condition):
            rule = replace(rule, test=Constraint(rule.test.sql))
    elif old:
        rule = replace(old, action=action or old.action)
    else:
        hint = suggest(trial.name, [rule.name for rule in project.rules_of(table)], "rules")
        raise ProjectError(
            f'{table.name} has no rule "{trial.name}".', fix=f"{hint} For a new one, give its --condition."
        )
    if isinstance(rule.test, Constraint) and rule.action is not Action.QUARANTINE:
        rule = replace(rule, test=Condition(rule.test.sql))
    if old and rule != old and _is_indispensable(old, table):
        raise ProjectError(
            f'"{old.name}" follows from the types or keys of {table.name}, and no row can be written without it.',
            fix=f"Change those at {old.location}, and then backtest it with no --condition or --action.",
        )
    if owner.kind is Kind.TEMPORARY and not isinstance(rule.test, Condition):
        raise ProjectError(f'"{trial.name}" is on the temporary view {owner.name}, whose rules see one row at a time.')
    tried = (
        replace(rule, test=Condition("true"))
        if trial.retire and owner is table and _is_broken(run, table, rule)
        else rule
    )
    rules = tuple(tried if one is old else one for one in owner.rules) if old else (*owner.rules, tried)
    project = replace(project, tables={**project.tables, owner.name: replace(owner, rules=rules)})
    return with_streams(project) if owner is not table else project, rule


def _is_broken(run: Run, table: Table, rule: Rule) -> bool:
    """As when its column is gone, which is a good reason to retire it."""
    try:
        if isinstance(rule.test, Condition | Unique) and (columns := judged_columns(run, table)):
            verify_runs(run.project, table, rule, columns)
    except ProjectError:
        return True
    return False


def _is_indispensable(rule: Rule, table: Table) -> bool:
    ranking = {name.lower() for name in (*table.keys, *table.sequence_by)}
    return isinstance(rule.test, Casts) or (isinstance(rule.test, NotNull) and rule.test.column.lower() in ranking)


def _listed(key: str, rates: dict[Any, Rate]) -> list[dict[str, Any]]:
    ordered = sorted(rates.items(), key=lambda item: (item[0] is None, str(item[0])))
    return [{key: value, **vars(rate), "failure_rate": rate.failure_rate} for value, rate in ordered]


def _notes(start: Start, counts: TrialCounts) -> list[str]:
    project, table, notes = start.run.project, start.table, []
    if counts.total.failed == counts.total.rows > 1:
        notes.append(f"No row passes it. {WHY_ALL_FAIL}")
    if counts.stopped_by:
        notes.append(
            f"The refresh would stop at {', '.join(counts.stopped_by)}, and write nothing. These figures are those "
            "with --quarantine-failures."
        )
    if others := counts.outcomes.newly_held_by_others:
        notes.append(
            f"{some(others, 'row')} of the newly held would be held without this rule too, by others that have yet to "
            "judge them."
        )
    if table.kind is Kind.MATERIALIZED and any(map(is_computed_at, clock_uses(project, table, None))):
        notes.append(
            "A view's held rows are known by their values, so one with a new time in it counts as another row."
        )
    if table.flows:
        notes += [
            f"{name} has rows that {table.name} has not read yet. They are counted here." for name in counts.unread
        ]
        if below := [one.name for one in project.with_streaming_descendants([table]) if one.name != table.name]:
            notes.append(f"A full refresh also rebuilds {', '.join(below)}, which these figures leave out.")
    if start.built and table.flows:
        removed = follow_flows(Lineage(start.run), table, start.state.checkpoint, is_refresh=True).removed
        notes += [f'A full refresh also drops the rows of the removed flow "{label}".' for label in removed]
    return notes + (binding_notes(project, project.tables[table.name], start.built) if start.built else [])
