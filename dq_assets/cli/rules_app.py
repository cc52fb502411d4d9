"""The `dq rules` commands and their arguments."""

from pathlib import Path
from typing import Annotated

import typer

from dq_assets.cli.arguments import SETTINGS, AsJson, Debug, DryRun, Folder, TableName, TableNames, perform, root_of
from dq_assets.cli.terminal import Terminal

rules_app = typer.Typer(help="Suggest, try, change and share rules, and see which held when.", **SETTINGS)

_REASON = typer.Option("--reason", metavar="TEXT", help="Why, for system.rules.")
RuleName = Annotated[str, typer.Argument(metavar="NAME")]
OfTable = Annotated[str | None, typer.Option("--table", metavar="TABLE", help="The table that it judges.")]
OfTag = Annotated[str | None, typer.Option("--tag", metavar="TAG", help="A tag that tables take up with dq.governed.")]
Condition = Annotated[
    str | None, typer.Option("--condition", metavar="SQL", help='Such as "amount > 0", or "unique(order_id)".')
]
Action = Annotated[str | None, typer.Option("--action", metavar="ACTION", help="warn, drop, quarantine or fail.")]


@rules_app.command("set")
def set_(
    name: RuleName,
    reason: Annotated[str, _REASON],
    table: OfTable = None,
    tag: OfTag = None,
    condition: Condition = None,
    action: Action = None,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Store a rule, or change a stored one. What is left out stays; a new rule warns."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import ruling
        from dq_assets.governance.rule_store import Draft

        return ruling.set_rule(terminal, root_of(project), Draft(name, table, tag, condition, action, reason))

    perform(work, as_json, debug)


@rules_app.command()
def retire(
    name: RuleName,
    reason: Annotated[str, _REASON],
    table: OfTable = None,
    tag: OfTag = None,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """End a stored rule. Its history stays."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import ruling
        from dq_assets.governance.rule_store import Draft

        return ruling.retire(terminal, root_of(project), Draft(name, table, tag, reason=reason))

    perform(work, as_json, debug)


@rules_app.command("list")
def list_(
    table: OfTable = None,
    tag: OfTag = None,
    as_of: Annotated[str | None, typer.Option("--as-of", metavar="TIME", help="Such as 2025-03-31T09:00.")] = None,
    batch: Annotated[int | None, typer.Option(metavar="N", help="Those that judged this batch of --table.")] = None,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """List the rules in force, from code and from the store: now, at a time, or for a batch."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import ruling

        return ruling.list_rules(terminal, root_of(project), table, tag, as_of, batch)

    perform(work, as_json, debug)


@rules_app.command()
def history(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Default: all.")] = None,
    table: OfTable = None,
    tag: OfTag = None,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """List every change of a rule, with who, when and why."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import ruling

        return ruling.history(terminal, root_of(project), name, table, tag)

    perform(work, as_json, debug)


@rules_app.command()
def backtest(
    table: TableName,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="A new rule, or one that the table has.")],
    condition: Condition = None,
    action: Action = None,
    retire: Annotated[bool, typer.Option("--retire", help="Try the table without that rule.")] = False,
    day: Annotated[str | None, typer.Option(metavar="COLUMN", help="The date or timestamp to count by.")] = None,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Show what a full refresh would do under a new or changed rule, and write nothing. A new rule quarantines."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import backtesting
        from dq_assets.governance.backtest import Trial

        return backtesting.look_back(terminal, root_of(project), table, Trial(name, condition, action, retire, day))

    perform(work, as_json, debug)


@rules_app.command()
def suggest(
    table: TableName,
    apply: Annotated[bool, typer.Option("--apply", help="Store the suggestions, as rules that warn.")] = False,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Just this one. May be repeated.")] = None,
    reason: Annotated[str | None, _REASON] = None,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Suggest types, a key and rules from a table's rows, each rule with its evidence and failure rate."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import suggesting

        return suggesting.suggest(terminal, root_of(project), table, apply, only or [], reason)

    perform(work, as_json, debug)


@rules_app.command()
def export(
    tables: TableNames = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
    version: Annotated[str, typer.Option("--contract-version", metavar="TEXT", help="The contract's own.")] = "1.0.0",
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Write schemas and rules as an Open Data Contract Standard file, and name what it cannot hold."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import contracting

        return contracting.export(terminal, root_of(project), tables or [], out, force, version)

    perform(work, as_json, debug)


@rules_app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    table: Annotated[str | None, typer.Option("--table", metavar="TABLE", help="Default: that of its name.")] = None,
    action: Action = None,
    reason: Annotated[str | None, _REASON] = None,
    dry_run: DryRun = False,
    project: Folder = None,
    as_json: AsJson = False,
    debug: Debug = False,
) -> None:
    """Store the rules of an Open Data Contract Standard file, declare its new tables, and name what is left."""

    def work(terminal: Terminal) -> int:
        from dq_assets.cli import contracting

        return contracting.take_in(terminal, root_of(project), file, table, action, reason, dry_run)

    perform(work, as_json, debug)
