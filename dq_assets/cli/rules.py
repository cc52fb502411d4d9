"""`dq rules`."""

from __future__ import annotations

from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dq_assets.api.project import Project
from dq_assets.cli.arguments import AsOf, DryRun, TableName, TableNames
from dq_assets.cli.commands import command, group
from dq_assets.cli.output import NOTHING_CHANGED, percent, print_rows
from dq_assets.cli.terminal import Terminal
from dq_assets.spec.text import some

if TYPE_CHECKING:
    from dq_assets.api import results

app = group("Suggest, try, change and share rules, and see which held when.")

_REASON = typer.Option("--reason", metavar="TEXT", help="Why, for system.rules.")
RuleName = Annotated[str, typer.Argument(metavar="NAME")]
OfTable = Annotated[str | None, typer.Option("--table", metavar="TABLE", help="The table that it judges.")]
OfTag = Annotated[str | None, typer.Option("--tag", metavar="TAG", help="A tag that tables take up with dq.governed.")]
Condition = Annotated[
    str | None, typer.Option("--condition", metavar="SQL", help='Such as "amount > 0", or "unique(order_id)".')
]
Action = Annotated[str | None, typer.Option("--action", metavar="ACTION", help="warn, drop, quarantine or fail.")]

_SHOWN_RATES = 10


@command(app.command())
def set_(
    terminal: Terminal,
    project: Project,
    name: RuleName,
    reason: Annotated[str, _REASON],
    table: OfTable = None,
    tag: OfTag = None,
    condition: Condition = None,
    action: Action = None,
) -> results.RuleChange:
    """Store a rule, or change a stored one. What is left out stays; a new rule warns."""
    result = project.rules.set(name, reason=reason, table=table, tag=tag, condition=condition, action=action)
    _print_change(terminal, result)
    return result


@command(app.command())
def retire(
    terminal: Terminal,
    project: Project,
    name: RuleName,
    reason: Annotated[str, _REASON],
    table: OfTable = None,
    tag: OfTag = None,
) -> results.RuleChange:
    """End a stored rule. Its history stays."""
    result = project.rules.retire(name, reason=reason, table=table, tag=tag)
    _print_change(terminal, result)
    return result


@command(app.command())
def list_(
    terminal: Terminal,
    project: Project,
    table: OfTable = None,
    tag: OfTag = None,
    as_of: AsOf = None,
    batch: Annotated[int | None, typer.Option(metavar="N", help="Those that judged this batch of --table.")] = None,
) -> results.RuleList:
    """List the rules in force, from code and from the store: now, at a time, or for a batch."""
    result = project.rules.list(table=table, tag=tag, as_of=as_of, batch=batch)
    rows = [
        [one.table or "-", one.name, one.action, f"store, tag {one.tag}" if one.tag else one.owner, _one_line(one)]
        for one in result.rules
    ]
    if rows:
        terminal.table(["table", "rule", "action", "owner", "passes where"], rows)
    else:
        terminal.say(f"No rule {'is' if as_of is None and batch is None else 'was on record as'} in force.")
    if result.is_before_record:
        begins = f"at {_time(result.record_begins)}" if result.record_begins else "with the first run"
        terminal.warn(f"system.rules begins {begins}. It cannot say which rules held before that.")
    return result


@command(app.command())
def history(
    terminal: Terminal,
    project: Project,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Default: all.")] = None,
    table: OfTable = None,
    tag: OfTag = None,
) -> results.RuleHistory:
    """List every change of a rule, with who, when and why."""
    result = project.rules.history(name, table=table, tag=tag)
    rows = [
        [
            *(one.version, one.timestamp and _time(one.timestamp), one.user, one.change, one.table or f"tag {one.tag}"),
            *((f"(takes up {one.tag})", "", "") if one.kind == "tag" else (one.name, one.action or "", _one_line(one))),
            one.reason or one.location or "",
        ]
        for one in result.changes
    ]
    if rows:
        header = ["version", "time", "user", "change", "of", "rule", "action", "passes where", "why, or where"]
        terminal.table(header, rows)
    else:
        terminal.say("No change is on record.")
    if result.pending:
        terminal.warn(f"The next run records {some(result.pending, 'change')} in the code's rules.")
    return result


@command(app.command())
def backtest(
    terminal: Terminal,
    project: Project,
    table: TableName,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="A new rule, or one that the table has.")],
    condition: Condition = None,
    action: Action = None,
    retire: Annotated[bool, typer.Option("--retire", help="Try the table without that rule.")] = False,
    day: Annotated[str | None, typer.Option(metavar="COLUMN", help="The date or timestamp to count by.")] = None,
) -> results.RuleBacktest:
    """Show what a full refresh would do under a new or changed rule, and write nothing. A new rule quarantines."""
    result = project.rules.backtest(table, name, condition=condition, action=action, retire=retire, day=day)
    terminal.say(f"{result.summary}\n\nA full refresh would leave:")
    closed = {f"closed as {status}": count for status, count in result.closed.items()}
    counts = {"newly held": result.newly_held, "released": result.released, "still open": result.still_open, **closed}
    counts |= {"dropped": result.dropped, "table now": result.rows_before, "table after": result.rows_after}
    terminal.table(list(counts), [list(counts.values())], states=True)
    if result.failed:
        days = "day of arrival" if result.day_column == "_ingested_at" else str(result.day_column)
        _print_rates(terminal, "day", days, result.by_day)
        _print_rates(terminal, "file", "file", result.by_file)
    first = ("newly_held", "Newly held") if result.newly_held else ("failed", "Failing")
    for key, heading in (first, ("released", "Released")):
        if sample := result.samples[key]:
            terminal.say(f"\n{heading}, such as:")
            columns = list(dict.fromkeys(column for row in sample for column in row))
            print_rows(terminal, [{column: row.get(column) for column in columns} for row in sample])
    terminal.say("\n" + "\n".join([*result.notes, "Nothing was written."]), "yellow")
    return result


@command(app.command())
def suggest(
    terminal: Terminal,
    project: Project,
    table: TableName,
    apply: Annotated[bool, typer.Option("--apply", help="Store the suggestions, as rules that warn.")] = False,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Just this one. May be repeated.")] = None,
    reason: Annotated[str | None, _REASON] = None,
) -> results.SuggestResult:
    """Suggest types, a key and rules from a table's rows, each rule with its evidence and failure rate."""
    result = project.rules.suggest(table, apply=apply, only=only, reason=reason)
    print_suggestions(terminal, result)
    if result.code:
        what = "A table that would read it" if result.is_ingested else "Its text would fit this schema="
        terminal.say(f"\n{what}:\n\n{result.code}")
    if result.rules and apply:
        promote = 'dq rules set NAME --action quarantine --reason "..."'
        terminal.say(f"\nStored {some(len(result.rules), 'rule')}. To promote one: {promote}")
    elif result.rules and not result.is_ingested:
        terminal.say("\nTo store them, to warn, add --apply; for some, --only NAME.")
    return result


@command(app.command())
def export(
    terminal: Terminal,
    project: Project,
    tables: TableNames = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
    version: Annotated[str, typer.Option("--contract-version", metavar="TEXT", help="The contract's own.")] = "1.0.0",
) -> results.ContractExport:
    """Write schemas and rules as an Open Data Contract Standard file, and name what it cannot hold."""
    result = project.rules.export(tables, out=out, force=force, contract_version=version)
    if out:
        terminal.say(f"Wrote {out}, with {some(len(result.tables), 'table')} and {some(result.rules, 'rule')}.")
    else:
        terminal.document(result.text)
    print_losses(terminal, result.not_carried)
    return result


@command(app.command())
def import_(
    terminal: Terminal,
    project: Project,
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    table: Annotated[str | None, typer.Option("--table", metavar="TABLE", help="Default: that of its name.")] = None,
    action: Action = None,
    reason: Annotated[str | None, _REASON] = None,
    dry_run: DryRun = False,
) -> results.ContractImport:
    """Store the rules of an Open Data Contract Standard file, declare its new tables, and name what is left."""
    result = project.rules.import_(file, table=table, action=action, reason=reason, dry_run=dry_run)
    print_import(terminal, result)
    if dry_run:
        terminal.say(f"\n{NOTHING_CHANGED}", "yellow")
    return result


def print_suggestions(terminal: Terminal, found: results.Suggestions) -> None:
    if rows := [[one.name, one.failed, percent(one.failure_rate), one.condition, one.evidence] for one in found.rules]:
        terminal.table(["rule", "failed", "  rate", "passes where", "evidence"], rows, states=True)
    else:
        terminal.say(f"Its {some(found.rows, 'row')} suggest no rule that it lacks.")


def print_import(terminal: Terminal, found: results.ContractImport | results.InitResult) -> None:
    if rows := [[one.table, one.name, one.action, one.change, one.condition] for one in found.rules]:
        terminal.table(["table", "rule", "action", "change", "passes where"], rows)
        terminal.say()
    counts = ", ".join(f"{count:,} {change}" for change, count in Counter(one.change for one in found.rules).items())
    terminal.say("\n".join([f"Rules: {counts or 'none'}.", *found.notes]))
    print_losses(terminal, found.not_carried)


def print_losses(terminal: Terminal, losses: list[str]) -> None:
    if losses:
        terminal.warn("\n".join(["Not carried over:", *(f"  {loss}" for loss in losses)]))


def _print_change(terminal: Terminal, rule: results.RuleChange) -> None:
    said = "so already" if rule.change == "unchanged" else rule.change
    terminal.say(f'The rule "{rule.name}" of {rule.subject} is {said}.', "green")
    if rule.before and rule.change == "changed":
        terminal.say(f"  was: {rule.before.action} unless {_one_line(rule.before)}")
    if rule.change != "retired":
        terminal.say(f"  now: {rule.action} unless {_one_line(rule)}")
    if rule.tag and rule.tables:
        terminal.say(f"  tables: {', '.join(rule.tables)}")
    for note in rule.notes:
        terminal.warning(note)
    for line in rule.next_steps:
        terminal.say(line)


def _print_rates(terminal: Terminal, key: str, heading: str, rates: list[dict[str, Any]]) -> None:
    worst = sorted(rates, key=lambda one: -one["failure_rate"])[:_SHOWN_RATES]
    rows = [
        [one[key] or "unknown", one["rows"], one["failed"], percent(one["failure_rate"])]
        for one in rates
        if one in worst and (one["failed"] or len(rates) <= _SHOWN_RATES)
    ]
    if rows:
        terminal.say()
        terminal.table([heading, "rows", "failed", "  rate"], rows, states=True)
    if len(rows) < len(rates):
        terminal.say(f"(the worst {len(rows)} of {len(rates):,}; --json gives them all)", "dim")


def _time(moment: datetime) -> str:
    """Rounded up, so that --as-of this time has the change."""
    return f"{moment + timedelta(microseconds=999):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"


def _one_line(rule: results.RuleEntry) -> str:
    return " ".join(line.strip() for line in (rule.condition or "").splitlines())
